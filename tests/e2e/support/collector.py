"""Reads the spans that a scripted Upstream has been sent as a trace collector."""
import json
from pathlib import Path

from support.programs import run
from support.waiting import eventually

SERVER, CLIENT = 2, 3
ERROR = 2
TYPES = {"stringValue": str, "intValue": int, "doubleValue": float, "boolValue": bool}


def check_otlp(requests, status=0):
    run("node", Path(__file__).with_name("check_otlp.cjs"), input=json.dumps(requests), status=status)


def attributes_of(holder):
    pairs = [(each["key"], *each["value"].popitem()) for each in holder["attributes"]]
    found = {key: TYPES[kind](value) for key, kind, value in pairs}
    assert len(found) == len(pairs), f"a key is repeated in {pairs}"
    return found


class Span(dict):
    """Maps the keys of its attributes to their values."""

    def __init__(self, source, resource):
        super().__init__(attributes_of(source))
        self.resource, self.name, self.kind = resource, source["name"], source["kind"]
        self.trace, self.id, self.parent = source["traceId"], source["spanId"], source.get("parentSpanId")
        self.start, self.end = int(source["startTimeUnixNano"]), int(source["endTimeUnixNano"])
        self.state = source.get("traceState")
        self.has_failed = source.get("status", {}).get("code") == ERROR
        assert self.has_failed == ("error.type" in self)
        self.traceparent = f"00-{self.trace}-{self.id}-01"


def exports_to(collector):
    # Decoding by hand insists on UTF-8.
    return [json.loads(call.body.decode()) for call in list(collector.calls) if call.complete]


def spans_at(collector):
    spans = []
    for request in exports_to(collector):
        [group] = request["resourceSpans"]
        resource = attributes_of(group["resource"])
        spans += [Span(source, resource) for scope in group["scopeSpans"] for source in scope["spans"]]
    return spans


def wait_for_spans(collector, count):
    """Returns exactly so many, checked by OTLP's definitions. A request's comes before its attempts'."""
    eventually(lambda: len(spans_at(collector)) >= count, f"{count} spans")
    check_otlp(exports_to(collector))
    spans = spans_at(collector)
    assert len(spans) == count
    return spans
