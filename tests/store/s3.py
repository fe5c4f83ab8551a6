"""A real S3 server on loopback: moto's."""

import socket
import sys
from contextlib import contextmanager
from urllib.request import ProxyHandler, Request, build_opener

import pytest

from tests.cluster.processes import machine

CREDENTIALS = {
    "AWS_ACCESS_KEY_ID": "DUMMYACCESSKEYID0000",
    "AWS_SECRET_ACCESS_KEY": "dummy-secret-that-must-not-leak",
    "AWS_SESSION_TOKEN": "dummy-session-that-must-not-leak",
}
AWS = CREDENTIALS | {"AWS_DEFAULT_REGION": "us-east-1", "AWS_EC2_METADATA_DISABLED": "true"}
MORE_THAN_ARROW_TRIES = 35


class S3:
    """Call it with a path, whose bucket is `bucket`, for its URI."""

    def __init__(self, port):
        self.endpoint = f"http://127.0.0.1:{port}"

    def __call__(self, path):
        return f"s3://{path}?endpoint_override={self.endpoint}"

    @property
    def requests(self):
        return int(self.ask("_gate"))

    def fail(self, how="drop", requests=0, seconds=0):
        """`how` is an HTTP status, or `drop` to cut the connection."""
        self.ask(f"_gate?how={how}&requests={requests}&seconds={seconds}")

    def ask(self, path, method="GET"):
        request = Request(f"{self.endpoint}/{path}", method=method)
        with build_opener(ProxyHandler({})).open(request) as answer:
            return answer.read()


@contextmanager
def s3_server(under=(), also_at=()):
    """It can run `under` a command that enters another network, and listen there too."""
    with (
        socket.create_server(("127.0.0.1", 0), backlog=128) as listener,
        machine() as host,
        pytest.MonkeyPatch.context() as patch,
    ):
        for name, value in AWS.items():
            patch.setenv(name, value)
        s3, command = S3(listener.getsockname()[1]), (sys.executable, "-m", "tests.store.s3_server")
        host.start(*under, *command, listener.fileno(), *also_at, keep=[listener.fileno()])
        listener.close()
        s3.ask("bucket", "PUT")  # The request waits in the socket's queue until the server is up.
        yield s3
