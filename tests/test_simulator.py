from math import inf

import pytest

import fold_engine
from fold_engine.formats.dsh.decode import decode
from fold_engine.formats.dsh.format import RULES
from fold_engine.formats.dsh.header import header_of
from fold_engine.formats.synth import Recipe, write_log
from fold_engine.policies import fold
from fold_engine.prices import PriceTable, Rates
from fold_engine.prices.tariffs import Tariff
from fold_engine.settings import Settings
from fold_engine.simulator.contenders import standard_policies
from fold_engine.simulator.meter import Meter
from fold_engine.simulator.run import Run, World
from fold_engine.simulator.scenario import Scenario, Simulated, simulate_log
from fold_engine.simulator.tune import tune
from fold_engine.spill_files import SpillFolder
from tests.support.commands import run, run_json
from tests.support.script import FLASH, Script, busy_session

PRICES = PriceTable([Tariff(FLASH, -inf, Rates(1e6, 50e6, 50e6, 200e6), (), 1, False)])
POLICIES = {policy.name: policy for policy in standard_policies(Settings())}
HEADER = 8 + 18  # The script's system prompt, and its tool.


def words(tokens):
    return "x" * 4 * (tokens - 8)


def bill(script, folder, name="host", **world):
    scenario = Scenario(PRICES, Settings(), [POLICIES[name]], **world)
    return simulate_log(scenario, script.write(folder)).meters[0]


@pytest.mark.parametrize(("pause", "hit"), [(0, HEADER + 100), (3_600_000, 0)])
def test_a_request_hits_what_the_last_one_sent_unless_the_cache_went_cold(tmp_path, pause, hit):
    script = Script()
    script.chat(words(100), answer=words(20))
    script.time += pause
    script.chat(words(50), answer=words(10))

    missed = (HEADER + 100) + (HEADER + 170 - hit)
    assert bill(script, tmp_path).usd == hit + 50 * missed + 200 * 30


def test_a_model_switch_makes_the_cache_cold_unless_one_model_is_assumed(tmp_path):
    script = Script()
    script.chat(words(100))
    script.model = "other"
    script.chat()
    assert (bill(script, tmp_path).used.cache_read, bill(script, tmp_path).usd) == (0, None)
    assert bill(script, tmp_path, model=FLASH).used.cache_read == HEADER + 100


def test_the_hosts_summary_is_charged_and_the_rest_is_read_again(tmp_path):
    script = Script(window=10_000)
    script.chat(words(6000), answer=words(10))
    script.chat(words(2000), answer=words(10))
    script.chat(words(100), answer=words(10))

    meter = bill(script, tmp_path)

    first, second, summary = HEADER + 6000, HEADER + 8010, HEADER + 6010
    third = HEADER + 3008 + 2010 + 100
    assert (meter.compactions, meter.peak) == (1, second)
    assert (meter.used.prompt, meter.used.output) == (first + second + summary + third, 3030)
    assert meter.used.cache_read == first + summary + HEADER


def test_logged_cuts_are_dropped_and_a_forks_inheritance_is_free(tmp_path):
    child = busy_session().fork("child")
    child.chat()
    meter = bill(child, tmp_path)
    messages = [decode(e).tokens for e in child.events if e.get("surfaceOp") == "append"]
    assert (meter.requests, meter.peak) == (1, 18 + sum(messages[:-1]))


def test_a_simulated_fold_is_the_one_that_the_writer_makes(tmp_path, host):
    script = Script()
    for turn in range(4):
        script.chat("go", f"result {turn} " * 300)
    log = script.write(tmp_path)
    world = World(RULES, PRICES, SpillFolder.of(Settings(), tmp_path, "session-1").file)
    simulated = Run(header_of(script.header), POLICIES["host"], world)
    simulated.feed(map(decode, script.events))
    situation = simulated.situation(script.time)
    predicted = simulated.carry_out(fold.by_hand(situation), situation).surface

    run("fold", log, "--apply")

    def shape(surface):
        return [(node.origin, node.category, node.tokens, node.rewrite) for node in surface.nodes]

    assert shape(fold_engine.replay(log).surface) == shape(predicted)
    assert "fold-engine: folded" in str(host.next_request(log))


def test_simulate_compares_tunes_and_writes_nothing(tmp_path):
    log = write_log(tmp_path / "a.zstd", Recipe(200))
    before = log.read_bytes()
    run("config", "set", "fold.trigger", "threshold")

    result = run_json("simulate", log, "--window", 128_000, "--tune")

    usd = {policy["name"]: policy["usd"] for policy in result["policies"]}
    assert usd["payback"] < usd["host"] < usd["threshold"]
    assert usd["current"] == usd["threshold+arrival"]
    assert abs(result["calibration"]["prompt_tokens_error"]) < 0.1
    assert result["tuning"]["held_out_gain"] > 0
    for command in result["tuning"]["commands"]:
        run(*command.split()[1:])
    assert "not positive" in run("simulate", log, "--window", 32_000).stdout
    assert log.read_bytes() == before


def test_a_baseline_far_from_the_logged_history_is_pointed_out(tmp_path):
    log = write_log(tmp_path / "a.zstd", Recipe(200))
    assert "your real bill" not in str(run_json("simulate", log)["notes"])
    assert "your real bill" in str(run_json("simulate", log, "--window", 90_000)["notes"])


@pytest.mark.parametrize(("held_out_usd", "is_advised"), [(1 - 1e-14, False), (0.9, True)])
def test_tuning_advises_only_what_really_gains_where_held_out(held_out_usd, is_advised):
    def simulate(policies):
        return [
            Simulated(
                [Meter(usd if p.settings.fold.patience == 4 else 1) for p in policies],
                Meter(),
                Meter(),
                set(),
            )
            for usd in (0.5, held_out_usd) * 2
        ]

    advice = ["fold-engine config set fold.patience 4.0"]
    assert tune(Settings(), simulate).commands == advice * is_advised
