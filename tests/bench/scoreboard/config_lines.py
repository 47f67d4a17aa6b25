"""Counts the lines of a configuration that a plain proxy to the same servers lacks."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

# Ports are picked afresh for each file.
OWN_ADDRESS = re.compile(r"(listen|admin|bind)\b")


def keys(block: Mapping[str, object], parents: str = "") -> Iterator[str]:
    for key, value in block.items():
        if not isinstance(value, Mapping):
            yield f"{parents}{key}: {value}"
        elif value:
            yield parents + key
            yield from keys(value, f"{parents}{key}.")


def config_file(folder: Path) -> Path:
    [file] = (each for name in ("config.yaml", "nginx.conf", "haproxy.cfg") for each in folder.glob(name))
    return file


def lines_of(file: Path) -> Counter[str]:
    """A line is a key of ours, a directive or the head of a block of nginx's, or a line of HAProxy's."""
    text = re.sub("#.*", "", file.read_text())
    if file.suffix == ".yaml":
        pieces = list(keys(json.loads(text)))
    else:
        pieces = re.split("[;{}]" if file.suffix == ".conf" else "\n", text)
    lines = (" ".join(piece.split()) for piece in pieces)
    return Counter(line for line in lines if line and not OWN_ADDRESS.match(line))


def added_lines(tuned: Path, plain: Path) -> int:
    """A line that was changed counts as one that was added."""
    return (lines_of(tuned) - lines_of(plain)).total()
