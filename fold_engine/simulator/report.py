"""Simulated sessions, summed up for each policy."""

from collections.abc import Iterable, Sequence

from attrs import frozen

from fold_engine.simulator.contenders import Policy
from fold_engine.simulator.meter import Meter
from fold_engine.simulator.scenario import Simulated
from fold_projections.core.events import Usage

CAVEAT = "Simulated. The model's answers are held fixed, and their quality is not measured."
_NOTABLE_GAP = 0.25


@frozen
class Outcome:
    """`relative` is against the first policy.

    `read_back_share` of the folded originals could be sent once more before the saving is gone.
    `series` follows the longest session: request number, context tokens and dollars so far.
    """

    name: str
    about: str
    usd: float | None
    relative: float | None
    prompt_tokens: int
    cache_hit_rate: float | None
    peak_tokens: int
    compactions: int
    prunes: int
    folds: int
    read_back_share: float | None
    series: list[tuple[int, int, float | None]]


@frozen
class Calibration:
    """The cost model on the log's own history. An error of 0.1 is 10% above the recorded usage."""

    modelled_usd: float | None
    recorded_usd: float | None
    usd_error: float | None
    prompt_tokens_error: float | None


@frozen
class Simulation:
    sessions: int
    requests: int
    policies: list[Outcome]
    calibration: Calibration
    notes: list[str]


def summarise(policies: Sequence[Policy], logs: Iterable[Simulated]) -> Simulation:
    totals = [Meter() for _ in policies]
    modelled = Meter()
    recorded = Meter()
    notes, sessions, longest = set[str](), 0, 0
    for log in logs:
        sessions, notes = sessions + 1, notes | log.notes
        modelled.absorb(log.modelled)
        recorded.absorb(log.recorded)
        for total, meter in zip(totals, log.meters, strict=True):
            total.absorb(meter)
            if meter.requests > longest:
                total.series = meter.series
        longest = max(longest, log.meters[0].requests)
    if totals[0].usd is None:
        notes.add("A model has no price, so dollars are unknown. --model prices it as another.")
    if policies[0].name == "host":
        notes |= _baseline_notes(totals[0], modelled)
    usd_error = _error(modelled.usd, recorded.usd)
    tokens_error = _error(modelled.used.prompt, recorded.used.prompt)
    calibration = Calibration(modelled.usd, recorded.usd, usd_error, tokens_error)
    outcomes = [_outcome(p, meter, totals[0]) for p, meter in zip(policies, totals, strict=True)]
    return Simulation(sessions, totals[0].requests, outcomes, calibration, [CAVEAT, *sorted(notes)])


def _baseline_notes(host: Meter, logged: Meter) -> set[str]:
    """Compared per request, because `logged` leaves out the requests that have no usage."""
    gap = _error(_ratio(host.usd, host.requests), _ratio(logged.usd, logged.requests))
    if gap is None or abs(gap) < _NOTABLE_GAP:
        return set()
    return {
        f"`host` costs {abs(gap):.0%} {'more' if gap > 0 else 'less'} here than the logged history "
        "does in the same model, as another window, other host settings or a plugin would cause. "
        "So a ratio is not a saving on your real bill."
    }


def _outcome(policy: Policy, meter: Meter, baseline: Meter) -> Outcome:
    used: Usage = meter.used
    saving = None if meter.usd is None or baseline.usd is None else max(0, baseline.usd - meter.usd)
    read_back = _ratio(saving, meter.read_back_usd)
    return Outcome(
        policy.name, policy.about, meter.usd, _ratio(meter.usd, baseline.usd), used.prompt,
        _ratio(used.cache_read, used.prompt), meter.peak, meter.compactions, meter.prunes,
        meter.folds, read_back and min(1, read_back), meter.series,
    )  # fmt: skip


def _error(modelled: float | None, recorded: float | None) -> float | None:
    ratio = _ratio(modelled, recorded)
    return None if ratio is None else ratio - 1


def _ratio(part: float | None, whole: float | None) -> float | None:
    return part / whole if part is not None and whole else None
