"""Headless Chromium, driven through the DevTools protocol on a pair of pipes."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any


class Browser:
    def __init__(self, profile: Path, width: int = 1440, height: int = 900) -> None:
        # Chromium reads descriptor 3 and writes descriptor 4.
        launch = 'exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1'
        flags = [
            "--headless",
            "--no-sandbox",  # CI runs as root.
            "--disable-gpu",
            "--disable-background-networking",
            "--disable-component-update",
            "--host-resolver-rules=MAP * ~NOTFOUND",
            "--remote-debugging-pipe",
            f"--user-data-dir={profile}",
        ]
        self._process = subprocess.Popen(
            ["sh", "-c", launch, "sh", *flags], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self._unread = b""
        self._calls = 0
        self._session: dict[str, str] = {}
        self._events: list[dict[str, Any]] = []
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **metrics)

    def close(self) -> None:
        self._process.communicate()  # It ends when its pipe does.

    def call(self, method: str, **params: Any) -> Any:
        assert self._process.stdin
        self._calls += 1
        request = {"id": self._calls, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        self._process.stdin.flush()
        while (reply := self._receive()).get("id") != self._calls:
            pass
        if "error" in reply:
            raise RuntimeError(f"{method}: {reply['error']}")
        return reply["result"]

    def open(self, page: Path) -> None:
        self._events.clear()
        self.call("Page.navigate", url=page.resolve().as_uri())
        while not self.events("Page.loadEventFired"):
            self._receive()

    def events(self, method: str) -> list[Any]:
        """Those since the page was opened."""
        return [event["params"] for event in self._events if event["method"] == method]

    def evaluate(self, expression: str) -> Any:
        reply = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        if "exceptionDetails" in reply:
            raise RuntimeError(f"{expression}: {reply['result'].get('description')}")
        return reply["result"].get("value")

    def each(self, selector: str, expression: str = "e.textContent") -> list[Any]:
        """`expression` of each element `e` that matches."""
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return list(self.evaluate(f"{found}.map((e) => {expression})"))

    def box(self, selector: str) -> dict[str, float]:
        return dict(self.each(selector, "e.getBoundingClientRect().toJSON()")[0])

    def mouse(self, kind: str, selector: str, right: float = 0, **params: Any) -> None:
        box = self.box(selector)
        x, y = box["x"] + box["width"] / 2 + right, box["y"] + box["height"] / 2
        self.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, **params)

    def click(self, selector: str) -> None:
        for kind in ("mousePressed", "mouseReleased"):
            self.mouse(kind, selector, button="left", clickCount=1)

    def _receive(self) -> Any:
        assert self._process.stdout
        while b"\0" not in self._unread:
            block = os.read(self._process.stdout.fileno(), 1 << 20)
            if not block:
                raise RuntimeError("Chromium is not installed, or has stopped")
            self._unread += block
        text, self._unread = self._unread.split(b"\0", 1)
        message = json.loads(text)
        if "method" in message:
            self._events.append(message)
        return message
