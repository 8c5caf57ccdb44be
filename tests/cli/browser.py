"""Headless Chromium, driven by the DevTools protocol over a pipe."""

import base64
import json
import os
import select
import shutil
import signal
import subprocess

PROGRAM = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)
TIMEOUT_S = 60
FLAGS = [
    "--headless",
    "--remote-debugging-pipe",
    "--no-sandbox",  # The sandbox does not run as root.
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-extensions",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--no-first-run",
    "--hide-scrollbars",
]


class Browser:
    """One tab. `events` holds the protocol events since the page was opened."""

    def __init__(self, directory):
        # Chromium reads descriptor 3 and writes descriptor 4.
        command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", PROGRAM]
        self.process = subprocess.Popen(
            [*command, *FLAGS, f"--user-data-dir={directory}", "about:blank"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            env=os.environ | {"XDG_CONFIG_HOME": str(directory), "XDG_CACHE_HOME": str(directory)},
            process_group=0,
        )
        self.buffer, self.call_count, self.events, self.session = b"", 0, [], {}
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")

    def close(self):
        with self.process:
            os.killpg(self.process.pid, signal.SIGKILL)

    def receive_message(self):
        while b"\0" not in self.buffer:
            assert select.select([self.process.stdout], [], [], TIMEOUT_S)[0], "Chromium timed out"
            chunk = self.process.stdout.read(1 << 20)
            assert chunk, "Chromium has exited"
            self.buffer += chunk
        text, _, self.buffer = self.buffer.partition(b"\0")
        message = json.loads(text)
        if "method" in message:
            self.events.append(message)
        return message

    def call(self, method, **params):
        self.call_count += 1
        request = {"id": self.call_count, "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(request).encode() + b"\0")
        while (response := self.receive_message()).get("id") != self.call_count:
            pass
        assert "error" not in response, response
        return response["result"]

    def get_events(self, method):
        return [event["params"] for event in self.events if event["method"] == method]

    def evaluate(self, expression):
        response = self.call(
            "Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in response, response
        return response["result"].get("value")

    def wait_for_frames(self):
        self.evaluate(
            "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"
        )

    def open(self, path, scheme="light", scripts=True, width=1100):
        """Load `path` in a viewport that is tall enough not to scroll."""
        self.call("Emulation.setScriptExecutionDisabled", value=not scripts)
        self.call(
            "Emulation.setEmulatedMedia",
            features=[{"name": "prefers-color-scheme", "value": scheme}],
        )
        self.call(
            "Emulation.setDeviceMetricsOverride",
            width=width,
            height=2400,
            deviceScaleFactor=1,
            mobile=False,
        )
        self.events = []
        assert "errorText" not in self.call("Page.navigate", url=path.as_uri())
        while not self.get_events("Page.loadEventFired"):
            self.receive_message()
        if scripts:
            self.wait_for_frames()

    def get_errors(self):
        """Return exceptions, console messages and Content Security Policy violations."""
        kinds = ("Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded")
        return [event for kind in kinds for event in self.get_events(kind)]

    def get_requested_urls(self):
        return [event["request"]["url"] for event in self.get_events("Network.requestWillBeSent")]

    def map_nodes(self, selector, expression="node.textContent"):
        return self.evaluate(
            f"[...document.querySelectorAll({selector!r})].map((node) => {expression})"
        )

    def get_bounds(self, selector):
        return self.map_nodes(selector, "node.getBoundingClientRect().toJSON()")

    def send_mouse_event(self, kind, x, y, **params):
        self.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, **params)
        self.wait_for_frames()

    def save_screenshot(self, path, height=None):
        body = self.get_bounds("body")[0]
        clip = {
            "x": body["x"],
            "y": 0,
            "width": body["width"],
            "height": height or body["height"],
            "scale": 1,
        }
        image = self.call("Page.captureScreenshot", clip=clip, captureBeyondViewport=True)
        path.write_bytes(base64.b64decode(image["data"]))
