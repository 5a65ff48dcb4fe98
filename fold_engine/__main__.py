"""The `fold-engine` command."""

import gc
import sys
from importlib import machinery, util
from os.path import dirname

RECURSION_LIMIT = 3000  # JSON is read up to 1,024 deep, and must be printable again.


def main() -> None:
    gc.set_threshold(20_000)  # A fold makes many short-lived values, and no cycles.
    sys.setrecursionlimit(RECURSION_LIMIT)
    _import_our_projections()
    from fold_engine.cli.main import cli

    cli(prog_name="fold-engine")


def _import_our_projections() -> None:
    """Take `projections` from beside this package: a user's module may have the same name."""
    spec = machinery.PathFinder.find_spec("projections", [dirname(dirname(__file__))])  # noqa: PTH120
    if spec and spec.loader and spec.name not in sys.modules:
        sys.modules[spec.name] = module = util.module_from_spec(spec)
        spec.loader.exec_module(module)


if __name__ == "__main__":
    main()
