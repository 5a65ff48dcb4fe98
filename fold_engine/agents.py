"""The agents whose logs we read, each with its folder in `formats`."""

DSH = "dsh"
AGENTS = {
    DSH: "dsh",
    "claude": "claude_code",
    "codex": "codex",
}
