"""Debian's Firefox, which Playwright cannot drive, by WebDriver BiDi. Its calls are named as Playwright's are."""

import json
import os
import re
import shutil
import subprocess
import time
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from websockets.sync.client import connect

_KEYS = {"Enter": "\ue007", "Space": " "}
# It is to ask nothing of any network, and to start few processes.
_PREFERENCES = {
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "dom.ipc.processPrelaunch.enabled": False,
    "browser.newtabpage.enabled": False,
}


class Tab:
    def __init__(self, socket):
        self._socket, self._sent, self.faults = socket, 0, []
        self._ask("session.new", capabilities={})
        self._ask("session.subscribe", events=["log.entryAdded"])
        self._context = self._ask("browsingContext.getTree")["contexts"][0]["context"]
        self._ask("browsingContext.setViewport", context=self._context, viewport={"width": 1280, "height": 720})
        self.mouse = SimpleNamespace(
            move=lambda x, y: self._act("pointer", {"type": "pointerMove", "x": round(x), "y": round(y)}),
            down=lambda: self._act("pointer", {"type": "pointerDown", "button": 0}),
            up=lambda: self._act("pointer", {"type": "pointerUp", "button": 0}),
        )
        self.keyboard = SimpleNamespace(press=lambda key: self._type(_KEYS.get(key, key)), type=self._type)

    def goto(self, url):
        self._ask("browsingContext.navigate", context=self._context, url=url, wait="complete")

    def evaluate(self, function, argument=None):
        expression = f"(async () => JSON.stringify(await ({function})({json.dumps(argument)}) ?? null))()"
        target = {"context": self._context}
        answer = self._ask("script.evaluate", expression=expression, target=target, awaitPromise=True)
        assert answer["type"] == "success", answer
        return json.loads(answer["result"]["value"])

    def _type(self, text):
        self._act("key", *({"type": kind, "value": key} for key in text for kind in ("keyDown", "keyUp")))

    def _act(self, kind, *actions):
        source = {"type": kind, "id": kind, "actions": actions}
        self._ask("input.performActions", context=self._context, actions=[source])

    def _ask(self, method, **params):
        self._sent += 1
        self._socket.send(json.dumps({"id": self._sent, "method": method, "params": params}))
        while (answer := json.loads(self._socket.recv(120))).get("id") != self._sent:
            if answer["params"].get("level") == "error":
                self.faults.append(answer["params"]["text"])
        assert answer["type"] == "success", answer
        return answer["result"]


@contextmanager
def firefox_tab(profile):
    """A script error fails."""
    if not (program := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("needs firefox on PATH")
    profile.mkdir()
    (profile / "user.js").write_text("".join(f'user_pref("{k}", {json.dumps(v)});\n' for k, v in _PREFERENCES.items()))
    command = [
        program,
        "--headless",
        "--no-remote",
        "--profile",
        profile,
        "--remote-debugging-port",
        "0",
        "about:blank",
    ]
    log, patience = profile / "log.txt", time.monotonic() + 120
    with log.open("w") as file:
        process = subprocess.Popen(command, stdout=file, stderr=file, env=os.environ | {"HOME": str(profile)})
    try:
        while not (address := re.search(r"ws://127\.0\.0\.1:\d+(?=\s)", log.read_text())):
            assert process.poll() is None, log.read_text()
            assert time.monotonic() < patience, log.read_text()
            time.sleep(0.1)
        with connect(f"{address[0]}/session", proxy=None, max_size=None) as socket:
            yield (tab := Tab(socket))
            assert tab.faults == []
    finally:
        process.terminate()
        process.wait()
