"""What a repair changes, and what it loses."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from fold_engine.actions.repair import Outcome
from fold_engine.cli.terminal import heading, show
from fold_engine.formats.findings import SetAside
from fold_engine.text import one_line, plural

_LOSSES_SHOWN = 12


def show_repairs(outcomes: Sequence[Outcome], *, undo: bool) -> None:
    for outcome in outcomes:
        if outcome.steps or outcome.error:
            lines = (Text.assemble("  ", line) for line in _lines(outcome))
            show(heading(outcome.path, _verdict(outcome, undo)), *lines, wrap=False)
    done = sum(outcome.repaired or outcome.undone for outcome in outcomes)
    planned = sum(bool(outcome.steps) for outcome in outcomes) - done
    counts = {
        "put back" if undo else "repaired": done,
        "to put back" if undo else "to repair": planned,
        "refused": sum(bool(outcome.error) for outcome in outcomes),
        "fine as they are": sum(not (outcome.steps or outcome.error) for outcome in outcomes),
    }
    summary = ", ".join(f"{count} {what}" for what, count in counts.items() if count)
    show(heading(plural(len(outcomes), "session"), summary))
    if planned:
        show(
            "This was a preview. Add --apply to do it."
            + " The originals are saved first." * (not undo)
        )
    elif any(outcome.repaired and outcome.backup for outcome in outcomes):
        show("`fold-engine repair --undo --apply` puts the originals back.")


def _verdict(outcome: Outcome, undo: bool) -> str:
    if outcome.error:
        return "not put back" if undo else "not repaired"
    if undo:
        return "put back" if outcome.undone else "can be put back"
    return "repaired" if outcome.repaired else "can be repaired"


def _lines(outcome: Outcome) -> Iterator[Text]:
    yield from (Text(one_line(str(step))) for step in outcome.steps)
    yield from (Text(_loss(item), "yellow") for item in outcome.set_aside[:_LOSSES_SHOWN])
    if (more := len(outcome.set_aside) - _LOSSES_SHOWN) > 0:
        yield Text(f"And {more} more, which --json lists.", "yellow")
    if outcome.error:
        yield Text(one_line(str(outcome.error)), "red")
    if outcome.repaired:
        where = (
            f"The original is {outcome.backup}"
            if outcome.backup
            else f"The copy is {outcome.result}"
        )
        yield Text(one_line(where), "dim")


def _loss(item: SetAside) -> str:
    first, last = item.first_seq, item.last_seq
    seqs = f"seq {first}" if first == last else f"seqs {first} to {last}"
    place = f", {seqs}" if first is not None else f", row {item.row}" if item.row else ""
    return one_line(f"Left out{place}: {item.reason.statement}.")
