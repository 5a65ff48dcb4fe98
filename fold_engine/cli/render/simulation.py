"""Policies side by side."""

from fold_engine.cli.terminal import console, heading, percent, show, sparkline, table
from fold_engine.simulator.report import Calibration, Simulation
from fold_engine.simulator.tune import Tuning
from fold_engine.text import money, plural, short_count


def show_simulation(simulation: Simulation, tuning: Tuning | None) -> None:
    policies = simulation.policies
    rows = (
        (
            p.name, money(p.usd), p.relative and f"{p.relative:.2f}",
            short_count(p.prompt_tokens), percent(p.cache_hit_rate), short_count(p.peak_tokens),
            p.compactions, p.folds, p.read_back_share and percent(p.read_back_share),
        )
        for p in policies
    )  # fmt: skip
    show(
        heading(
            "Simulated cost",
            f"{plural(simulation.requests, 'request')} in {plural(simulation.sessions, 'session')}",
        ),
        table("policy,>cost,>ratio,>prompt,>hits,>peak,>compactions,>folds,>read back", rows),
    )
    if policies[0].series:
        _show_plots(simulation)
    show(
        "",
        "Read back: the share of folded results that can be fetched before the saving is gone.",
        _calibration(simulation.calibration),
        *simulation.notes,
    )
    if tuning:
        gains = f"{tuning.tuned_gain:.1%} cheaper where tuned, "
        gains += f"{tuning.held_out_gain:.1%} where held out ({tuning.held_out})"
        show(
            heading("Tuning", gains),
            *tuning.commands or ["Keep your settings: nothing did better where held out."],
        )


def _show_plots(simulation: Simulation) -> None:
    width = (min(console().width, 100) - 24) // 2
    contexts = [[tokens for _, tokens, _ in p.series] for p in simulation.policies]
    costs = [[usd or 0 for _, _, usd in p.series] for p in simulation.policies]
    top, dearest = max(map(max, contexts)), max(map(max, costs))
    rows = (
        (policy.name, sparkline(context, width, top), sparkline(cost, width, dearest))
        for policy, context, cost in zip(simulation.policies, contexts, costs, strict=True)
    )
    show(
        heading("Over time", "in the longest session" if simulation.sessions > 1 else ""),
        table(f",context to {short_count(top)},cost so far", rows),
    )


def _calibration(check: Calibration) -> str:
    if check.prompt_tokens_error is None:
        return "The logs hold no usage to check the cost model against."
    cost = "" if check.usd_error is None else f" and {check.usd_error:+.1%} in dollars"
    tokens = f"{check.prompt_tokens_error:+.1%} in prompt tokens"
    return f"Against the logs' recorded usage, this model is off by {tokens}{cost}."
