"""`fold-engine serve` as a real process, and a real browser."""

import json
import shutil
import signal
import subprocess
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from urllib.parse import urlsplit

from tests.support.commands import COMMAND, require

TOKEN = "secret"
_OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]
_NO_EMULATED_GPU = ["--disable-gpu", "--disable-software-rasterizer"]
# The shell is lightest, as it draws no toolbar. Its launcher in /usr/bin is slow to close.
_BROWSERS = ("/usr/lib/chromium/chromium-headless-shell", "chromium", "google-chrome")


class Server:
    def __init__(self, *arguments):
        self.process = subprocess.Popen(
            [*COMMAND, *map(str, arguments)], stdout=subprocess.PIPE, text=True
        )
        self.link = self.process.stdout.readline().split()[1]
        self.port = urlsplit(self.link).port
        self.token = self.link.partition("=")[2]

    @classmethod
    def of(cls, path, port=0):
        return cls("serve", path, "--port", port, "--token", TOKEN)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.send_signal(signal.SIGINT)
        self.process.communicate(timeout=30)

    @contextmanager
    def open(self, path, body=None, method=None, **headers):
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=30)) as connection:
            headers = {"authorization": f"Bearer {self.token}"} | headers
            data = body if isinstance(body, bytes | None) else json.dumps(body)
            connection.request(method or ("POST" if body else "GET"), path, data, headers)
            yield connection.getresponse()

    def json(self, path, body=None, status=200, **options):
        with self.open(path, body, **options) as response:
            data = response.read()
            assert response.status == status, data
            return json.loads(data)

    @contextmanager
    def stream(self, path):
        with self.open(path) as response:
            yield (json.loads(line[5:]) for line in response if line.startswith(b"data:"))


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    program = next(filter(None, map(shutil.which, _BROWSERS)), None)
    require(program, "Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=_OFFLINE + _NO_EMULATED_GPU)
