"""A real S3 server on loopback: moto's."""

import sys
from contextlib import contextmanager, suppress
from urllib.request import ProxyHandler, Request, build_opener

import pytest

from tests.cluster.processes import free_ports, machine, wait_for

CREDENTIALS = {
    "AWS_ACCESS_KEY_ID": "DUMMYACCESSKEYID0000",
    "AWS_SECRET_ACCESS_KEY": "dummy-secret-that-must-not-leak",
    "AWS_SESSION_TOKEN": "dummy-session-that-must-not-leak",
}
AWS = CREDENTIALS | {"AWS_DEFAULT_REGION": "us-east-1", "AWS_EC2_METADATA_DISABLED": "true"}


@contextmanager
def s3_server():
    """Yields a function from a path, whose bucket is `bucket`, to its URI."""
    (port,) = free_ports(1)
    endpoint = f"http://127.0.0.1:{port}"

    def bucket_made():
        with suppress(OSError):
            request = Request(f"{endpoint}/bucket", method="PUT")
            with build_opener(ProxyHandler({})).open(request) as answer:
                return answer.status == 200

    with machine() as host, pytest.MonkeyPatch.context() as patch:
        for name, value in AWS.items():
            patch.setenv(name, value)
        server = host.start(sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port)
        wait_for(bucket_made, "the S3 server answer", server)
        yield lambda path: f"s3://{path}?endpoint_override={endpoint}"
