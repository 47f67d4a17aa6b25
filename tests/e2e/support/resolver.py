"""The test's side of fake_resolver.c."""
from contextlib import contextmanager

from support.proxy import sanitizer_options


class Resolver:
    def __init__(self, library, folder):
        self.folder = folder
        self.env = {
            "LD_PRELOAD": str(library),
            "FAKE_HOSTS": str(folder),
            **sanitizer_options("verify_asan_link_order=0"),
        }

    def point(self, name, *addresses):
        (self.folder / "draft").write_text("\n".join(addresses))
        (self.folder / "draft").rename(self.folder / name)

    def go_down(self):
        (self.folder / "down").touch()

    def lookups(self):
        return len((self.folder / "lookups").read_text().splitlines())

    @contextmanager
    def stalled(self, name):
        marker = self.folder / f"{name}.stall"
        marker.touch()
        try:
            yield
        finally:
            marker.unlink()
