"""What has been spent today and this month, against the user's limits."""

from collections.abc import Sequence
from datetime import tzinfo

from attrs import frozen

from fold_engine.catalog.copies import Counted
from fold_engine.prices import PriceTable
from fold_engine.reports.cost.bill import total_of
from fold_engine.reports.cost.periods import current
from fold_engine.settings import Settings


@frozen
class Allowance:
    unit: str
    usd: float
    limit_usd: float
    passed: bool
    unpriced_calls: int
    assumed_for: tuple[str, ...]


def allowances(
    logs: Sequence[Counted], prices: PriceTable, settings: Settings, zone: tzinfo | None, now: int
) -> list[Allowance]:
    found = []
    for unit, limit in (("day", settings.budget.daily), ("month", settings.budget.monthly)):
        if limit:
            spent = total_of(logs, prices, current(unit, zone, now))
            usd, limit_usd = spent.usd or 0, limit / settings.money.unit[1]
            found.append(
                Allowance(
                    unit, usd, limit_usd, usd > limit_usd, spent.unpriced_calls, spent.assumed_for
                )
            )
    return found
