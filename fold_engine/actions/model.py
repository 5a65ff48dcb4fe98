"""Calling an OpenAI-compatible endpoint, for work on a session that no host has open."""

import os
from collections.abc import Iterable, Sequence
from typing import Any

from fold_engine.errors import FoldEngineError, Refused, missing_extra
from fold_engine.policies.handoff import Reply, Turn
from fold_engine.settings.definition import Llm
from fold_engine.text import encodable
from fold_engine.wording import note
from fold_projections.core.bodies import Body
from fold_projections.core.events import Usage

_TIMEOUT_SECONDS = 900  # A local model may need minutes for a long context.


class Endpoint:
    def __init__(self, settings: Llm, session_model: str | None) -> None:
        try:
            import openai
        except ImportError:
            raise missing_extra("llm") from None
        key = os.environ.get(settings.api_key_env)
        if not key and settings.base_url == Llm().base_url:
            raise FoldEngineError(note("no-api-key", variable=settings.api_key_env))
        self.model = settings.model or session_model or ""
        self._errors = openai.OpenAIError
        self._client = openai.OpenAI(
            base_url=settings.base_url,
            api_key=key or "none",
            timeout=_TIMEOUT_SECONDS,
            max_retries=1,
        )

    def ask(self, turns: Sequence[Turn], max_tokens: int) -> Reply:
        messages: Any = [{"role": role, "content": encodable(text)} for role, text in turns]
        try:
            answer = self._client.chat.completions.create(
                model=self.model, messages=messages, max_tokens=max_tokens
            )
            choice, used = answer.choices[0], answer.usage
            text = choice.message.content or ""
        except (self._errors, ValueError, AttributeError, LookupError, TypeError) as error:
            raise Refused(
                note("endpoint-silent", url=str(self._client.base_url), why=str(error))
            ) from None
        usage = None
        if used:
            cached = getattr(used.prompt_tokens_details, "cached_tokens", None) or 0
            usage = Usage(used.prompt_tokens - cached, cached, 0, used.completion_tokens)
        return Reply(text, choice.finish_reason == "length", usage)


def after_conversation(bodies: Iterable[Body], turns: Sequence[Turn]) -> list[Turn]:
    """`turns`, led by the session as text: any server accepts that, whatever its tool format."""
    history = "\n\n".join(f"[{b.role}]\n{b.readable}" for b in bodies if b.role != "system")
    (role, text), *rest = turns
    return [(role, f"<conversation>\n{history}\n</conversation>\n\n{text}"), *rest]
