"""cost and statusline."""

import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import click

from fold_engine.actions.cache_upkeep import forget_deleted
from fold_engine.catalog.copies import Counted, each_once
from fold_engine.catalog.family import with_subagents
from fold_engine.catalog.shelf import outcomes
from fold_engine.cli.options import agent_option, json_option, prices_option, workers_options
from fold_engine.cli.output import over_logs, print_json, readable, say, warn
from fold_engine.clock import now_ms
from fold_engine.errors import FoldEngineError
from fold_engine.formats import open_log
from fold_engine.formats.discovery import (
    find_log,
    find_logs,
    is_folder,
    is_path,
    latest,
    read_header,
    write_times,
)
from fold_engine.formats.homes import Agents
from fold_engine.places import typed_path
from fold_engine.prices import PriceTable, load_prices
from fold_engine.reports.cost.bill import BY_TOOL, GROUPINGS, cost_of, grouping
from fold_engine.reports.cost.budget import allowances
from fold_engine.reports.cost.periods import current, period_of
from fold_engine.runtime.codec import to_json
from fold_engine.runtime.many import Workers
from fold_engine.settings import load_settings
from fold_engine.wording import note
from fold_projections.core.jsontext import loads_or_none


@click.command()
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@click.option(
    "--by",
    default="session",
    show_default=True,
    metavar="KEY[,KEY]",
    help=f"One or two of {', '.join(GROUPINGS)}; or tool alone.",
)
@click.option(
    "--since", metavar="WHEN", help="Such as 2026-09-01, 2026-09-01T08:00, today, yesterday or 7d."
)
@click.option("--until", metavar="WHEN", help="As --since. A date includes that whole day.")
@click.option("--timezone", "--tz", "zone", metavar="NAME", help="Such as UTC.  [default: local]")
@click.option(
    "--check-budget", is_flag=True, help="Exit with 1 if a budget in the settings is passed."
)
@prices_option
@agent_option
@workers_options
@json_option
def cost(
    paths: tuple[str, ...],
    by: str,
    since: str | None,
    until: str | None,
    zone: str | None,
    check_budget: bool,
    prices: Path | None,
    agents: Agents,
    workers: Workers,
    as_json: bool,
) -> None:
    """Price sessions, and explain the dearest cache misses."""
    settings, table, now = load_settings(), load_prices(prices), now_ms()
    keys, period = grouping(by), period_of(since, until, zone, now)
    has_budget = settings.budget.daily or settings.budget.monthly
    if check_budget and not has_budget:
        raise FoldEngineError("No budget is set. Run `fold-engine config set budget.daily 5`.")
    errors: list[dict[str, str]] = []
    logs = counted_logs(paths, agents, table, workers, errors)
    result = cost_of(logs, ("agent",) if keys == BY_TOOL else keys, table, period)
    spending = logs
    if has_budget and not all(map(is_folder, paths)):  # A budget is not for one session alone.
        first_day = current("month", period.zone, now).since
        month = [log for log, written in write_times(agents).items() if written >= first_day]
        named = {Path(log.entry.path) for log in logs}
        others = outcomes([log for log in month if log.absolute() not in named], table, workers)
        spending, _ = each_once(
            [*(log.entry for log in logs), *(read.value for read in others if read.value)]
        )
    budget, tools = allowances(spending, table, settings, period.zone, now), None
    if keys == BY_TOOL:
        from fold_engine.reports.cost.tools import by_tool

        tools = by_tool(logs, table, period, partial(over_logs, workers, errors=errors))
    if as_json:
        currency = dict(zip(("name", "per_usd"), settings.money.unit, strict=True))
        about = {
            "by": ",".join(keys),
            "budget": to_json(budget),
            "currency": currency,
            "errors": errors,
        }
        print_json(to_json(result) | (to_json(tools) or {}) | about)
    else:
        from fold_engine.cli.render.cost import show_cost

        show_cost(result, keys, budget, tools, settings.money.unit)
    sys.exit(check_budget and any(allowance.passed for allowance in budget))


@click.command()
@click.argument("session", required=False)
@agent_option
@json_option
def statusline(session: str | None, agents: Agents, as_json: bool) -> None:
    """Print one line: how full, the session's cost, today's, and cache hits.

    SESSION defaults to the one that Claude Code names on standard input, or else to `latest`.
    """
    from fold_engine.reports.status import status_of

    told = None if session or sys.stdin.isatty() else loads_or_none(sys.stdin.buffer.read())
    log, window = None, None
    match told:
        case {"transcript_path": str(path)}:
            log, agents = typed_path(path), agents if len(agents) > 1 else ["claude"]
    match told:
        case {"context_window": {"context_window_size": int(size)}}:
            window = size
    written = write_times(agents)
    if log is None:
        log = (
            latest(written, agents)
            if not session or session == "latest"
            else find_log(session, agents)
        )
        with open_log(log):
            pass  # Only Claude Code may name what is not a log yet.
    if (header := read_header(log)) and header.agent not in agents:
        written = write_times([header.agent])
    settings, status = load_settings(), status_of(log, written, load_prices(), now_ms(), window)
    if as_json:
        print_json(to_json(status))
    else:
        say(status.line(settings.money.unit))


def counted_logs(
    names: Sequence[str],
    agents: Agents,
    prices: PriceTable,
    workers: Workers,
    errors: list[dict[str, str]],
) -> list[Counted]:
    """A session named by its id, or as `latest`, stands for its subagents too."""
    named = (
        [name]
        if is_path(name)
        else [member for log in find_logs(name, agents=agents) for member in with_subagents(log)]
        for name in names
    )
    logs = find_logs(*(name for group in named for name in group), agents=agents)
    counted, notes = each_once(readable(outcomes(logs, prices, workers), len(logs), errors))
    if all(map(is_folder, names)):
        forget_deleted(logs)
    damages = filter(None, (log.entry.damage for log in counted))
    warn([*notes, *(note("salvaged", damage=damage.statement) for damage in damages)])
    return counted
