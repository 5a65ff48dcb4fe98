"""Codex's rollouts: what each request saw, and what it cost."""

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

import fold_engine
from tests.support.agents.checks import (
    assert_reads_as_the_reference,
    bill,
    corpus_logs,
    previews,
    views,
)
from tests.support.agents.scripts import START_MS, Codex, busy_codex
from tests.support.commands import run_json

ORDERS = ["before", "between", "after"]


def checked(log):
    path = log.write()
    assert_reads_as_the_reference(path)
    return path


def prompt_tokens(path):
    return [request["prompt_tokens"] for request in views(path)["timeline"]["requests"]]


@pytest.mark.parametrize("path", corpus_logs("codex"))
def test_real_logs_read_as_the_reference(path):
    assert_reads_as_the_reference(path, lookups=3)


@pytest.mark.parametrize("order", ORDERS)
def test_each_response_gets_its_own_count_wherever_that_stands(order):
    path = checked(busy_codex(order))
    assert prompt_tokens(path) == list(range(9100, 9800, 100))
    assert previews(path) == ["first", "instead", "", "last", "", "omega", "done: last"]
    rows = run_json("cost", path, "--by", "model")["rows"]
    assert {row["key"]: row["calls"] for row in rows} == {"gpt-5.4": 4, "gpt-5.5": 3}


@pytest.mark.parametrize("order", ["between", "after"])
def test_a_count_with_no_response_does_not_shift_the_later_ones(order):
    log = Codex(order=order)
    log.user("go")
    log.tools("one")
    log.count()
    log.tools("two")
    log.say("done")
    path = checked(log)
    assert prompt_tokens(path) == [9100, 9200, 9300, 9400]
    requests = views(path)["timeline"]["requests"]
    assert previews(path, requests[2]["seq"] - 1) == ["go", "", "one"]


@given(
    st.sampled_from(ORDERS),
    st.lists(st.tuples(st.sampled_from("ttirrc"), st.integers(0, 3)), max_size=12),
)
def test_any_mix_of_turns_rollbacks_and_compactions_reads_as_the_reference(
    tmp_path_factory, order, moves
):
    log = Codex(order=order)
    log.turn("start", injected=["rules"])
    for index, (move, number) in enumerate(moves):
        if move == "r":
            log.event("thread_rolled_back", num_turns=number + 1)
        elif move == "c":
            log.compact(*["kept"] * number)
        else:
            log.turn(f"prompt {index}", *["output"] * number, injected=["news"] * (move == "i"))
    log.turn("end")
    assert_reads_as_the_reference(log.write(tmp_path_factory.mktemp("mix") / "log"), lookups=2)


def test_a_turn_that_is_rolled_back_leaves_the_context_and_is_still_paid_for():
    log = Codex()
    log.turn("first")
    log.turn("wrong", "output", injected=["news"])
    log.event("thread_rolled_back", num_turns=1)
    log.turn("right")
    path = checked(log)
    assert previews(path) == ["first", "done: first", "right", "done: right"]
    assert bill(path)["calls"] == 4


def test_an_old_compaction_keeps_the_prompts():
    log = Codex(order="before")
    log.turn("first", "output")
    log.turn("second", "output")
    log.add("compacted", message="the summary")
    log.turn("third")
    assert previews(checked(log)) == ["first", "second", "the summary", "third", "done: third"]


def test_the_instructions_and_the_clients_tools_are_shown():
    log = Codex(dynamic_tools=[{"name": "mine"}])
    log.turn("go")
    context = fold_engine.context(log.write())
    assert (context.system, context.tools) == ("Be brief.", [{"name": "mine"}])


@pytest.mark.parametrize(
    ("policy", "sent"),
    [
        ({"mode": "tokens", "limit": 1000}, 1200),
        ({"mode": "bytes", "limit": 1000}, 300),
        ({"mode": "tokens", "limit": 10_000}, 5000),
        (None, 5000),
    ],
)
def test_an_output_is_sized_as_it_was_sent_and_shown_as_logged(policy, sent):
    log = Codex()
    log.context["truncation_policy"] = policy
    log.turn("go", "word" * 5000)
    context = fold_engine.context(checked(log))
    assert context.nodes[2].tokens == pytest.approx(sent, abs=10)
    assert context.messages[2]["output"] == "word" * 5000


