"""Finding the worker types. test_jobs.py covers the autoscaler of `ray up`."""

import json
import ssl
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import yaml

from tests.cluster.processes import ROOT, machine
from tradeoff.cluster.autoscalers import OVERRIDE, declared_types, kuberay_config, node_types
from tradeoff.cluster.resources import Amount, NodeType
from tradeoff.errors import InputError

IN_A_POD = """
import os, sys
from ray.autoscaler._private.kuberay import node_provider
from tradeoff.cluster.autoscalers import found_types

node_provider.IN_CLUSTER_TOKEN_PATH = sys.argv[1]
for name in ("tradeoff", "forbidden"):
    os.environ["RAY_CLUSTER_NAME"] = name
    print(found_types("0"))
"""


@pytest.fixture
def manifest():
    found = yaml.safe_load((ROOT / "sweeps/clusters/kuberay.yaml").read_text())
    found["metadata"]["namespace"] = "research"
    return found


@pytest.fixture
def kubernetes(manifest, tmp_path):
    """The variables of a pod whose API server is on loopback and serves the manifest."""

    class Api(BaseHTTPRequestHandler):
        def do_GET(self):
            ours = self.path == "/apis/ray.io/v1/namespaces/research/rayclusters/tradeoff"
            allowed = ours and self.headers["Authorization"] == "Bearer dummy"
            self.send_response(200 if allowed else 403)
            self.end_headers()
            self.wfile.write(json.dumps(manifest if allowed else {}).encode())

    certificate, key = tmp_path / "ca.crt", tmp_path / "ca.key"
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=api"
    names = "-addext", "subjectAltName=IP:127.0.0.1"
    subprocess.run([*make.split(), *names, "-out", certificate, "-keyout", key], check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with HTTPServer(("127.0.0.1", 0), Api) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield {
            "KUBERNETES_SERVICE_HOST": "127.0.0.1",
            "KUBERNETES_SERVICE_PORT_HTTPS": str(server.server_port),
            "RAY_KUBERAY_CA_CERT_PATH": str(certificate),
            "RAY_CLUSTER_NAMESPACE": "research",
            "no_proxy": "127.0.0.1",
        }
        server.shutdown()


@pytest.mark.slow
def test_a_head_pod_reads_its_worker_groups_or_says_why_not(kubernetes, tmp_path):
    (tmp_path / "token").write_text("dummy")
    with machine(**kubernetes) as pod:
        output = pod.start(sys.executable, "-c", IN_A_POD, tmp_path / "token").wait()
    allowed, forbidden = (line for line in output.splitlines() if line.startswith("(["))
    assert allowed == str(([NodeType(Amount(6, 1), 32)], None))
    assert forbidden.startswith("([], 'HTTPError: 403")


def test_a_raycluster_that_will_start_no_pod_offers_none(manifest):
    fixed = manifest | {"spec": manifest["spec"] | {"enableInTreeAutoscaling": False}}
    assert node_types(kuberay_config(fixed)) == []
    manifest["spec"]["workerGroupSpecs"][0]["suspend"] = True
    assert node_types(kuberay_config(manifest)) == []


def test_only_workers_that_can_start_count_and_within_the_overall_limit():
    types = {
        "head": {"resources": {"CPU": 2, "GPU": 1}},
        "off": {"resources": {"CPU": 8, "GPU": 8}, "max_workers": 0},
        "unknown": {"resources": {}},
        "cpu": {"resources": {"CPU": 16}},
        "gpu": {"resources": {"CPU": 4, "GPU": 1}, "max_workers": 50},
    }
    config = {"max_workers": 10, "head_node_type": "head", "available_node_types": types}
    assert node_types(config) == [NodeType(Amount(16, 0), 10), NodeType(Amount(4, 1), 10)]


def test_the_user_can_declare_the_types(monkeypatch):
    monkeypatch.delenv(OVERRIDE, raising=False)
    assert declared_types() is None
    monkeypatch.setenv(OVERRIDE, "[{cpu: 4, gpu: 1, max: 16}, {cpu: 2, max: 1}]")
    assert declared_types() == [NodeType(Amount(4, 1), 16), NodeType(Amount(2, 0), 1)]


@pytest.mark.parametrize(
    "text",
    ["4", "[{cpu: 4}]", "[{cpus: 4, max: 1}]", "[{cpu: x, max: 1}]", "[{cpu: 4, max: 0}]", "[{"],
)
def test_a_bad_declaration_gets_an_example(monkeypatch, text):
    monkeypatch.setenv(OVERRIDE, text)
    with pytest.raises(InputError, match=r"such as \[\{cpu"):
        declared_types()
