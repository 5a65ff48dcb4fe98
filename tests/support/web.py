"""The official runtime's web profile, in a home of its own, talking only to the scripted model."""

import json
import os
import re
import socket
import socketserver
import subprocess
import sys
import threading
from contextlib import closing, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit
from uuid import uuid4

import psutil

from tests.support.commands import require
from tests.support.host import DISABLED, NO_COMPACTION
from tests.support.model import ScriptedModel

_DISABLED_TOO = """desktop-product-telemetry product-analytics office-to-pdf account-controller
workspace-controller"""


@contextmanager
def web_host(root, home):
    require(find_spec("deepseek_harness"), "deepseek-harness-sdk")
    rows = [{"id": row, "disabled": True} for row in f"{DISABLED} {_DISABLED_TOO}".split()]
    mend = {"id": "workspaces", "name": str(Path(__file__).with_name("workspaces.mjs"))}
    (root / "patch.yml").write_text(json.dumps([*rows, NO_COMPACTION, {"insert": [mend]}]))
    command = [Path(sys.executable).with_name("dsh"), "--profile", "web", "--patch", "patch.yml"]
    with closing(ScriptedModel()) as model:
        environment = {"PATH": os.environ["PATH"], "HOME": str(root), "DSH_HOME": str(home)}
        environment |= {"DEEPSEEK_BASE_URL": model.url, "DEEPSEEK_API_KEY": "mock"}
        environment |= {"DSH_TELEMETRY_DISABLED": "1", "DSH_PERMISSION_MODE": "danger-full-access"}
        with subprocess.Popen(
            [*command, "--no-open", "--port", "0"], cwd=root, env=environment,
            stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
        ) as process:  # fmt: skip
            try:
                said = (re.search(r"dsh web: (http\S+)", line) for line in process.stdout)
                link = next(filter(None, said))[1]
                threading.Thread(target=process.stdout.read, daemon=True).start()
                yield SimpleNamespace(link=link, model=model, process=psutil.Process(process.pid))
            finally:
                process.terminate()


def processes(host, module):
    found = []
    for process in host.process.children(recursive=True):
        with suppress(psutil.Error):
            found += [process] * (module in process.cmdline())
    return found


def open_conversation(page, host, folder):
    page.goto(host.link, wait_until="commit")
    page.get_by_text("New Session").first.wait_for()
    folder.mkdir(exist_ok=True)
    call = {"type": "client-request", "rpcId": uuid4().hex, "method": "workspace/create"}
    call["payload"] = {"args": {"request": {"path": str(folder)}}}
    page.evaluate(
        """call => fetch('api/workspace/create', { method: 'POST', body: JSON.stringify(call),
            headers: { 'content-type': 'application/json' } })""",
        call,
    )
    page.reload(wait_until="commit")
    welcome = page.get_by_role("button", name="Continue")
    page.add_locator_handler(welcome, lambda: welcome.click())


def prompt(page, host, words, *replies):
    """Returns the last request of the turn, as JSON."""
    host.model.script, known = list(replies), len(host.model.requests)
    type_in(page, words)
    for _ in range(600):
        if len(host.model.requests) > known + len(replies):
            return json.dumps(host.model.requests[-1]["messages"])
        page.wait_for_timeout(50)
    raise AssertionError("the turn did not end")


def reopen_conversation(page, host, title):
    page.goto(host.link, wait_until="commit")
    page.get_by_text(title).first.click()


def type_in(page, words):
    page.locator("[contenteditable=true]").click()
    page.keyboard.type(words)
    page.keyboard.press("Enter")


@contextmanager
def tunnel(host):
    """From here on the host is reached at another port, as through `ssh -L`."""
    direct = urlsplit(host.link)

    def pour(source, sink):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    class Forwarder(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(OSError), socket.create_connection(("127.0.0.1", direct.port)) as far:
                threading.Thread(target=pour, args=(far, self.request), daemon=True).start()
                pour(self.request, far)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Forwarder) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        host.link = direct._replace(netloc=f"127.0.0.1:{server.server_address[1]}").geturl()
        try:
            yield
        finally:
            server.shutdown()


def ours(page):
    return page.frame_locator("iframe[title=fold-engine]").last


def show(page, view):
    page.get_by_role("tab", name=view, exact=True).click()


def go(frame, place):
    frame.get_by_role("link", name=place, exact=True).first.click()
