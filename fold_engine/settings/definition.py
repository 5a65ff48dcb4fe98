"""Every setting, defined once: the file, `config` and the dashboard are all built from this."""

from attrs import Factory, frozen

from projections.ledger import Caps as LedgerCaps
from projections.timeline import Caps as TimelineCaps


@frozen
class Settings:
    timeline: TimelineCaps = Factory(TimelineCaps)
    ledger: LedgerCaps = Factory(LedgerCaps)
