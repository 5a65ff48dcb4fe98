import os
import re
import subprocess
from pathlib import Path

import pytest

import fold_engine
from tests.support.commands import COMMAND, attempt, run, run_json, run_process
from tests.support.script import Script, busy_session

USER_PROJECTION = """
from fold_engine import Projection
STEPS = Projection(
    name="steps", version=1, state=int, reads=("step/end",), init=lambda header, settings: 0,
    apply=lambda state, event: state + 1, view=lambda state, surface: {"steps": state},
)
"""


@pytest.fixture
def home():
    home = Path(os.environ["DSH_HOME"])
    project = home / "sessions" / "--work--"
    busy_session(3, id="session-aaa1").write(project / "session-aaa1")
    for age, log in enumerate(
        [
            busy_session(id="child", parentSession="session-aaa1", origin="subagent").write(
                project / "c"
            ),
            busy_session(id="session-aaa1").write(project / "session-aaa1"),
            busy_session(0, id="session-aaa2").write(project / "session-aaa2"),
        ]
    ):
        os.utime(log, (2e9 - age, 2e9 - age))
    (project / "c" / "session.v04.jsonl").write_text("not a log's name")
    return home


def test_sessions_lists_the_newest_generation_with_children_under_parents(home):
    found = run_json("sessions")["sessions"]

    listed = [(s["id"], s["format"], s["parent"]) for s in found]
    assert listed[1:] == [("session-aaa1", 4, None), ("child", 4, "session-aaa1")]
    assert {(s["title"], s["cwd"]) for s in found} == {("A busy session", "/work")}
    assert "└ A busy session" in run("sessions").stdout


@pytest.mark.parametrize("jobs", [1, 2])
def test_bad_logs_do_not_hide_the_others(home, jobs):
    gap = busy_session(id="gap")
    del gap.events[5]
    gap.write(home / "sessions" / "gap")
    (home / "sessions" / "session.jsonl").write_text("junk\n")

    document = run_json("sessions", "--jobs", jobs)

    assert [bool(session["error"]) for session in document["sessions"]].count(False) == 3
    assert (len(document["sessions"]), len(document["errors"])) == (4, 1)


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("latest", "session-aaa1"),
        ("session-aaa2", "session-aaa2"),
        ("aaa1", "session-aaa1"),
        ("ch", "child"),
    ],
)
def test_a_session_is_named_by_id_prefix_or_latest(home, name, meant):
    assert run_json("replay", name)["session"]["id"] == meant


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["replay", "aaa"], "fits 2 sessions"),
        (["replay", "no/such/file"], "no such file"),
        (["sessions", "no/such/folder"], "no such file"),
        (["replay", "latest", "--at", 9999], "no seq 9999"),
        (["replay", "latest", "--only", "nope"], "no projection 'nope'"),
        (["replay", "latest", "--projection", "nope:X"], "Cannot load"),
        (["context", "latest", "--turn", 9], "made no request"),
        (["context", "latest", "--step", 1], "needs its turn"),
        (["context", "latest", "--turn", 1, "--at", 1], "not both"),
        (["replay", "latest", "--projection", "mine.py"], "FILE.py:NAME"),
        (["transcript", "latest", "--turn", "4-2"], "runs backwards"),
        (["transcript", "latest", "-o", "no/folder/t.html"], "no/folder: No such file"),
        (["cost", "--since", "2026-10-01", "--until", "2026-09-01"], "must lie before"),
    ],
)
def test_bad_usage_exits_2_with_the_cause(home, arguments, said):
    assert said in run(*arguments, code=2).stderr


