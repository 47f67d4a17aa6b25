import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def binary():
    """The path of the program under test."""
    default = Path(__file__).resolve().parents[2] / "build" / "retry-proxy"
    path = Path(os.environ.get("RETRY_PROXY_BINARY", default)).resolve()
    if not os.access(path, os.X_OK):
        pytest.fail(f"{path} is not a program: build it, or set RETRY_PROXY_BINARY", pytrace=False)
    return str(path)
