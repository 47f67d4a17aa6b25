"""A real browser, for the status page."""
import json
import os
import select
import signal
import subprocess

from support.waiting import PATIENCE, eventually

FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
         "--disable-component-update", "--disable-sync", "--disable-dev-shm-usage", "--no-proxy-server",
         "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--remote-debugging-pipe"]


class Browser:
    """Chromium, driven through the DevTools protocol on its descriptors 3 and 4."""

    def __init__(self, profile):
        sandbox = ["--no-sandbox"] if os.geteuid() == 0 else []
        self.process = subprocess.Popen(
            ["sh", "-c", 'exec chromium "$@" 3<&0 4>&1 </dev/null >&2', "sh", *FLAGS, *sandbox,
             f"--user-data-dir={profile}"],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0, start_new_session=True)
        self.unread, self.sent, self.session, self.tab = b"", 0, {}, None
        self.complaints = []  # the page's exceptions, and what its security policy refused

    def close(self):
        os.killpg(self.process.pid, signal.SIGKILL)
        self.process.communicate()

    def call(self, method, **params):
        self.sent += 1
        command = {"id": self.sent, "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(command).encode() + b"\0")
        while (message := self.receive()).get("id") != self.sent:
            event = message.get("method")
            if event == "Runtime.exceptionThrown" or (
                event == "Log.entryAdded" and message["params"]["entry"]["source"] != "network"
            ):
                self.complaints.append(message["params"])
        return message

    def receive(self):
        while b"\0" not in self.unread:
            assert select.select([self.process.stdout], [], [], 4 * PATIENCE)[0], "Chromium is silent"
            data = self.process.stdout.read(1 << 16)
            assert data, "Chromium exited"
            self.unread += data
        message, self.unread = self.unread.split(b"\0", 1)
        return json.loads(message)

    def open(self, url, width=1200, height=900):
        self.close_tab()
        self.tab = self.call("Target.createTarget", url="about:blank")["result"]
        self.session = self.call("Target.attachToTarget", flatten=True, **self.tab)["result"]
        self.call("Runtime.enable")
        self.call("Log.enable")
        self.resize(width, height)
        self.call("Page.navigate", url=url)

    def close_tab(self):
        self.session = {}
        if self.tab:
            self.call("Target.closeTarget", **self.tab)
        self.tab = None

    def resize(self, width, height):
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1,
                  mobile=False)

    def evaluate(self, script):
        """None while the page is still loading."""
        answer = self.call("Runtime.evaluate", expression=script, returnByValue=True)
        return answer.get("result", {}).get("result", {}).get("value")

    def texts(self, selector):
        """What each matching element shows, on one line."""
        found = self.evaluate(f"[...document.querySelectorAll({json.dumps(selector)})].map(n => n.innerText)")
        return [" ".join(text.split()) for text in found or []]

    def text_with(self, selector, *parts):
        """Waits for such an element to show all the parts."""
        def found():
            return next((text for text in self.texts(selector) if all(part in text for part in parts)), None)
        try:
            return eventually(found)
        except AssertionError:
            raise AssertionError(f"no {selector} shows {parts}: {self.texts(selector)}") from None

    def click(self, selector):
        self.evaluate(f"document.querySelector({json.dumps(selector)}).click()")

    def type(self, selector, text):
        field = f"document.querySelector({json.dumps(selector)})"
        self.evaluate(f"{field}.focus(), {field}.select()")
        self.call("Input.insertText", text=text)
