"""Each trigger's bill against the host's alone, over generated sessions of every kind."""

from itertools import cycle
from math import inf
from random import Random
from statistics import mean

from bench.harness import Row, log_of
from fold_engine.formats.synth import Recipe
from fold_engine.prices import PriceTable, Rates
from fold_engine.prices.tariffs import Tariff
from fold_engine.settings import Settings
from fold_engine.simulator.contenders import standard_policies
from fold_engine.simulator.scenario import Scenario, simulate_log

NAMES = ("host", "threshold", "payback-no-arrival", "payback")
SHAPES = ("compact", "huge-results", "replaces", "endless-turn", "compact")


def rows(options):
    bills = [_relative_bills(*case) for case in _cases(options.size(40, 1))]
    for name, column in zip(NAMES[1:], zip(*bills, strict=True), strict=True):
        yield Row(f"`{name}` ÷ `host`, mean", mean(column))
        yield Row(f"`{name}` ÷ `host`, worst", max(column), 1.02 if name == "payback" else None)


def _cases(count):
    for seed, shape in zip(range(count), cycle(SHAPES)):
        rng = Random(seed)
        recipe = Recipe(rng.choice((60, 150, 400, 900)), shape=shape, seed=seed)
        window = rng.choice((64_000, 128_000, 262_144, 1_000_000))
        yield log_of(recipe), window, rng.choice((2, 10, 30, 50, 120))


def _relative_bills(log, window, miss_ratio):
    rates = Rates(1 / miss_ratio, 1, 1, 4)
    prices = PriceTable([Tariff("model", -inf, rates, (), 1, False)])
    policies = [policy for policy in standard_policies(Settings()) if policy.name in NAMES]
    scenario = Scenario(prices, Settings(), policies, window, "model")
    host, *others = simulate_log(scenario, log).meters
    return [meter.usd / host.usd for meter in others]
