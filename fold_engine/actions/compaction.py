"""A handoff compaction of a closed log."""

from collections.abc import Sequence

from fold_engine.actions.model import Endpoint, after_conversation
from fold_engine.actions.progress import Report
from fold_engine.actions.session import Effect, Session, handoff_cut
from fold_engine.actions.template import read_template
from fold_engine.policies.handoff import Reply, Turn, write_handoff
from fold_engine.policies.intents import Cut
from fold_engine.runtime.context import context_of
from projections.core.nodes import Node


def foreseen(session: Session, span: tuple[Node, ...]) -> Effect:
    """The effect before any handoff is written, and so without the handoff's own size."""
    return session.effect(session.plan([Cut(span, "handoff", "")] if span else []))


def ask_for_handoff(session: Session, span: tuple[Node, ...], report: Report) -> Cut:
    settings = session.situation.settings
    surface = session.situation.surface
    endpoint = Endpoint(settings.llm, surface.route.model)
    context = context_of(surface, session.bodies, session.validator.next_seq - 1)
    messages = [message for message in context.messages if message["role"] != "system"]

    def ask(turns: Sequence[Turn], phase: str) -> Reply:
        report(phase)
        return endpoint.ask(after_conversation(messages, turns), settings.compact.max_tokens)

    reply = write_handoff(read_template(settings), ask)
    return handoff_cut(span, reply, "fold-engine", endpoint.model)
