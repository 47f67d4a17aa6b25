"""git's smart HTTP protocol, with a repository larger than the replay limit."""
import os
import subprocess

from support.programs import program, run
from support.stream import Headers, payload

ISOLATED = {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


def git(*arguments):
    return run(
        "git",
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.test",
        "-c",
        "core.compression=0",
        "-c",
        "init.defaultBranch=main",
        *arguments,
        env=ISOLATED,
    ).stdout


def http_backend(root):
    def step(call):
        path, _, query = call.target.partition("?")
        environment = {
            **ISOLATED,
            "GIT_PROJECT_ROOT": str(root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "test",
            "REQUEST_METHOD": call.method,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": call.headers.get("content-type") or "",
        }
        with open(root / "request", "w+b") as request, open(root / "response", "wb") as response:
            request.writelines(call.pieces())
            request.seek(0)
            command = [program("git"), "http-backend"]
            subprocess.run(command, stdin=request, stdout=response, env=environment, check=True)
        head, body = (root / "response").read_bytes().split(b"\r\n\r\n", 1)
        call.start(200, Headers(line.split(": ", 1) for line in head.decode().split("\r\n")))
        call.send(body)
        call.end()

    return step


def test_100_mb_are_pushed_and_cloned(serve, upstream, new_folder):
    root = new_folder()
    source, served, copy = root / "source", root / "served.git", root / "copy"
    git("init", source)
    git("init", "--bare", served)
    git("-C", served, "config", "core.compression", "0")
    (source / "data").write_bytes(payload(100_000_000))
    git("-C", source, "add", "data")
    git("-C", source, "commit", "-m", "Add data")
    server = upstream(503, http_backend(root))
    proxy = serve(server)

    git("-C", source, "push", f"{proxy.url}/served.git", "main")
    server.play(503, http_backend(root), 429, http_backend(root))
    git("clone", f"{proxy.url}/served.git", copy)
    assert (copy / "data").read_bytes() == (source / "data").read_bytes()
    assert proxy.metric("retries_total") == 3
