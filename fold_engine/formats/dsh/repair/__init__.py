"""Rewriting a log that the host refuses, with the least change, in its own format.

Rows stream through `fields` (each event's own shape), `order` (turns, steps and calls) and `spans`
(replaces) onto a `tape`, which numbers them. The audit then judges the result.
"""

from fold_engine.formats.dsh.repair.forks import Fork, forks_of
from fold_engine.formats.dsh.repair.rewrite import Options, Rewritten, rewrite

__all__ = ["Fork", "Options", "Rewritten", "forks_of", "rewrite"]
