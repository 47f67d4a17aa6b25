"""Waiting for things to happen. PATIENCE only bounds a failing test; a passing one never uses it up."""
import threading
import time
from concurrent.futures import Future

PATIENCE = 20.0


def eventually(condition, what="a condition", patience=PATIENCE):
    """Returns condition()'s first true value."""
    deadline = time.monotonic() + patience
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {patience:g} s for {what}"
        time.sleep(0.01)
    return value


def in_background(function, *arguments):
    future = Future()

    def run():
        try:
            future.set_result(function(*arguments))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


class Stopwatch:
    def __init__(self):
        self.started = time.monotonic()

    @property
    def seconds(self):
        return time.monotonic() - self.started


def at_least(seconds):
    """The least that a wait may measure, given that the proxy counts in whole milliseconds."""
    return seconds - 0.001
