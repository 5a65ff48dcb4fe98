"""One line's worth about a served session."""

from fold_engine.dashboard.followed import Followed
from fold_engine.dashboard.hub import Hub
from fold_engine.prices import PriceTable
from fold_engine.reports.cost.bill import total_of
from fold_engine.reports.cost.periods import Period
from fold_engine.runtime.codec import to_json
from fold_projections.core.jsontext import Json


def summary_of(hub: Hub, session: Followed, prices: PriceTable) -> Json:
    """`cost` includes its subagents'. `key` names this very log in a route."""
    family = hub.counted(hub.roster.family(session)) if session.entry else None
    return {
        **to_json(session.listed),
        "key": hub.roster.key_of(session),
        "cost": to_json(total_of(family, prices, Period())) if family else None,
        "loading": session.is_loading,
    }


def audit_summary(session: Followed) -> Json | None:
    if (report := session.verdict) is None:
        return None
    return {
        "opens_now": report.opens_now,
        "resumable": report.resumable,
        "findings": len(report.findings),
        "stale": session.is_audit_stale,
    }