def test_input_is_what_the_cache_neither_gave_nor_took():
    log = Codex()
    log.user("go")
    log.say("done", cache_write_input_tokens=1000)
    total = bill(checked(log))
    assert (total["input"], total["cache_read"], total["cache_write"]) == (100, 8000, 1000)


@pytest.mark.parametrize("offset", [0, 1], ids=["before its count", "after it"])
def test_a_usage_record_is_billed_only_if_no_count_repeats_it(offset):
    log = Codex()
    log.user("go")
    log.say("done")
    log.add("token_usage_record", response_id="r1", usage=log.info["last_token_usage"])
    log.records.insert(len(log.records) - 2 + offset, log.records.pop())
    log.add("token_usage_record", response_id="r2", usage={"output_tokens": 7})
    log.compact("go")
    log.turn("next")
    total = bill(log.write())
    assert (total["calls"], total["output"]) == (3, 107)


FORKS = {
    "time-ordered ids": (None, {}),
    "a pause": ("parent", {"id": "child", "pause_ms": 5000}),
    "ordinals": ("parent", {"id": "child", "subagent_history_start_ordinal": 15}),
}


@pytest.mark.parametrize("has_parent", [True, False])
@pytest.mark.parametrize("told_by", FORKS)
def test_a_fork_pays_only_for_its_own_requests(told_by, has_parent):
    parent = Codex(FORKS[told_by][0])
    parent.turn("first", "output")
    child = parent.fork(**FORKS[told_by][1])
    assert len(child.records) == 15
    child.turn("second")
    child.records = [record | {"ordinal": n} for n, record in enumerate(child.records)]
    path = checked(child)
    if has_parent:
        parent.write()

    usage = views(path)["usage"]
    assert (usage["inherited"]["calls"], usage["own"]["calls"]) == (2, 1)
    assert bill("--agent", "codex")["calls"] == 1 + 2 * has_parent
    assert previews(path)[0] == "first"


def test_a_fork_whose_first_pause_is_for_its_first_answer_pays_for_that():
    parent = Codex("parent")
    parent.turn("first", "output")
    child = parent.fork("child")
    child.user("second")
    child.now += 5000
    child.say("done")
    parent.write()
    child.write()
    assert bill("--agent", "codex")["calls"] == 3


def test_forks_of_forks_and_twins_are_each_billed_once():
    root = Codex()
    root.turn("first")
    child = root.fork()
    root.now += 1
    twin = root.fork()
    for log in (child, twin):
        log.turn("the same words, and so the same counts")
    grandchild = child.fork()
    grandchild.turn("third")
    for log in (root, child, twin, grandchild):
        checked(log)
    assert bill("--agent", "codex")["calls"] == 4


def test_a_subagent_is_a_child_even_in_the_archive():
    parent = Codex()
    spawn = {"subagent": {"thread_spawn": {"parent_thread_id": parent.id}}}
    child = Codex(now=START_MS + 1000, source=spawn)
    for log in (parent, child):
        log.turn("go")
    child.write(parent.write().parents[4] / "archived_sessions" / child.place.name)
    listed = run_json("sessions", "--agent", "codex")["sessions"]
    assert {row["id"]: row["parent"] for row in listed} == {parent.id: None, child.id: parent.id}
    assert bill(parent.id, "--agent", "codex")["calls"] == 2


def test_a_compressed_rollout_reads_as_its_plain_twin_which_wins():
    plain = busy_codex().write()
    packed = plain.with_name(f"{plain.name}.zst")
    packed.write_bytes(zstandard.compress(plain.read_bytes()))
    for command in ("replay", "replay", "context"):  # The second goes on from a checkpoint.
        assert run_json(command, packed) == run_json(command, plain)
    for found in (plain, packed):
        listed = run_json("sessions", "--agent", "codex")["sessions"]
        assert [row["path"] for row in listed] == [str(found)]
        assert bill("--agent", "codex")["calls"] == 7
        assert run_json("recall", "alpha", "--agent", "codex")["hits"]
        found.unlink()


def test_a_history_kept_in_another_file_is_reported():
    log = Codex(history_base={"thread_id": "other"})
    log.turn("go")
    [report] = run_json("audit", log.write())["sessions"]
    assert [finding["code"] for finding in report["findings"]] == ["broken-link"]
