"""A query over a large index, and indexing one more turn of a short log and of a long one."""

import time
from random import Random
from statistics import median

from bench.harness import Row, log_of, scratch
from bench.replay import start_of_last_turn
from fold_engine.formats.synth import Recipe
from fold_engine.recall.extraction import projects_at
from fold_engine.recall.index import with_index
from fold_engine.recall.indexing import index_logs
from fold_engine.recall.search import Scope, search
from fold_engine.settings import Settings


def rows(options):
    """A request gives a little more than one result."""

    with scratch():
        log = log_of(Recipe(options.size(100_000, 500)))
        scope = Scope([log], projects_at(None), Settings().memory)
        seconds = _timed(search, "refund", scope)
        indexed = with_index(lambda index: index.find(index_logs(index, [log]), "kind = 'tool'"))
        queries = _queries(scope, Random(1).sample(indexed, options.size(60, 4)))
        times = sorted(_timed(search, query, scope) for query in queries)
    yield Row("Recall: results indexed", len(indexed))
    yield Row("Recall: seconds to index them", seconds)
    yield Row("Recall: median ms a query", 1000 * median(times), 100)
    yield Row("Recall: 95th percentile ms a query", 1000 * times[len(times) * 95 // 100], 100)

    short, long = (
        _one_more_turn(n, options.rounds) for n in options.size((2000, 20_000), (50, 99))
    )
    yield Row("Recall: ms to index one more turn, at 2,000 requests", 1000 * short)
    yield Row("Recall: ms to index one more turn, at 20,000 requests", 1000 * long)


def _queries(scope, documents):
    """Two to six words from each of these results, as someone who half remembers them."""
    rng = Random(1)
    for document in documents:
        words = search(f"#{document.seq}", scope)[0].snippet.split()
        yield " ".join(rng.sample(words, min(len(words), rng.randint(2, 6))))


def _one_more_turn(requests, turns):
    whole = log_of(Recipe(requests))
    data, cuts = whole.read_bytes(), [whole.stat().st_size]
    for _ in range(4 * turns):
        cuts.insert(0, start_of_last_turn(data[: cuts[0]]))
    with scratch() as folder, (folder / whole.name).open("ab", buffering=0) as file:
        times = []
        for cut in cuts:
            file.write(data[file.tell() : cut])
            times.append(_timed(with_index, lambda index: index_logs(index, [folder / whole.name])))
    return median(times[1:])


def _timed(work, *arguments):
    start = time.perf_counter()
    assert work(*arguments)
    return time.perf_counter() - start
