"""For the tests of rate limits: a crowd of SDK callers, express-rate-limit, and a check of the pace."""
import json
import os
import subprocess

from support.programs import program, run
from support.sdks import E2E
from support.waiting import PATIENCE, at_least


def limited(server, **rate_limit):
    return {"url": server.url, "http2": server.http2, "rate_limit": rate_limit}


def key(name):
    return {"Authorization": f"Bearer {name}"}


def assert_paced(calls, since, gap, ahead=0):
    """A busy machine can bunch arrivals up, but cannot bring any forward. So each is timed from the start."""
    for number, arrived in enumerate(sorted(call.arrived for call in calls)):
        assert arrived - since >= at_least((number - ahead) * gap), f"request {number + 1} came early"


def call_openai(proxy, calls, callers):
    """The SDK's own retries are off. Gives how many calls were served, and the errors by kind."""
    job = json.dumps({"urls": [proxy.url], "calls": calls, "callers": callers, "seconds": 3 * PATIENCE})
    output = run("node", E2E / "clients" / "openai_callers.js", input=job, env={"PATH": os.environ["PATH"]})
    report = json.loads(output.stdout.splitlines()[-1])
    return report["served"], report["errors"]


class Express:
    """A context manager. Once it has ended, `statuses` has those of its answers."""

    def __init__(self, headers, limit_a_second):
        script = E2E / "support" / "limited_express.js"
        self.process = subprocess.Popen([program("node"), script, headers, str(limit_a_second), "1000", "10"],
                                        stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def __enter__(self):
        self.url = f"http://127.0.0.1:{int(self.process.stdout.readline())}"
        return self

    def __exit__(self, *error):
        try:
            self.statuses = [status for _, status in json.loads(self.process.communicate(b"", PATIENCE)[0])]
        finally:
            self.process.kill()
