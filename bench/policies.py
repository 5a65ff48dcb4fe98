"""The default policy against the host alone, over generated sessions of every kind.

python -m bench.policies [SESSIONS]
"""

import sys
from itertools import cycle
from math import inf
from random import Random
from statistics import mean

from fold_engine.analysis.simulator.policies import standard_policies
from fold_engine.analysis.simulator.session import Scenario, simulate_log
from fold_engine.prices.table import PriceTable, Rates, Tariff
from fold_engine.settings import Settings
from fold_engine.synth import Recipe, temporary_log

NAMES = ("host", "threshold", "payback-no-arrival", "payback")
SHAPES = ("compact", "huge-results", "replaces", "endless-turn", "compact")


def cases(count):
    for seed, shape in zip(range(count), cycle(SHAPES)):
        rng = Random(seed)
        recipe = Recipe(rng.choice((60, 150, 400, 900)), shape=shape, seed=seed)
        yield (
            recipe,
            rng.choice((64_000, 128_000, 262_144, 1_000_000)),
            rng.choice((2, 10, 30, 50, 120)),
        )


def relative_bills(log, window, miss_ratio):
    rates = Rates(1 / miss_ratio, 1, 1, 4)
    prices = PriceTable([Tariff("model", -inf, rates, (), 1, False)])
    policies = [policy for policy in standard_policies(Settings()) if policy.name in NAMES]
    host, *others = simulate_log(
        Scenario(prices, Settings(), policies, window, "model"), log
    ).meters
    return [meter.usd / host.usd for meter in others]


def main(count):
    print(f"{'shape':13} requests   window  miss/hit  {'  '.join(NAMES[1:])}")
    results = []
    for recipe, window, miss_ratio in cases(count):
        with temporary_log(recipe) as log:
            results.append(relative_bills(log, window, miss_ratio))
        bills = "".join(f"{bill:13.3f}" for bill in results[-1])
        print(f"{recipe.shape:13} {recipe.requests:8} {window:8} {miss_ratio:7}{bills}")
    for summary in (mean, max):
        print(
            f"{summary.__name__:39}"
            + "".join(f"{summary(c):13.3f}" for c in zip(*results, strict=True))
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 40)
