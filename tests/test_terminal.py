"""What reaches a terminal, and how a command ends when its user has had enough."""

import os
import re
import signal
import subprocess

import pytest

from fold_engine.formats.synth import Recipe, write_log
from tests.support.commands import COMMAND, READERS, attempt, command_on, run
from tests.support.script import Script, busy_session

HOSTILE = "alpha\x1b]0;title\x07\x1b[2J\x9b31m\r\b\u202e[bold red]:smile:"


def test_no_control_character_from_a_log_reaches_the_terminal(tmp_path):
    script = Script(model=HOSTILE, id=HOSTILE, cwd=f"/{HOSTILE}", parentSession=HOSTILE)
    with script.turn(HOSTILE):
        script.step(HOSTILE, [HOSTILE * 40], tool=HOSTILE, command=HOSTILE)
    script.title(HOSTILE)
    script.compact(summary=HOSTILE)
    with script.turn(HOSTILE):
        first, _ = script.step(HOSTILE, [HOSTILE * 40] * 2, tool=HOSTILE, command=HOSTILE)
        script.rewrite(first, HOSTILE)
    healthy = script.write(tmp_path / "healthy")
    script.emit(HOSTILE, {})
    run("memory", "add", HOSTILE)

    for log in (healthy, script.write(tmp_path / "\x1b[2J")):
        shown = "".join(attempt(*command_on(log, c)).output for c in READERS if "--json" not in c)
        shown += run("memory", "list").output
        assert "\\x1b[2J\\x9b31m\\r\\x08\\u202e[bold red]:smile:" in shown
        assert not re.search("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]", shown)


@pytest.mark.parametrize("command", ["replay LOG", "context LOG --json", "transcript LOG"])
def test_a_closed_pipe_ends_quietly(tmp_path, command):
    reading, writing = os.pipe()
    os.close(reading)
    arguments = [*COMMAND, *command_on(busy_session().write(tmp_path), command)]
    with os.fdopen(writing, "wb") as pipe:
        assert subprocess.run(arguments, stdout=pipe, stderr=subprocess.PIPE).stderr == b""


@pytest.mark.parametrize("command", ["transcript LOG", "watch LOG --json", "serve LOG --port 0"])
def test_ctrl_c_ends_quietly(tmp_path, command):
    arguments = [*COMMAND, *command_on(write_log(tmp_path / "log.zstd", Recipe(300)), command)]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=30)[1] == b""
    assert process.returncode in (0, 130)
