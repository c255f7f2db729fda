"""Headless Chromium, driven over its debugging pipe."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--hide-scrollbars",
    "--remote-debugging-pipe",
]
PATIENCE = 60


@dataclass
class Visit:
    errors: list
    requests: list
    overflow: int


class Browser:
    def __init__(self, pipe):
        self.pipe, self.unread, self.events, self.count, self.session = pipe, b"", [], 0, {}
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Network", "Runtime", "Log"):
            self.call(f"{domain}.enable")

    def call(self, method, **params):
        self.count += 1
        message = {"id": self.count, "method": method, "params": params, **self.session}
        self.pipe.sendall(json.dumps(message).encode() + b"\0")
        return self.wait(lambda reply: reply.get("id") == self.count)["result"]

    def wait(self, wanted):
        while not (found := [event for event in self.events if wanted(event)]):
            received = self.pipe.recv(2**20)
            assert received, "Chromium has gone"
            *whole, self.unread = (self.unread + received).split(b"\0")
            self.events += map(json.loads, whole)
        return found[0]

    def value(self, expression):
        return self.call("Runtime.evaluate", expression=expression, returnByValue=True)["result"][
            "value"
        ]

    def visit(self, path, width=390):
        size = {"width": width, "height": 844, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)
        self.events.clear()
        self.call("Page.navigate", url=path.as_uri())
        self.wait(lambda event: event.get("method") == "Page.loadEventFired")
        self.value("document.querySelectorAll('details').forEach(d => d.open = true) || 0")
        broken = self.value("[...document.images].filter(i => !i.naturalWidth).map(i => i.alt)")
        overflow = self.value(f"document.documentElement.scrollWidth - {width}")
        entries = [told["entry"] for told in self.told("Log.entryAdded")]
        errors = [entry["text"] for entry in entries if entry["level"] == "error"]
        urls = [told["request"]["url"] for told in self.told("Network.requestWillBeSent")]
        return Visit(
            errors + self.told("Runtime.exceptionThrown") + broken,
            [url for url in urls if url != path.as_uri() and not url.startswith("data:")],
            overflow,
        )

    def told(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]


@contextmanager
def started():
    ours, theirs = socket.socketpair()
    ours.settimeout(PATIENCE)
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    with ours, theirs, tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        flags = [*FLAGS, f"--user-data-dir={profile}", *["--no-sandbox"] * as_root]
        # Chromium reads commands from descriptor 3, and answers on 4.
        command = ["sh", "-c", 'exec "$@" 3<&0 4>&0 </dev/null', "sh", CHROMIUM, *flags]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command, stdin=theirs, **quiet) as process:
            theirs.close()
            try:
                yield Browser(ours)
            finally:
                process.terminate()
