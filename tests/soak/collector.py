"""An OpenTelemetry collector, which checks that spans are JSON and hold no secret."""
import json

from entry import Tally
from plan import CLIENTS_SECRET, EGRESS_SECRET, SPARES_SECRET
from server import Server
from wire import Channel


class Collector(Server):
    def __init__(self, tally: Tally) -> None:
        super().__init__()
        self.tally = tally

    async def serve(self, channel: Channel) -> None:
        await channel.head()
        body = await channel.body()
        if any(secret.encode() in body for secret in (CLIENTS_SECRET, SPARES_SECRET, EGRESS_SECRET)):
            self.tally.violation("a credential reached the collector")
        for resource in json.loads(body)["resourceSpans"]:
            self.tally.counts["tracing: span"] += sum(len(scope["spans"]) for scope in resource["scopeSpans"])
        await channel.send_message({":status": "200", "content-length": "2"}, b"{}", in_pieces=False)
