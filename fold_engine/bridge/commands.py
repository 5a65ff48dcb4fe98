"""The slash commands. Each returns its receipt."""

import re
import textwrap
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from attrs import frozen

from fold_engine.actions import progress, session_file, spills
from fold_engine.actions.bridge_status import recent_warnings
from fold_engine.actions.planning import Request, decide, parse_request
from fold_engine.bridge.live import Live
from fold_engine.bridge.tools import fold_line
from fold_engine.errors import FoldEngineError
from fold_engine.formats.dsh.layout import log_in_home
from fold_engine.formats.homes import dsh_home
from fold_engine.policies import compact
from fold_engine.reports.savings import saving_in_words
from fold_engine.settings.file import save_settings
from fold_engine.settings.options import BadSetting, listing, option_named, options, spelled
from fold_engine.text import plural
from fold_engine.wording import note
from fold_projections import fold_index
from fold_projections.core.nodes import composition

# DSH registers only ASCII names, so /截断 always arrives as a chat message.
_CHAT_COMMAND = re.compile(r"\s*[/／!](?:truncate|cut|截断)(?:\s+([^\n]*))?\s*", re.IGNORECASE)
_LINE_CHARS = 90
_PRUNE_OPTIONS = re.compile(r"(?:\s*(?:--apply|--all|--older-than[ =](\d+(?:\.\d+)?)))*\s*")


@frozen
class Command:
    name: str
    switch: str  # Its setting under `commands`.
    description: str
    hint: str | None
    run: Callable[[Live, str], str]


def run_command(live: Live, name: str, typed: str) -> str:
    command = next(command for command in COMMANDS if command.name == name)
    if not getattr(live.settings.commands, command.switch):
        raise FoldEngineError(f"/{name} is switched off. Its setting is commands.{command.switch}.")
    return command.run(live, typed.strip())


def as_one_line(receipt: str) -> str:
    """DSH's page shows no more. So every receipt starts with what matters most."""
    if len(receipt) <= _LINE_CHARS and "\n" not in receipt:
        return receipt
    more = " More in the Context tab."
    first = re.split(r"(?<=\.)\s|\n", receipt)[0]
    return textwrap.shorten(first, _LINE_CHARS - len(more), placeholder="…") + more


def chat_command(live: Live, prompt: str) -> str | None:
    """A phone sees only the model's answers, so the receipt goes through the model."""
    if live.mirror.header.subagent or not (found := _CHAT_COMMAND.fullmatch(prompt)):
        return None
    try:
        receipt = run_command(live, "truncate", found[1] or "")
    except FoldEngineError as error:
        receipt = str(error)
    return f"[fold-engine handled that command. Tell the user this, and do nothing else: {receipt}]"


def _queue(live: Live, request: Request) -> str:
    """Between turns the host cannot take a replaced result, so that waits for the next step."""
    count = len(decide(request, live.situation))
    if not count:
        return f"There is nothing to {request.action}."
    session_file.enqueue(live.id, request, live.settings)
    what = "the earlier conversation" if request.action == "truncate" else plural(count, "result")
    deadline = f"It waits {live.settings.live.queue_minutes} minutes."
    return f"Queued: the next step will {request.action} {what}. {deadline}"


def _fold(live: Live, typed: str) -> str:
    return _queue(live, parse_request("fold", typed or "all"))


def _unfold(live: Live, typed: str) -> str:
    return _queue(live, parse_request("unfold", typed))


def _config(live: Live, typed: str) -> str:
    if not typed:
        count = sum(o.read(live.settings) != o.default for o in options().values())
        return f"{plural(count, 'setting')} changed from the defaults.\n{listing(live.settings)}"
    key, _, value = re.sub(r"\s*=\s*|\s+", " ", typed, count=1).partition(" ")
    option = option_named(key)
    if not value:
        return f"{key} = {spelled(option.read(live.settings))}"
    if option.file_only:
        raise BadSetting(key, note("setting-file-only"))
    return f"{key} = {spelled(option.read(save_settings({key: option.parse(value)})))}"


