"""Generated sessions of the shape that real DSH sessions have: long, with small results."""

import csv
import random
from itertools import cycle, pairwise
from math import log

from tests.support import reference
from tests.support.script import Script, text, usage

_HEADER_TOKENS = 7000
_MEAN_TOKENS = {"read": 1400, "bash": 300}
_QUOTED = 0.3  # Of results. A third of those quotes come long after the result.


def steady_misses(share):
    return lambda before: round((1 - share) * before)


def misses_of(path):
    """Each request misses the share of what had been sent that a logged request missed."""
    with path.open() as file:
        rows = [(int(r["prompt"]), int(r["cached"]), r["change"]) for r in csv.DictReader(file)]
    pairs = pairwise(rows)
    shares = cycle([min(1, now[1] / was[0]) for was, now in pairs if not now[2]])
    return lambda before: round(next(shares) * before)


def small_results_session(seed, cached, window=1_000_000):
    """Of 50 to 310 requests. `cached` gives a request's hits from the size of the one before."""
    rng = random.Random(seed)
    script, left = Script(id=f"session-{seed}", window=window), rng.randint(50, 310)
    quotes, number, before, prompt, counted = {}, 0, 0, _HEADER_TOKENS, 0
    while left > 0:
        with script.turn(_words(rng, 60)):
            for last in [False] * rng.randint(2, 24) + [True]:
                number, left = number + 1, left - 1
                script.time += rng.randint(2000, 20_000)
                said = " ".join([_words(rng, 40), *quotes.pop(number, [])])
                thought = {"type": "reasoning", "text": _words(rng, rng.randint(20, 500))}
                tool, mark = rng.choice(["read", "bash", "bash"]), f"the_needle_{seed}_{number}"
                size = min(12_000, rng.lognormvariate(log(_MEAN_TOKENS[tool]) - 0.5, 1))
                result = f"{_words(rng, size / 2)}\n{mark}\n{_words(rng, size / 2)}"
                if rng.random() < _QUOTED:
                    age = rng.randint(15, 80) if rng.random() < 1 / 3 else rng.randint(1, 4)
                    quotes.setdefault(number + age, []).append(mark)
                prompt += sum(map(reference.price, script.surface[counted:]))
                counted = len(script.surface)
                hit = cached(before)
                script.step(
                    [thought, text(said)], [] if last else [result], tool=tool,
                    billed=usage(prompt - hit, hit, (len(thought["text"]) + len(said)) // 4 + 30),
                    arguments={"file_path" if tool == "read" else "command": f"make{number}"},
                )  # fmt: skip
                before = prompt
    return script


def _words(rng, tokens):
    return " ".join(f"{rng.randrange(1000):03}" for _ in range(round(tokens)))
