"""Makes the README's picture of the status page: screenshot.py BINARY PNG. It needs chromium and pngquant."""
import base64
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from support.browser import Browser
from support.proxy import Proxy
from support.waiting import eventually

WIDTH = 1200
# By then the charts have some history, and the second round's mishaps are about to meet.
AGE_S = 50


def photograph(browser, demo):
    eventually(lambda: demo.admin("/status").json["uptime_s"] >= AGE_S, "the second round", 2 * AGE_S)
    browser.open(f"http://{demo.admin_address}/", WIDTH)
    browser.text_with(".route", "orders")
    for name in ("orders", "restart", "default"):
        browser.click(f"[data-key={name}] summary")
    browser.text_with("#troubles", "is ejected", "is open", "is spent")
    eventually(lambda: demo.metric("held_requests") >= 8, "some requests to be held")
    browser.click(".request:has(.badge.good) summary")
    height = browser.evaluate("document.querySelector('[data-key=api]').getBoundingClientRect().bottom")
    browser.call("Emulation.setScrollbarsHidden", hidden=True)
    browser.resize(WIDTH, int(height))
    return base64.b64decode(browser.call("Page.captureScreenshot")["result"]["data"])


def main(binary, file):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
        demo = Proxy([Path(binary).resolve(), "demo", "--listen", "127.0.0.1:0"], folder)
        stack.callback(demo.finish)
        browser = Browser(folder / "chromium")
        stack.callback(browser.close)
        picture = photograph(browser, demo.wait_until_listening())
    subprocess.run(["pngquant", "--force", "--nofs", "--output", file, "128", "-"], input=picture, check=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
