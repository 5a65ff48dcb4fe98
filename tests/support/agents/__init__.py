"""Claude Code's and Codex's logs: builders, reference readers, and what their tests share."""
