"""The options that several commands share."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar

import click

T = TypeVar("T")

apply_option = click.option("--apply", is_flag=True, help="Do it. Without this, only preview.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
only_option = click.option(
    "--only",
    metavar="NAME,...",
    default="",
    callback=lambda _, __, typed: typed.replace(",", " ").split(),
    help="Fold just these projections.",
)
projection_option = click.option(
    "--projection",
    "extra",
    multiple=True,
    metavar="MODULE:NAME",
    help="Also fold this projection: yours, or one by name. Repeatable.",
)
prices_option = click.option(
    "--prices",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A price table to lay over the shipped one and your own.",
)


def workers_options(command: Callable[..., T]) -> Callable[..., T]:
    """Adds `--jobs` and `--cluster`, and hands the command its `workers`."""

    @click.option("--jobs", type=click.IntRange(1), help="Processes to use.  [default: all cores]")
    @click.option("--cluster", metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
    @wraps(command)
    def wrapper(*args: Any, jobs: int | None, cluster: str | None, **kwargs: Any) -> T:
        from fold_engine.runtime.many import Workers

        return command(*args, workers=Workers(jobs, cluster), **kwargs)

    return wrapper
