"""Two proxies, the second of which serves TLS, and everything around them."""
from __future__ import annotations

import subprocess
from functools import partial
from pathlib import Path

from clients import Clients
from collector import Collector
from egress import Egress
from ledger import Ledger
from plants import Plant
from routes import DEAD
from settings import Surroundings, settings
from sidecar import Sidecar
from store import Store
from upstreams import make_upstreams


def make_certificate(folder: Path) -> str:
    """A self-signed certificate and its key, in one file."""
    file = str(folder / "soak.pem")
    kind = "-x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes".split()
    names = "-subj /CN=soak -addext subjectAltName=IP:127.0.0.1".split()
    subprocess.run(
        ["openssl", "req", *kind, *names, "-keyout", file, "-out", file], check=True, capture_output=True
    )
    return file


class World:
    def __init__(self, ledger: Ledger, folder: Path, seed: int) -> None:
        self.ledger, self.folder = ledger, folder
        self.certificate = make_certificate(folder)
        self.upstreams = make_upstreams(ledger, folder, self.certificate)
        self.egress = Egress(ledger, seed, {server.port for server in self.upstreams.values()})
        self.collector, self.store = Collector(ledger), Store(folder)
        self.servers = [self.collector, *(each for name, each in self.upstreams.items() if name != DEAD)]
        self.sidecars: list[Sidecar] = []
        self.clients: list[Clients] = []

    async def start(self, binary: str, plant: Plant) -> None:
        """Leaves the store down, so that the proxies can be measured with no connection to it."""
        for server in self.servers:
            await server.start()
        urls = {name: server.url for name, server in self.upstreams.items()}
        egress = await self.egress.start()
        around = Surroundings(urls, self.certificate, egress, self.store.url, self.collector.url)
        for name, has_tls in (("plain", False), ("secure", True)):
            config_after = partial(settings, around, plant, has_tls)
            self.sidecars.append(Sidecar(binary, self.folder / name, config_after))
        for sidecar, certificate in zip(self.sidecars, (None, self.certificate)):
            await sidecar.wait_until_listening()
            self.clients.append(Clients(self.ledger, sidecar.port, certificate))

    def drop_connections(self) -> None:
        for clients in self.clients:
            clients.disconnect()
        for server in self.servers:
            server.drop_connections()
