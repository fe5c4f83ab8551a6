"""Ray's provider of workers on one machine, but each has its own temporary folder.

In a shared one, every new node unpacks a job's working directory anew, from under the others.
"""

import json
import os
from pathlib import Path

from ray._private.node import Node
from ray._private.parameter import RayParams
from ray.autoscaler._private.fake_multi_node.node_provider import FakeMultiNodeProvider
from ray.autoscaler.tags import TAG_RAY_NODE_NAME, TAG_RAY_NODE_STATUS, TAG_RAY_USER_NODE_TYPE

from tradeoff.cluster.connect import OBJECT_STORE_BYTES


def start_worker(address, folder, resources, **options):
    """`ray start --address` will not join a head that keeps to loopback."""
    parameters = RayParams(
        gcs_address=address,
        temp_dir=str(Path(os.environ["RAY_TMPDIR"], folder)),
        num_cpus=resources["CPU"],
        num_gpus=resources.get("GPU", 0),
        object_store_memory=OBJECT_STORE_BYTES,
        min_worker_port=0,
        max_worker_port=0,
        dashboard_agent_listen_port=0,
        **options,
    )
    return Node(parameters, head=False, shutdown_at_exit=False, spawn_reaper=False)


class SeparateNodes(FakeMultiNodeProvider):
    """As a cloud does, it refuses workers beyond a quota: the number in the file `quota`."""

    def _create_node_with_resources_and_labels(self, node_config, tags, count, resources, labels):
        with self.lock:
            quota = int(Path(os.environ["RAY_TMPDIR"], "quota").read_text() or 0)
            workers = [known["node"] for known in self._nodes.values() if "node" in known]
            if sum(not node.dead_processes() for node in workers) >= quota:
                raise RuntimeError(f"VcpuLimitExceeded: the quota is {quota}")
            name = self._next_hex_node_id()
            identity = {
                "RAY_OVERRIDE_NODE_ID_FOR_TESTING": name,
                "RAY_CLOUD_INSTANCE_ID": name,
                "RAY_NODE_TYPE_NAME": tags[TAG_RAY_USER_NODE_TYPE],
                "RAY_OVERRIDE_LABELS": json.dumps(labels),
            }
            node = start_worker(
                self._gcs_address, name[-3:], resources, labels=labels, env_vars=identity
            )
            known = {TAG_RAY_NODE_NAME: name, TAG_RAY_NODE_STATUS: "up-to-date"}
            self._nodes[name] = {"node": node, "tags": known | tags}
