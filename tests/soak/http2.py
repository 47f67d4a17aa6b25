"""HTTP/2 for either end."""
from __future__ import annotations

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from h2 import config, connection, errors, events, exceptions
from hyperframe.frame import GoAwayFrame

from wire import Broken, Channel, Head, Signal, Wire


class Http2Wire(Wire):
    def __init__(
        self,
        on_open: Callable[[Wire], None] | None = None,
        on_request: Callable[[Channel], None] | None = None,
    ) -> None:
        super().__init__(on_open)
        self.on_request = on_request
        self.machine = connection.H2Connection(
            config.H2Configuration(
                on_request is None,
                "latin-1",
                validate_outbound_headers=False,
                normalize_outbound_headers=False,
            )
        )
        # h2 would refuse every frame after a GOAWAY, though earlier streams may finish.
        self.machine._frame_dispatch_table[GoAwayFrame] = self._receive_goaway
        self.channels: dict[int, Http2Channel] = {}
        self.going_away = False

    @property
    def usable(self) -> bool:
        return not self.closed and not self.going_away

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self.machine.initiate_connection()
        self.machine.increment_flow_control_window(1 << 24)
        self.flush()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        for channel in list(self.channels.values()):
            channel.finish()

    def flush(self) -> None:
        if data := self.machine.data_to_send():
            self.write(data)

    def go_away(self) -> None:
        if not self.going_away:
            self.going_away = True
            self.write(GoAwayFrame(last_stream_id=self.machine.highest_inbound_stream_id).serialize())

    def _receive_goaway(self, frame: Any) -> tuple[list[Any], list[Any]]:
        self.going_away = True
        if not self.on_request and not frame.error_code:
            for channel in [each for each in self.channels.values() if each.id > frame.last_stream_id]:
                channel.is_disowned = True
                channel.finish()
        return [], []

    def data_received(self, data: bytes) -> None:
        for event in self.machine.receive_data(data):
            if isinstance(event, events.DataReceived):
                self.machine.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
            elif isinstance(event, events.RequestReceived) and self.on_request and not self.going_away:
                self.on_request(Http2Channel(self, event.stream_id))
            if channel := self.channels.get(getattr(event, "stream_id", 0)):
                channel.handle(event)
            elif isinstance(event, (events.WindowUpdated, events.RemoteSettingsChanged)):
                for channel in self.channels.values():
                    channel.changed.notify()
        self.flush()


class Http2Channel(Channel):
    wire: Http2Wire

    def __init__(self, wire: Http2Wire, stream_id: int = 0) -> None:
        super().__init__(wire)
        self.id = stream_id or wire.machine.get_next_available_stream_id()
        self.received: Head = {}
        self.pieces: list[bytes] = []
        self.peer_ended = self.ended = False
        self.over = wire.closed
        self.changed = Signal()
        wire.channels[self.id] = self

    def handle(self, event: Any) -> None:
        if isinstance(event, events.DataReceived):
            self.pieces.append(event.data)
        elif isinstance(event, (events.RequestReceived, events.ResponseReceived)):
            self.received = dict(event.headers)
        elif isinstance(event, events.TrailersReceived):
            self.trailers = dict(event.headers)
        elif isinstance(event, events.StreamEnded):
            self.peer_ended = True
        if isinstance(event, events.StreamReset) or (self.peer_ended and self.ended):
            self.finish()
        self.changed.notify()

    def finish(self) -> None:
        self.over = True
        self.wire.channels.pop(self.id, None)
        self.changed.notify()

    async def _more(self) -> None:
        if self.over:
            raise Broken
        await self.changed.wait()

    def _sent(self, end: bool) -> None:
        self.wire.flush()
        self.ended = end
        if self.ended and self.peer_ended:
            self.finish()

    async def head(self) -> Head:
        while not self.received:
            await self._more()
        return self.received

    async def body(self) -> bytes:
        while not self.peer_ended:
            await self._more()
        return b"".join(self.pieces)

    def send_head(self, head: Head, end: bool) -> None:
        self.has_sent_head = True
        if not self.over:
            origin = {":scheme": "http", ":authority": "soak"} if ":method" in head else {}
            self.wire.machine.send_headers(self.id, list({**origin, **head}.items()), end)
            self._sent(end)

    async def send(self, data: bytes) -> None:
        machine, rest = self.wire.machine, memoryview(data)
        while rest and not self.over:
            size = min(machine.local_flow_control_window(self.id), machine.max_outbound_frame_size)
            if size > 0:
                machine.send_data(self.id, bytes(rest[:size]))
                rest = rest[size:]
            else:
                self.wire.flush()
                self.wire.uncork()
                await self.changed.wait()
        self.wire.flush()

    def end(self, trailers: Head | None = None) -> None:
        if trailers:
            self.send_head(trailers, end=True)
        elif not self.over:
            self.wire.machine.end_stream(self.id)
            self._sent(end=True)

    def abort(self, code: int = errors.ErrorCodes.CANCEL) -> None:
        if not self.over:
            with suppress(exceptions.StreamClosedError):
                self.wire.machine.reset_stream(self.id, code)
            self.wire.flush()
            self.finish()

    def refuse(self) -> None:
        self.abort(errors.ErrorCodes.REFUSED_STREAM)

    async def wait_closed(self) -> None:
        while not self.over:
            await self.changed.wait()
