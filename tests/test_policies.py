"""The deciders: given a session and settings, which intents?"""

import pytest

from fold_engine.formats.dsh.decode import decode
from fold_engine.formats.dsh.format import RULES
from fold_engine.formats.dsh.header import header_of
from fold_engine.policies import compact, fold, truncate
from fold_engine.policies.situation import Situation
from fold_engine.prices import Rates
from fold_engine.runtime.runner import Runner
from fold_engine.settings import Settings
from fold_engine.settings.options import changed
from fold_engine.wording import Note
from fold_projections.activity import ACTIVITY
from tests.support.script import Script, image, text

LONG = "x" * 4000
HOUR = 3_600_000
THRESHOLD = {"fold.trigger": "threshold"}


def situation(script, settings=(), later=0, backstop=None, miss_ratio=50):
    folded = Runner(header_of(script.header), [ACTIVITY])
    folded.feed(map(decode, script.events))
    chosen = changed(Settings(), dict(settings))
    rates = miss_ratio and Rates(1, miss_ratio, 0, 200)
    return Situation(
        folded.surface, folded.state(ACTIVITY), chosen, script.time + later, RULES, backstop, rates
    )


def seqs(intents):
    return [intent.node.seq for intent in intents]


def turns(count, *results, **options):
    script = Script(**options)
    return script, [seq for _ in range(count) for seq in script.chat("go", *results)]


def test_only_long_plain_successful_results_are_candidates():
    script = Script()
    _, long, _, restored = script.chat("go", "x" * 800, "x" * 801, [text(LONG), image()], LONG)
    with script.turn():
        script.step(results=[LONG], errors=True)
        script.rewrite(script.rewrite(restored, "short"), LONG)
    assert seqs(fold.by_hand(situation(script))) == [long]


def test_the_running_turn_is_one_of_the_three_kept_and_a_stepless_turn_is_not():
    script, results = turns(7, LONG)
    assert fold.before_step(situation(script, THRESHOLD)) == []
    with script.turn():
        pass
    script.begin()
    assert seqs(fold.before_step(situation(script, THRESHOLD))) == results[:5]
    script.step(results=[LONG])
    assert seqs(fold.by_hand(situation(script))) == results
    script.emit("compaction/start", {"compactionId": "c", "turn": 9})
    assert fold.before_step(situation(script, THRESHOLD)) == []


@pytest.mark.parametrize(
    ("window", "size", "due"),
    [(16_000, 4000, 1), (17_000, 3800, 0), (None, 33_000, 1), (None, 32_000, 0)],
)
def test_the_threshold_is_a_quarter_of_the_window(window, size, due):
    script, _ = turns(4, "x" * size, window=window)
    assert len(fold.before_step(situation(script, THRESHOLD))) == due


def test_a_threshold_pass_folds_the_oldest_twenty():
    script, results = turns(30, LONG)
    assert seqs(fold.before_step(situation(script, THRESHOLD))) == results[:20]


def test_arrival_shortens_only_what_the_model_has_not_seen():
    script, huge = Script(), "x" * 8001
    script.begin()
    script.step(results=[huge])
    _, fresh = script.step(results=[huge[1:], huge])
    assert seqs(fold.on_arrival(situation(script))) == [fresh]
    assert fold.on_arrival(situation(script, {"arrival.exempt_tools": ["bash"]})) == []
    spill_read = f"cat /{'deep/' * 40}session-0123456789ab/7-bash.txt | head -n 999"
    for options in ({"errors": True}, {"tool": "mcp__fold__fold_recall"}, {"command": spill_read}):
        script.step(results=[huge], **options)
        assert fold.on_arrival(situation(script)) == []


def test_payback_waits_for_a_warm_cache_to_be_paid_for_and_folds_a_cold_one_at_once():
    script, results = turns(5, LONG)
    script.begin()
    assert fold.before_step(situation(script)) == []
    assert seqs(fold.before_step(situation(script, later=2 * HOUR))) == results[:3]

    script, results = turns(60, LONG)
    assert seqs(fold.before_step(situation(script))) == results[:57]
    assert fold.before_step(situation(script, miss_ratio=1000)) == []
    assert fold.before_step(situation(script, miss_ratio=None))


def test_payback_leaves_an_early_result_alone_when_a_late_suffix_is_cheaper():
    script, _ = turns(1, LONG)
    script.chat("y" * 400_000)
    late = [seq for _ in range(60) for seq in script.chat("go", LONG)]
    assert seqs(fold.before_step(situation(script))) == late[:57]


def test_payback_folds_to_put_a_compaction_off():
    script, _ = turns(12, LONG, window=20_000)
    assert fold.before_step(situation(script, backstop=16_000)) == []
    assert len(fold.before_step(situation(script, backstop=12_000))) == 9


def test_an_idle_cut_is_due_only_at_the_first_step_after_the_hours():
    script, _ = turns(2, "a")
    earlier, switch = script.seqs[1:], truncate.IdleCut(True, 2)
    script.time += 2 * HOUR - 1000
    with script.turn():
        pass
    script.begin()
    assert truncate.when_idle(situation(script), switch) == []
    assert truncate.when_idle(situation(script, later=HOUR), truncate.IdleCut(True, 0)) == []
    (cut,) = truncate.when_idle(situation(script, later=1000), switch)
    assert [node.seq for node in cut.span] == earlier
    script.step()
    assert truncate.when_idle(situation(script, later=HOUR), switch) == []
    assert truncate.cut_now(situation(script))[0].span == cut.span


def test_a_cut_keeps_a_call_with_its_result():
    script, _ = turns(1, "a")
    (cut,) = truncate.cut_now(situation(script, {"truncate.keep_recent_nodes": 2}))
    assert [node.category for node in cut.span] == ["human"]


@pytest.mark.parametrize(
    ("window", "live", "point"),
    [
        (250_000, False, 207_000),
        (250_000, True, 148_017),
        (100_000, True, 70_000),
        (40_000, False, None),
        (None, False, None),
    ],
)
def test_when_a_handoff_is_due(window, live, point):
    script, _ = turns(1, window=window)
    header = next(event for event in script.events if event["type"] == "request/header")
    header["data"]["header"]["config"]["maxTokens"] = 20_000
    backstop = RULES.threshold(situation(script).surface.route) if live else None
    due = compact.due_point(situation(script, backstop=backstop))
    assert due == point if point else isinstance(due, Note)


def test_a_handoff_waits_for_the_turn_to_end_and_backs_off_after_a_failure():
    script, _ = turns(1, "x" * 400_000)
    on, failed = {"compact.auto": True}, compact.Failures(2, script.time)
    assert compact.is_due(situation(script, on), compact.Failures())
    assert not compact.is_due(situation(script, on, later=119_000), failed)
    assert compact.is_due(situation(script, on, later=120_000), failed)
    script.begin()
    assert not compact.is_due(situation(script, on), compact.Failures())
