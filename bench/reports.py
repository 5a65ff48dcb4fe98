"""`advise` and `activity` beside `cost`, on a home of generated DSH sessions."""

from functools import partial

from bench.harness import FOLD_ENGINE, Row, cold, interleaved, run, scratch
from bench.home import write_home

_SUBJECTS = ("activity files", "activity commands", "activity secrets", "activity")
# The most that each may take, as a multiple of `cost`.
_WARM_TARGETS = dict.fromkeys(("advise", *_SUBJECTS), 2)
_COLD_TARGETS = {"advise": 3} | dict.fromkeys(_SUBJECTS, 4)


def rows(options):
    with scratch() as folder:
        home = write_home(folder / "logs", options.size(200, 2), requests=options.size(200, 10))
        commands = {name: [*name.split(), home] for name in ("cost", *_WARM_TARGETS)}
        warm = {name: partial(run, *FOLD_ENGINE, *words) for name, words in commands.items()}
        for fill_the_cache in warm.values():
            fill_the_cache()
        warm_runs = interleaved(options.rounds, **warm)
        cold_runs = interleaved(
            options.rounds, **{name: partial(cold, *words) for name, words in commands.items()}
        )
    assert all(warm_runs[name].output == cold_runs[name].output for name in _WARM_TARGETS)
    yield from _against_cost("Warm", warm_runs, _WARM_TARGETS)
    yield from _against_cost("Cold", cold_runs, _COLD_TARGETS)


def _against_cost(way, runs, targets):
    yield Row(f"{way} `cost` of 200 logs, CPU seconds", runs["cost"].cpu)
    for name, target in targets.items():
        yield Row(f"{way} `{name}` ÷ `cost`", runs[name].cpu / runs["cost"].cpu, target)