def _folds(live: Live, typed: str) -> str:
    view = fold_index.view(fold_index.Totals(), live.situation.surface)
    total = f"{plural(len(view.folds), 'shortened result')}, saving {view.tokens_saved:,} tokens."
    return "\n".join([total, *map(fold_line, view.folds)])


def _truncate(live: Live, typed: str) -> str:
    match typed.lower().split():
        case ["now"] if live.situation.activity.turn_has_step:
            return _queue(live, Request("truncate"))
        case ["now"]:
            effect = live.carry_out(partial(decide, Request("truncate")))
            return str(effect or "There is nothing to cut.")
        case ["on", *hours] if len(hours) <= 1:
            session_file.switch_idle_cut(live.id, True, *hours)
        case ["off"]:
            session_file.switch_idle_cut(live.id, False)
        case [] | ["status"]:
            pass
        case _:
            raise FoldEngineError("Write /truncate on [HOURS], off, now or status.")
    return str(session_file.cut_status(live.id, live.situation.activity))


def _handoff(live: Live, typed: str) -> str:
    if not (span := compact.span_to_replace(live.situation)):
        return "There is nothing to hand off: the whole context lies in the kept tail."
    session_file.enqueue(live.id, Request("compact"), live.settings)
    when = "once this turn ends" if live.situation.activity.turn_open else "now"
    return (
        f"A handoff for {plural(len(span), 'message')} starts {when}. /context shows how it went."
    )


def _context(live: Live, typed: str) -> str:
    situation = live.situation
    surface, window = situation.surface, situation.surface.route.window
    fill = f", {surface.gauge / window:.0%} of {window:,}" if window else ""
    parts = [
        f"{name}: {n:,}" for name, n in composition(surface.tokens, surface.route).items() if n
    ]
    warnings = [f"Warning: {text}" for text in recent_warnings(dsh_home())]
    count = f", and {plural(len(warnings), 'warning')}" if warnings else ""
    lines = [f"{surface.gauge:,} tokens{fill}{count}. Estimated parts:", *parts, *warnings]
    with suppress(FoldEngineError):  # A session with no turn yet has no log.
        lines.append(saving_in_words(log_in_home(dsh_home(), live.id), live.settings))
    if live.settings.compact.auto:
        lines.append(str(compact.due_note(situation)))
    if last := progress.load(live.id):
        lines.append(f"Last handoff: {last.phase}")
    return "\n".join(lines)


def _spill_prune(live: Live, typed: str) -> str:
    if not (found := _PRUNE_OPTIONS.fullmatch(typed[:200])):
        raise FoldEngineError("Write /spill-prune [--apply] [--older-than DAYS] [--all].")
    days, now = float(found[1]) if found[1] else None, live.situation.now
    stale = spills.stale_folders(
        live.settings, dsh_home(), now, older_than_days=days, everything="--all" in typed
    )
    if "--apply" in typed:
        spills.remove(stale)
    *folders, total = spills.receipt(stale, "--apply" in typed).split("\n")
    return "\n".join([total, *folders])


_TRUNCATE = (
    "truncate",
    "Drop the earlier conversation, now or after idle hours",
    "on [HOURS] | off | now | status",
    _truncate,
)
COMMANDS = (
    Command("fold", "fold", "Fold long tool results", "[SEQ]", _fold),
    Command("folds", "fold", "List the folded results", None, _folds),
    Command("unfold", "fold", "Put a folded result back", "SEQ | all", _unfold),
    Command("truncate", *_TRUNCATE),
    Command("cut", *_TRUNCATE),
    Command("handoff", "handoff", "Replace the oldest history with a handoff", None, _handoff),
    Command("context", "status", "Show what fills the context", None, _context),
    Command(
        "fold-config",
        "status",
        "Show fold-engine's settings, or change one",
        "[KEY [VALUE]]",
        _config,
    ),
    Command(
        "spill-prune",
        "spill",
        "Delete spill files of deleted sessions",
        "[--apply] [--older-than DAYS] [--all]",
        _spill_prune,
    ),
)
