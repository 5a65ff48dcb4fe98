"""A user's policy, in the simulator and offline. `test_bridge` has it inside DSH."""

import pytest

from tests.support.commands import run, run_json
from tests.support.script import Script, usage

SOURCE = """
from fold_engine import Fold, Policy, Unfold

def all_results(situation):
    nodes = situation.surface.nodes
    return [Fold(n.seq) for n in nodes if n.category == "tool" and not n.rewrite]

EAGER = Policy(name="eager", decide=all_results)
WILD = Policy(name="wild", decide=lambda s: [Fold(10**6), Unfold(0), "fold", *all_results(s) * 2])
BROKEN = Policy(name="broken", decide=lambda situation: 1 / 0)
"""


@pytest.fixture
def policy(tmp_path):
    (tmp_path / "mine.py").write_text(SOURCE)
    return lambda name: ("--policy", f"{tmp_path / 'mine.py'}:{name}")


@pytest.fixture
def log(tmp_path):
    script = Script()
    for turn in range(3):
        with script.turn():
            script.step(results=[f"{turn} line\n" * 600], billed=usage(100, 1200 * turn))
            script.step(billed=usage(1200, 1200 * turn))
    return script.write(tmp_path)


def test_the_simulator_lists_it_by_name_and_a_broken_one_drops_out_alone(log, policy):
    result = run_json("simulate", log, *policy("EAGER"), *policy("BROKEN"))
    rows = {row["name"]: row for row in result["policies"]}
    assert (rows["eager"]["folds"], rows["broken"]["folds"]) == (3, 0)
    assert rows["eager"]["prompt_tokens"] < rows["host"]["prompt_tokens"]
    assert any("broken" in note and "ZeroDivisionError" in note for note in result["notes"])


@pytest.mark.parametrize(("name", "skipped"), [("EAGER", 0), ("WILD", 6)])
def test_offline_what_is_impossible_is_skipped_with_a_note(log, policy, host, name, skipped):
    done = run("fold", log, *policy(name), "--apply")
    assert done.output.count("skipped") == skipped
    assert len(run_json("folds", log)["folds"]) == 3
    assert host.next_request(log)


def test_a_wrong_name_says_what_to_write(log, policy):
    assert "FILE.py:NAME" in run("simulate", log, "--policy", "nothing", code=2).stderr
    assert "all_results" in run("simulate", log, *policy("all_results"), code=2).stderr
