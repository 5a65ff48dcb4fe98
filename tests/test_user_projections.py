"""A user's projection reaches every front end, and can harm nothing but its own view."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from attrs import evolve

import fold_engine
import fold_projections
from fold_engine import USAGE, Message, Projection
from tests.support.commands import COMMAND, run, run_json, run_process, with_entry_point
from tests.support.script import busy_session
from tests.support.server import Server, chromium

VANDAL = """
from fold_engine import Message, Projection

def apply(state, event):
    event.surface.tokens["system"] = 0
    event.surface.calls.clear()
    for node in event.surface.nodes:
        node.preview = "spoilt"
    event.tokens = 1
    event.raw.clear()
    return state + 1

VANDAL = Projection(name="vandal", version=1, state=int, reads=(Message,),
                    init=lambda header, settings: 0, apply=apply, view=lambda state, _: state)
"""


def counter(apply):
    return Projection(
        name="count", version=1, state=int, reads=(Message,),
        init=lambda header, settings: 0, apply=apply, view=lambda state, surface: state,
    )  # fmt: skip


def test_what_a_reducer_changes_reaches_no_other_view_or_run(tmp_path):
    log = busy_session().write(tmp_path)
    (tmp_path / "vandal.py").write_text(VANDAL)
    clean = run_json("replay", log, "--no-cache")["views"]
    as_shipped = {"cwd": tmp_path, "env": os.environ | {"FOLD_ENGINE_FREEZE": ""}}

    beside = run_process("replay", log, "--json", "--projection", "vandal:VANDAL", **as_shipped)

    views = json.loads(beside.stdout)["views"]
    assert (views.pop("vandal") > 0, views) == (True, clean)
    assert run_json("replay", log)["views"] == clean


def test_a_reducer_that_forgets_to_return_fails_at_that_seq(tmp_path):
    forgetful = counter(lambda state, event: state + 1 if event.seq < 8 else None)
    result = fold_engine.replay(busy_session().write(tmp_path), [forgetful])
    assert (result.views, [(f.seq, "returned None" in f.error) for f in result.failures]) == (
        {},
        [(8, True)],
    )


def test_none_is_a_state_where_its_type_allows_it(tmp_path):
    optional = evolve(counter(lambda state, event: None), state=int | None)
    assert fold_engine.replay(busy_session().write(tmp_path), [optional]).views == {"count": None}


@pytest.mark.parametrize("built_in", [False, True])
def test_the_others_resume_while_one_keeps_failing(tmp_path, built_in):
    log, seen = busy_session().write(tmp_path), []
    healthy = counter(lambda state, event: seen.append(event.seq) or state + 1)
    broken = evolve(counter(lambda state, event: 1 // 0), name="broken")
    if built_in:
        broken = evolve(fold_engine.TIMELINE, name="broken", settings=None)
    first = fold_engine.replay(log, [broken, healthy, USAGE])
    seen.clear()

    second = fold_engine.replay(log, [broken, healthy, USAGE])

    assert (seen, second.views, second.failures) == ([], first.views, first.failures)
    assert [failure.projection for failure in second.failures] == ["broken"]


def test_a_users_module_may_be_called_projections(tmp_path):
    (tmp_path / "projections.py").write_text("MINE = 7")
    program = (
        "import projections, fold_engine; print(projections.MINE, fold_engine.replay('.').torn)"
    )
    busy_session().write(tmp_path)
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True)
    assert done.stdout.split() == [b"7", b"False"], done.stderr


def test_a_change_to_token_prices_drops_old_checkpoints(tmp_path):
    log = busy_session().write(tmp_path / "log")
    for package in (fold_engine, fold_projections):
        shutil.copytree(Path(package.__file__).parent, tmp_path / package.__name__)

    def total():
        command = [*COMMAND, "replay", log, "--json"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True)
        return json.loads(done.stdout)["views"]["surface"]["total"]

    before, prices = total(), tmp_path / "fold_projections/core/tokens.py"
    prices.write_text(prices.read_text().replace("OVERHEAD = 4", "OVERHEAD = 40"))
    assert total() > before


@pytest.mark.parametrize("by_entry_point", [False, True])
def test_serve_offers_the_view_in_the_api_the_stream_and_the_page(
    tmp_path, monkeypatch, by_entry_point
):
    script = busy_session()
    script.write(tmp_path / "home/a")
    monkeypatch.setenv("PYTHONPATH", with_entry_point(tmp_path)["PYTHONPATH"])
    if not by_entry_point:
        shutil.rmtree(tmp_path / "theirs-1.dist-info")
    option = [] if by_entry_point else ["--projection", "theirs:SEEN"]
    view = {"events": len(script.events)}

    with Server("serve", tmp_path / "home", "--port", 0, *option) as server, chromium() as browser:
        assert server.json("/api/sessions/session-1")["views"]["seen"] == view
        assert server.json("/api/sessions/session-1?at=4")["views"]["seen"] == {"events": 5}
        with server.stream("/api/sessions/session-1/stream") as events:
            assert next(events)["views"]["seen"] == view
        page = browser.new_page(locale="en-US")
        page.goto(server.link)
        page.get_by_text("A busy session").click()
        page.get_by_role("link", name="Projections").click()
        assert json.loads(page.locator("pre").inner_text()) == view


@pytest.mark.parametrize("kind", ["jsonl", "csv", "parquet"])
def test_export_writes_the_view(tmp_path, monkeypatch, kind):
    script = busy_session()
    log = script.write(tmp_path / "log")
    monkeypatch.syspath_prepend(with_entry_point(tmp_path)["PYTHONPATH"])

    run("export", log, "--projection", "theirs:SEEN", "--format", kind, "-o", tmp_path)

    table, view = tmp_path / f"views.{kind}", {"events": len(script.events)}
    if kind == "jsonl":
        assert json.loads(table.read_bytes())["view"] == view
    else:
        from pyarrow import csv, parquet

        (row,) = (csv.read_csv if kind == "csv" else parquet.read_table)(table).to_pylist()
        assert (row["projection"], json.loads(row["view"])) == ("seen", view)
