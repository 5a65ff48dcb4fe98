"""What a message says, in one shape for every log format."""

from typing import Literal

from attrs import field, frozen

from fold_projections.core.jsontext import Json
from fold_projections.core.values import record

PREVIEW_CHARS = 100


@record
class Part:
    """`name` is a call's tool, or what any `other` part is, such as "image a.png"."""

    kind: Literal["text", "reasoning", "call", "other"]
    text: str = ""  # For a call, its arguments.
    name: str = ""

    @property
    def readable(self) -> str:
        match self.kind:
            case "text":
                return self.text
            case "reasoning":
                return f"[reasoning] {self.text}"
            case "call":
                return f"[call {self.name}] {self.text}"
        return f"[{self.name}]"


@record
class Body:
    """`logged` is the message as its own format spells it."""

    role: str
    parts: tuple[Part, ...]
    logged: Json = field(factory=dict, eq=False, repr=False)

    @property
    def text(self) -> str:
        """The plain text: no reasoning, calls or attachments."""
        return "\n".join([part.text for part in self.parts if part.kind == "text"])

    @property
    def reasoning(self) -> str:
        return "\n".join([part.text for part in self.parts if part.kind == "reasoning"])

    @property
    def readable(self) -> str:
        """All of it, as a person would read it."""
        return "\n".join([part.readable for part in self.parts])


@frozen
class Preamble:
    """What a request holds beside its messages."""

    system: str | None = None
    tools: list[Json] = field(factory=list)
