import pytest

from tests.support.commands import run, run_json
from tests.support.script import Script, busy_session


@pytest.mark.parametrize("version", [0, 4])
def test_each_cut_shows_what_it_hid(tmp_path, version):
    entries = run_json("transcript", busy_session(version).write(tmp_path))["entries"]

    prune, compaction = (entry for entry in entries if entry["kind"] == "cut")
    assert [aside["text"] for aside in prune["asides"]] == ["alpha " * 400]
    assert "beta " * 400 in [aside["text"] for aside in compaction["asides"]]
    assert [e["duration_ms"] for e in entries if e["kind"] == "tool"] == [10] * 5


def test_filters_narrow_a_transcript(tmp_path):
    script = Script()
    script.chat("one", "first")
    with script.turn("two"):
        script.step(results=["broken"], errors=True, tool="read")
        script.step(results=["fine"])
    log = script.write(tmp_path)

    def texts(*options):
        return [entry["text"] for entry in run_json("transcript", log, *options)["entries"]]

    assert texts("--errors") == ["broken"]
    assert texts("--tool", "bash") == ["first", "fine"]
    assert texts("--tool", "bash", "--turn", "2-9") == ["fine"]


def test_log_text_stays_text_in_every_format(tmp_path):
    script = Script()
    attack = "```\n</pre><script>x()</script>\x1b[2J\ud83d"
    script.chat(attack, attack, tool=attack, answer=attack)
    script.title(attack)
    log = script.write(tmp_path)
    run("transcript", log, "-o", tmp_path / "t.html")
    markdown = run("transcript", log, "--format", "markdown").stdout

    assert "<script" not in (tmp_path / "t.html").read_text()
    assert "\n````\n```\n</pre>" in markdown
    assert markdown.startswith(r"# \`\`\` \</pre\>")
    assert "\x1b[2J" not in markdown + run("transcript", log, "--full").stdout
    assert "session log" in run("transcript", log, "-o", log, code=2).stderr


def test_a_diff_shows_what_entered_and_left_since_the_request_before(tmp_path):
    script = Script()
    (result,) = script.chat("one", "long " * 50)
    with script.turn("two"):
        stub = script.rewrite(result, "short")
        script.step()
    arguments = ("context", script.write(tmp_path), "--turn", 2, "--diff")

    diff = run_json(*arguments)["diff"]

    assert [node["seq"] for node in diff["left"]] == [result]
    assert [node["seq"] for node in diff["entered"]] == [stub, *script.seqs[-3:-1]]
    assert "short" in run(*arguments).stdout
