from datetime import datetime

import pytest

from fold_engine.files import data_home
from tests.support.commands import run, run_json
from tests.support.script import Script, usage

MILLION_EACH = usage(1_000_000, 1_000_000, 1_000_000)


def at(moment):
    return int(datetime.fromisoformat(moment + "Z").timestamp() * 1000)


def session(*moments, **options):
    script = Script(**options)
    for moment in moments:
        script.time = at(moment)
        script.chat(billed=MILLION_EACH)
    return script


@pytest.mark.parametrize(
    ("moment", "usd"),
    [
        ("2026-08-16T15:59", 0.0028 + 0.14 + 0.28),
        ("2026-08-16T16:00", 0.007 + 0.22 + 0.66),
        ("2026-08-22T02:00", 2 * (0.007 + 0.22 + 0.66)),  # A Saturday, while those were peak.
        ("2026-08-29T02:00", 0.007 + 0.22 + 0.66),
        ("2026-09-15T00:59", 0.753),
        ("2026-09-15T01:00", 1.506),
        ("2026-09-15T09:59", 1.506),
        ("2026-09-15T10:00", 0.753),
        ("2026-10-01T02:00", 0.753),  # National Day, a Thursday.
    ],
)
def test_a_call_is_priced_at_its_own_time(tmp_path, moment, usd):
    assert run_json("cost", session(moment).write(tmp_path))["total"]["usd"] == pytest.approx(usd)


def test_days_and_bounds_follow_the_time_zone(tmp_path):
    log = session("2026-09-15T15:00", "2026-09-15T17:00", "2026-09-16T17:00").write(tmp_path)

    def days(*options):
        return {
            r["key"][-2:]: r["calls"]
            for r in run_json("cost", log, "--by", "day", *options)["rows"]
        }

    assert days("--tz", "UTC") == {"15": 2, "16": 1}
    assert days("--tz", "Asia/Shanghai", "--since", "2026-09-16", "--until", "2026-09-16") == {
        "16": 1
    }
    assert "not a time zone" in run("cost", log, "--tz", "Mars", code=2).stderr


@pytest.mark.parametrize("version", [0, 4])
def test_subagents_roll_up_and_nothing_counts_twice(tmp_path, monkeypatch, version):
    monkeypatch.setenv("DSH_HOME", str(tmp_path))
    parent = session("2026-09-15T12:00", version=version, id="parent")
    fork, helper = parent.fork("fork"), parent.fork("helper")
    helper.header["origin"] = "subagent"
    for script in (fork, helper):
        script.chat(billed=MILLION_EACH)
    for name, script in {"a": parent, "copy": parent, "b": fork, "c": helper}.items():
        script.write(tmp_path / ("backup" if name == "copy" else "--work--") / name)

    result = run_json("cost", tmp_path)

    assert result["total"]["usd"] == pytest.approx(3 * 0.753)
    assert [(r["key"], r["calls"], len(r["subagents"])) for r in result["rows"]] == [
        ("parent", 2, 1),
        ("fork", 1, 0),
    ]
    assert "└ helper" in run("cost", tmp_path).stdout
    (tmp_path / "backup").rename(tmp_path / "node_modules")
    assert run_json("cost", "parent")["total"]["calls"] == 2


def test_unknown_is_unpriced_until_the_user_gives_a_price(tmp_path):
    script = session("2026-09-15T12:00", model="local")
    script.chat(billed=False)
    log = script.write(tmp_path)
    result = run_json("cost", log)
    assert (result["total"]["usd"], result["unpriced_models"]) == (None, ["local"])
    assert "unpriced" in run("cost", log).stdout

    data_home().mkdir(exist_ok=True)
    entry = '[[price]]\r\nmodels = ["local", "deepseek-v4-flash"]\r\n'
    entry += "cache_hit = 1\r\ncache_miss = 2\r\noutput = 4"
    (data_home() / "prices.toml").write_bytes(b"\xef\xbb\xbf" + entry.encode())

    total = run_json("cost", log)["total"]
    assert (total["usd"], total["unpriced_calls"]) == (7, 1)
    assert run_json("cost", session("2026-09-15T12:00").write(tmp_path))["total"]["usd"] == 7


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("[[price]\n", "line 1"),
        ("[price]", r"[[price]]"),
        ("[[price]]\nouput = 1", "ouput"),
        ("[[price]]", "cache_hit"),
    ],
)
def test_a_bad_price_table_is_named(tmp_path, text, complaint):
    (tmp_path / "p.toml").write_text(text)
    message = run("cost", session().write(tmp_path), "--prices", tmp_path / "p.toml", code=2).stderr
    assert "p.toml" in message
    assert complaint in message


@pytest.mark.parametrize(
    ("cause", "change"),
    [
        ("compaction", lambda script, result: script.compact()),
        ("prune", lambda script, result: script.rewrite(result, "short")),
        ("fold", lambda script, seq: script.rewrite(seq, f"[fold-engine: folded #{seq}]")),
        ("model switch", lambda script, result: setattr(script, "model", "deepseek-v4-pro")),
        ("long pause", lambda script, result: setattr(script, "time", script.time + 10**7)),
        ("unknown", lambda script, result: None),
    ],
)
def test_a_cache_miss_is_explained(tmp_path, cause, change):
    script = Script()
    (result,) = script.chat("hi", "long " * 99, billed=usage(5000))
    script.chat(billed=usage(100, 5000))
    change(script, result)
    script.chat(billed=usage(4200, 1000))

    (miss,) = run_json("cost", script.write(tmp_path))["misses"]
    assert (miss["cause"], miss["tokens"]) == (cause, 4100)
