"""Several policies over one log in one pass, and the cost model checked against its real bill."""

from collections.abc import Sequence
from pathlib import Path

from attrs import evolve, frozen

from fold_engine.formats import format_named, open_log
from fold_engine.formats.contract import HostRules
from fold_engine.formats.homes import home_of
from fold_engine.policies.situation import Situation
from fold_engine.prices import PriceTable
from fold_engine.runtime.replay import placing_faults
from fold_engine.runtime.runner import Runner
from fold_engine.settings import Settings
from fold_engine.simulator.contenders import Policy
from fold_engine.simulator.meter import Meter
from fold_engine.simulator.run import Run, World
from fold_engine.spill_files import SpillFolder
from fold_projections.activity import ACTIVITY
from fold_projections.core.events import Answer, Event, StepStart
from fold_projections.core.nodes import Route


@frozen
class Scenario:
    prices: PriceTable
    settings: Settings
    policies: Sequence[Policy]
    window: int | None = None
    model: str | None = None


@frozen
class Simulated:
    """`modelled` and `recorded` both bill the requests that the log itself made."""

    meters: list[Meter]
    modelled: Meter
    recorded: Meter
    notes: set[str]


def simulate_log(scenario: Scenario, path: Path) -> Simulated:
    with open_log(path) as log, placing_faults(path):
        spill = SpillFolder.of(scenario.settings, home_of(path), log.header.id)
        host = format_named(log.header.agent).RULES
        world = World(
            host,
            scenario.prices,
            spill.file,
            scenario.window,
            scenario.model,
            log.inherited_events(),
        )
        runs = [Run(log.header, policy, world) for policy in scenario.policies]
        history = Runner(log.header, [ACTIVITY])
        modelled = Meter()
        recorded = Meter()
        scan = log.scan(lambda kind, name: kind is StepStart or history.wants(kind, name))
        for events in scan.blocks():
            for event in events:
                if isinstance(event, Answer) and event.usage and event.seq >= world.first_own:
                    situation = _as_logged(history, scenario, host, event)
                    modelled.request(situation, event.tokens)
                    recorded.add(event.usage, situation.rates)
                history.feed((event,))
            for run in runs:
                run.feed(events)
    route = evolve(history.surface.route, window=scenario.window or history.surface.route.window)
    return Simulated([run.meter for run in runs], modelled, recorded, _notes(host, route))


def _as_logged(history: Runner, scenario: Scenario, host: HostRules, event: Event) -> Situation:
    rates = scenario.prices.rates(scenario.model or history.surface.route.model, event.time)
    return Situation(
        history.surface, history.state(ACTIVITY), scenario.settings, event.time, host, None, rates
    )


def _notes(host: HostRules, route: Route) -> set[str]:
    if route.window is None:
        return {
            "A session's window is unknown, so the host never compacts it here. --window sets one."
        }
    if host.threshold(route) is None:
        return {
            f"At a window of {route.window:,} the host's threshold is not positive, so it "
            "would never compact. This assumes that it does, at 0.8 of the window."
        }
    return set()