@pytest.mark.parametrize("command", ["install", "recall refund", "recall refund --in ."])
def test_a_missing_home_is_named_where_work_goes_on_without_it(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    assert "found no DSH home" in run(*command.split()).stderr
    Path(os.environ["DSH_HOME"]).mkdir(exist_ok=True)
    assert not run(*command.split()).stderr


def test_a_filter_or_a_project_that_matches_nothing_is_pointed_out(home):
    assert "nothing in this session" in run("transcript", "latest", "--turn", 99).stderr
    assert not run("transcript", "latest", "--turn", 1).stderr
    assert "no such folder" in run("memory", "add", "A fact.", "--project", home / "typo").stderr


def test_reading_never_writes_to_the_dsh_home(home):
    def listing():
        return {path: path.stat().st_mtime_ns for path in home.rglob("*")}

    before = listing()
    for command in (["sessions"], ["replay", "latest"], ["context", "latest"]):
        run(*command)
    assert listing() == before


def test_read_only_homes_with_spaces_and_chinese_work(tmp_path, monkeypatch):
    homes = tmp_path / "我的 files"
    busy_session(cwd="C:\\Users\\小明").write(
        homes / "dsh/sessions/--C-Users-~5C0F~660E--/session-1"
    )
    monkeypatch.setenv("DSH_HOME", str(homes / "dsh"))
    commands = ["sessions", "replay latest", "context latest", "audit", "cost", "recall alpha"]
    expected = [run(*command.split(), "--json").stdout_bytes for command in commands]
    monkeypatch.setenv("FOLD_ENGINE_HOME", str(homes / "ours"))
    for path in (homes, *homes.rglob("*")):
        path.chmod(0o500)

    def unprivileged(command):
        as_root = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
        return subprocess.run([*as_root, *COMMAND, *command.split()], capture_output=True)

    assert [unprivileged(f"{command} --json").stdout for command in commands] == expected
    assert b"cannot write the cache" in unprivileged("replay latest").stderr
    for command in ("fold latest --apply", "config set fold.auto off", "memory add x", "install"):
        assert re.match(rb"(error|refused): .*Permission denied", unprivileged(command).stderr)


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_the_shell_completes_commands(shell):
    typed = {"COMP_WORDS": "fold-engine tr", "COMP_CWORD": "tr" if shell == "fish" else "1"}
    done = run_process(env=os.environ | typed | {"_FOLD_ENGINE_COMPLETE": f"{shell}_complete"})
    assert re.findall(rb"\b(?:tr|re)\w+\b(?=\n|\t)", done.stdout) == [b"transcript", b"truncate"]


@pytest.mark.parametrize(("version", "system"), [(0, "You are a test."), (4, None)])
def test_context_has_the_system_prompt_where_the_format_keeps_it(tmp_path, version, system):
    log = busy_session(version).write(tmp_path)

    sent = run_json("context", log, "--turn", 1, "--step", 2)

    roles = ["system", "user", "assistant", "tool"] if version else ["user", "assistant", "user"]
    assert ([m["role"] for m in sent["messages"]], sent["system"]) == (roles, system)
    assert sent["tools"][0]["name"] == "bash"


def test_a_header_alone_is_an_empty_session(tmp_path):
    log = Script().write(tmp_path)
    assert run_json("replay", log)["as_of_seq"] == -1
    assert "0 tokens" in run("replay", log).stdout
    assert run_json("context", log)["messages"] == []


def test_demo_needs_no_dsh():
    shown = run("demo").stdout
    assert all(part in shown for part in ("Context", "Largest items", "Growth", "Compactions"))


@pytest.mark.parametrize("module", ["mine", "projections"])
def test_a_users_projection_is_loaded_from_the_current_folder(tmp_path, module):
    (tmp_path / f"{module}.py").write_text(USER_PROJECTION)
    log = busy_session().write(tmp_path)

    result = run_process("replay", log, "--projection", f"{module}:STEPS", "--json", cwd=tmp_path)

    assert b'"steps":{"steps":7}' in result.stdout, result.stderr


@pytest.mark.parametrize(
    ("right", "wrong", "said"),
    [
        ('("step/end",)', '("step/end")', "reads must be a tuple"),
        ('("step/end",)', "(1,)", "reads must be a tuple"),
        ('{"steps": state}', "object()", "projection steps failed"),
    ],
)
def test_a_slip_in_a_users_projection_is_named(home, tmp_path, right, wrong, said):
    (tmp_path / "mine.py").write_text(USER_PROJECTION.replace(right, wrong))
    reference = f"{tmp_path / 'mine.py'}:STEPS"
    assert said in attempt("replay", "latest", "--projection", reference, "--json").stderr


def test_one_projection_is_not_taken_for_a_list_of_letters(home):
    with pytest.raises(fold_engine.FoldEngineError, match="as a list"):
        fold_engine.replay("latest", "stats")


def test_an_installed_projection_is_found_by_its_entry_point(tmp_path, monkeypatch):
    (tmp_path / "installed_steps.py").write_text(USER_PROJECTION)
    (info := tmp_path / "steps-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: steps\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[fold_engine.projections]\nsteps = installed_steps:STEPS"
    )
    monkeypatch.syspath_prepend(tmp_path)

    document = run_json("replay", busy_session().write(tmp_path), "--only", "steps")

    assert document["views"] == {"steps": {"steps": 7}}
