"""Generated healthy sessions."""

from hypothesis import strategies as st

from tests.support.script import Script, image, text, usage

# Text that tempts a shortcut: JSON, a log's own syntax, line separators and half an emoji.
_AWKWARD = [',"stream":[', ']},"surfaceOp":"append"}\n', '{"type":"step/end","seq":3,', "\u2028"]
_AWKWARD += ["\ud83d ", "\U0001f680", "汉字", "\x00\x1b[2J", "\\", "x" * 900, "word " * 500]
texts = st.lists(st.sampled_from(_AWKWARD) | st.text(max_size=8), max_size=4).map("".join)
usages = st.builds(usage, st.integers(0, 999), st.integers(0, 999), st.integers(0, 99))


@st.composite
def scripts(draw, versions=range(5), images=True, max_turns=6):
    script = Script(draw(st.sampled_from(versions)))
    results = texts | st.just([text("see"), image()]) if images else texts
    for _ in range(draw(st.integers(1, max_turns))):
        with script.turn(draw(texts)):
            for _ in range(draw(st.integers(1, 3))):
                script.step(
                    draw(texts | st.just([]) | st.just([{"type": "reasoning", "text": "hm"}])),
                    draw(st.lists(results, max_size=3)),
                    billed=draw(usages | st.just(False)),
                    failures=draw(st.lists(usages | st.none(), max_size=1)),
                )
                _meddle(draw, script)
    return script


def _meddle(draw, script):
    results = [node["seq"] for node in script.surface if node["type"] == "tool/result"]
    match draw(st.sampled_from(["nothing", "inject", "rewrite", "compact", "switch", "plugin"])):
        case "inject":
            script.inject(draw(texts))
        case "rewrite" if results:
            script.rewrite(draw(st.sampled_from(results)), draw(texts), draw(st.booleans()))
        case "compact":
            nodes = script.surface[script.version >= 3 :]
            cuts = [i for i, node in enumerate(nodes) if node["type"] != "tool/result"]
            ends = st.lists(
                st.sampled_from([*cuts, len(nodes)]), min_size=2, max_size=2, unique=True
            )
            start, stop = sorted(draw(ends))
            script.compact([node["seq"] for node in nodes[start:stop]], draw(texts))
        case "switch":
            script.model = draw(st.sampled_from(["deepseek-v4-flash", "deepseek-v4-pro"]))
        case "plugin":
            script.emit("plugin:test/note", {"note": draw(texts)}, ignorable=True)
