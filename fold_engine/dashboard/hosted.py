"""The plugin's server. It reads its token, prints its port, and ends with its input."""

import os
import sys
import threading
from urllib.parse import urlsplit

from fold_engine.dashboard.hub import Hub
from fold_engine.dashboard.server import serve
from fold_engine.formats.discovery import find_roots
from fold_engine.formats.homes import ONLY_DSH
from fold_engine.runtime.registry import installed


def main() -> None:
    token = sys.stdin.readline().strip()
    threading.Thread(target=_exit_with_input, daemon=True).start()
    hub = Hub(find_roots(None, ONLY_DSH), installed())
    serve(hub, "127.0.0.1", 0, token, (), lambda link: print(urlsplit(link).port, flush=True))


def _exit_with_input() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)  # Every write is whole or nothing, and the cache is disposable.


if __name__ == "__main__":
    main()
