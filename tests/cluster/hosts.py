"""A Ray cluster of separate hosts on one Linux machine, and the faults that can befall a host.

Each host has its own network, name, process ids and disk, so the code reaches it only with a job
and the data only through S3. The hosts are joined by a switch that has no route out.
"""

import json
import os
import secrets
import shutil
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.cluster.processes import LEAN, ROOT, machine, wait_for
from tests.store.s3 import AWS, s3_server
from tradeoff.cluster.connect import OBJECT_STORE_BYTES, OFFLINE

SUBNET = "10.99.0"
S3_ADDRESS, HEAD_ADDRESS = f"{SUBNET}.1", f"{SUBNET}.2"
JOBS_URL = f"http://{HEAD_ADDRESS}:8265"
NAMESPACES = ("--net", "--uts", "--ipc", "--pid", "--mount")
DISK_MB = 400
CHECKOUT = "/tmp/checkout"
# Left alone, a bridge takes a port's hardware address, and so changes it when a host dies.
SWITCH = f"""
ip link set lo up
ip link add switch address 02:00:00:00:00:01 type bridge
ip address add {S3_ADDRESS}/24 dev switch
ip link set switch up
echo ready
exec sleep infinity
"""
# The arguments are folders below /tmp that must stay in sight, such as the Python environment.
BOOT = f"""
mount -t tmpfs -o size={DISK_MB}m disk /mnt
for folder; do
  mkdir -p "/mnt${{folder#/tmp}}"
  mount --bind "$folder" "/mnt${{folder#/tmp}}"
done
mount --rbind /mnt /tmp
mount -t tmpfs memory /dev/shm
mkdir /tmp/home {CHECKOUT}
echo '{{}}' >/tmp/home/ray_bootstrap_config.yaml
echo "127.0.0.1 localhost\n$ADDRESS $NAME" >/tmp/hosts
: >/tmp/resolv.conf
mount --bind /tmp/hosts /etc/hosts
[ ! -e /etc/resolv.conf ] || mount --bind /tmp/resolv.conf /etc/resolv.conf
hostname "$NAME"
echo ready
while :; do sleep 3600; done
"""
ASK_FOR_JOBS = """
import sys, urllib.request
path, token = sys.argv[1:]
request = urllib.request.Request(path, headers={"Authorization": "Bearer " + token})
try:
    print(urllib.request.urlopen(request).read().decode())
except OSError as error:
    print(getattr(error, "code", "null"))
"""


def why_not():
    """The reason that hosts cannot be made here, or None."""
    path = f"{os.environ['PATH']}:/usr/sbin:/sbin"
    if os.geteuid() != 0 or not all(shutil.which(n, path=path) for n in ("ip", "unshare")):
        return "separate hosts need root, util-linux and iproute2"
    links = "ip link add switch type bridge && ip link add port type veth peer name eth0"
    command = "unshare", *NAMESPACES, "--fork", "--mount-proc", "sh", "-c", links
    tried = subprocess.run(command, env={"PATH": path}, capture_output=True, text=True)
    return f"namespaces cannot be made here: {tried.stderr.strip()}" if tried.returncode else None


class Host:
    def __init__(self, cluster, name, address):
        self.cluster, self.name, self.address = cluster, name, address
        kept = {sys.prefix, sys.base_prefix, os.path.realpath(sys.prefix)}
        self._boot = cluster.machine.start(
            *("unshare", *NAMESPACES, "--fork", "--kill-child", "--mount-proc", "sh", "-ec", BOOT),
            *("boot", *(folder for folder in kept if folder.startswith("/tmp/"))),
            NAME=name,
            ADDRESS=address,
        )
        wait_for(lambda: "ready" in self._boot.output, f"{name} boot", self._boot, 0.05)
        (self._init,) = psutil.Process(self._boot.popen.pid).children()
        self.disk = Path(f"/proc/{self._init.pid}/root/tmp")
        self._port = f"port{address.rpartition('.')[2]}"
        cluster.ip(f"link add {self._port} type veth peer name eth0 netns {self._init.pid}")
        cluster.ip(f"link set {self._port} master switch up")
        for command in ("link set lo up", f"address add {address}/24 dev eth0", "link set eth0 up"):
            self.start("ip", *command.split()).wait()

    def start(self, *command, **variables):
        """Starts a command in the host's checkout, with none of this process's variables."""
        settings = [f"{name}={value}" for name, value in (self.cluster.env | variables).items()]
        enter = "nsenter", f"--target={self._init.pid}", *NAMESPACES
        return self.cluster.machine.start(*enter, "env", "-i", "-C", CHECKOUT, *settings, *command)

    def start_ray(self, *options):
        self._ray = self.start(
            *("ray", "start", "--block", f"--node-ip-address={self.address}", *options),
            f"--object-store-memory={OBJECT_STORE_BYTES}",
        )

    def wait_for_ray(self):
        wait_for(lambda: self.is_up, "Ray start", self._ray)

    @property
    def is_up(self):
        return "Ray runtime started" in self._ray.output and not self.ray_ended

    @property
    def ray_ended(self):
        return not self._ray.running

    def processes(self):
        return self._ray.family()

    def cut_cable(self):
        self.cluster.ip(f"link set {self._port} nomaster")

    def mend_cable(self):
        self.cluster.ip(f"link set {self._port} master switch")

    def cut_s3(self):
        """S3's answers to this host are dropped without a word."""
        self.cluster.ip(f"route add blackhole {self.address}")

    def mend_s3(self):
        self.cluster.ip(f"route delete blackhole {self.address}")

    def fill_disk(self):
        with suppress(OSError), (self.disk / "filler").open("ab", buffering=0) as filler:
            while True:
                filler.write(bytes(2**20))

    def free_disk(self):
        (self.disk / "filler").unlink()

    def kill(self):
        """As a power cut does: no other host is told, and its disk is gone."""
        self.cluster.ip(f"link delete {self._port}")
        self._init.kill()
        self._boot.popen.wait()


