"""A bill."""

from collections.abc import Iterator, Sequence

from fold_engine.cli.render.sessions import short_id
from fold_engine.cli.terminal import heading, percent, show, table
from fold_engine.prices.file import prices_path
from fold_engine.reports.cost import Cost, CostRow, Grouping
from fold_engine.text import dollars, local_time, one_line, plural, short_count


def show_cost(cost: Cost, by: Grouping) -> None:
    columns = f"{by},>cost,>calls,>cache hits,>prompt,>output" + (",*" if by == "session" else "")
    show(
        heading(
            f"Cost: {dollars(cost.total.usd)}",
            "a lower bound: title and search calls leave no usage",
        ),
        table(columns, (line for row in (*cost.rows, cost.total) for line in _lines(row, by))),
    )
    if cost.total.unpriced_calls:
        show(
            f"\n+ leaves out {plural(cost.total.unpriced_calls, 'call')} with no usage or no price."
        )
    if cost.unpriced_models:
        show(
            f"No price for {one_line(', '.join(cost.unpriced_models))}: add one to {prices_path()}"
        )
    if cost.misses:
        rows = (
            (
                short_id(m.session),
                f"#{m.seq}",
                local_time(m.time),
                m.tokens,
                dollars(m.usd),
                m.cause,
            )
            for m in cost.misses
        )
        show(heading("Dearest cache misses"), table("session,>seq,when,>tokens,>extra,cause", rows))


def _lines(row: CostRow, by: Grouping, indent: str = "") -> Iterator[Sequence[object]]:
    prompt = row.input + row.cache_read + row.cache_write
    price = dollars(row.usd) + ("+" if row.unpriced_calls and row.usd is not None else "")
    figures = (
        price,
        row.calls,
        percent(row.cache_hit_rate),
        short_count(prompt),
        short_count(row.output),
    )
    if by == "session":
        yield indent + short_id(row.key), *figures, row.title
    else:
        yield row.key, *figures
    for child in row.subagents:
        yield from _lines(child, by, "└ ")
