"""The `fold-engine` command."""

import gc
import sys

RECURSION_LIMIT = 3000  # JSON is read up to 1,024 deep, and must be printable again.


def main() -> None:
    gc.set_threshold(20_000)  # A fold makes many short-lived values, and no cycles.
    sys.setrecursionlimit(RECURSION_LIMIT)
    from fold_engine.cli.main import cli

    cli(prog_name="fold-engine")


if __name__ == "__main__":
    main()