class Cluster:
    """A head with no CPU, a client that has the checkout, S3, and workers as they are added."""

    def __init__(self, outside, enter_switch, s3):
        self.machine, self._enter_switch, self.s3 = outside, enter_switch, s3
        self.token, self._num_hosts = secrets.token_hex(32), 0
        offline = {name: value for name, value in OFFLINE.items() if "CLUSTER" not in name}
        self.env = (offline | AWS | LEAN) | {
            "PATH": outside.env["PATH"],
            "HOME": "/tmp/home",
            "LANG": "C.UTF-8",
            "AWS_ENDPOINT_URL": f"http://{S3_ADDRESS}:9000",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": self.token,
            "RAY_worker_niceness": "0",
            "RAY_DASHBOARD_STARTUP_TIMEOUT_S": "600",
            "RAY_DASHBOARD_SUBPROCESS_MODULE_WAIT_READY_TIMEOUT": "600",
        }
        self.head, self.client = self._host("head"), self._host("client")
        self.head.start_ray(
            *("--head", "--num-cpus=0", "--num-gpus=0", f"--dashboard-host={HEAD_ADDRESS}")
        )
        self.checkout = self.client.disk / "checkout"
        for name in ("tradeoff", "data_prep", "sweeps"):
            shutil.copytree(ROOT / name, self.checkout / name)
        self.head.wait_for_ray()
        wait_for(lambda: self.ask("/api/jobs/") == [], "the job server answer")

    def ip(self, command):
        self.machine.start(*self._enter_switch, "ip", *command.split()).wait()

    def add_worker(self, name, cpus=1, gpus=0):
        """It joins in the background."""
        worker = self._host(name)
        worker.start_ray(
            f"--address={HEAD_ADDRESS}:6379", f"--num-cpus={cpus}", f"--num-gpus={gpus}"
        )
        return worker

    def ray_job(self, *arguments):
        variables = {"RAY_API_SERVER_ADDRESS": JOBS_URL, "PYTHONUNBUFFERED": "1"}
        return self.client.start("ray", "job", *arguments, **variables)

    def submit(self, job, sweep, store, **variables):
        """The documented command, with an id to ask for the job by."""
        path = shutil.copy(sweep.document.path, self.checkout)
        return self.ray_job(
            *("submit", "--submission-id", job),
            *("--runtime-env", "sweeps/clusters/runtime-env.yaml", "--working-dir", ".", "--"),
            *("env", *(f"{name}={value}" for name, value in variables.items())),
            *("python", "-m", "tradeoff", "run", Path(path).name, "--store", store),
        )

    def ask(self, path, token=None):
        """The job server's answer, or else its HTTP status."""
        command = "python", "-S", "-c", ASK_FOR_JOBS, JOBS_URL + path, token or self.token
        return json.loads(self.client.start(*command).wait())

    def job(self, job):
        """Its record, with its log, once it has ended."""
        path = f"/api/jobs/{job}"
        wait_for(lambda: self.ask(path)["status"] not in ("PENDING", "RUNNING"), "the job end")
        return self.ask(path) | self.ask(f"{path}/logs")

    def _host(self, name):
        self._num_hosts += 1
        return Host(self, name, f"{SUBNET}.{1 + self._num_hosts}")


@contextmanager
def separate_hosts():
    with machine() as outside:
        outside.env["PATH"] += ":/usr/sbin:/sbin"
        switch = outside.start("unshare", "--net", "sh", "-ec", SWITCH)
        wait_for(lambda: "ready" in switch.output, "the switch start", switch, 0.05)
        enter = "nsenter", f"--target={switch.popen.pid}", "--net"
        with s3_server(enter, [f"{S3_ADDRESS}:9000"]) as s3:
            yield Cluster(outside, enter, s3)
