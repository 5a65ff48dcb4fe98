"""Exact projections of DeepSeek Harness sessions. These names are the whole public API."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

# Imported on first use, so that a command pays only for what it runs.
_HOMES = {
    "fold_engine.api": "context replay watch",
    "fold_engine.errors": "FoldEngineError",
    "fold_engine.runtime.context": "Context",
    "fold_engine.runtime.replay": "Replay",
    "projections.core.containers": "Recent",
    "projections.core.contract": "Projection",
    "projections.core.events": "Answer Event Header Message ToolCall ToolResult Usage",
    "projections.core.nodes": "Node Surface",
    "projections.fold_index": "FOLD_INDEX",
    "projections.ledger": "LEDGER",
    "projections.surface": "SURFACE",
    "projections.timeline": "TIMELINE",
    "projections.usage": "USAGE",
}

__all__ = [
    "FOLD_INDEX",
    "LEDGER",
    "SURFACE",
    "TIMELINE",
    "USAGE",
    "Answer",
    "Context",
    "Event",
    "FoldEngineError",
    "Header",
    "Message",
    "Node",
    "Projection",
    "Recent",
    "Replay",
    "Surface",
    "ToolCall",
    "ToolResult",
    "Usage",
    "context",
    "replay",
    "watch",
]

if TYPE_CHECKING:
    from fold_engine.api import context, replay, watch
    from fold_engine.errors import FoldEngineError
    from fold_engine.runtime.context import Context
    from fold_engine.runtime.replay import Replay
    from projections.core.containers import Recent
    from projections.core.contract import Projection
    from projections.core.events import Answer, Event, Header, Message, ToolCall, ToolResult, Usage
    from projections.core.nodes import Node, Surface
    from projections.fold_index import FOLD_INDEX
    from projections.ledger import LEDGER
    from projections.surface import SURFACE
    from projections.timeline import TIMELINE
    from projections.usage import USAGE
else:

    def __getattr__(name: str) -> object:
        for module, names in _HOMES.items():
            if name in names.split():
                return getattr(import_module(module), name)
        raise AttributeError(f"module 'fold_engine' has no attribute {name!r}")
