"""A real SLURM of two nodes, in a network namespace that has only loopback."""

import os
import platform
import subprocess

from tests.cluster.processes import wait_for

NODES = {"one": "127.0.0.2", "two": "127.0.0.3"}
CONFIG = """
ClusterName=tests
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
GresTypes=gpu
MailProg=/bin/true
MessageTimeout=60
SlurmdParameters=config_overrides
NodeName=DEFAULT CPUs=1 RealMemory=40000 Gres=gpu:1
PartitionName=all Nodes=ALL Default=YES State=UP
"""
# The C library resolves no address until the machine has one besides 127.0.0.1.
NETWORK = "ip link set lo up && ip addr add 127.0.0.2/8 dev lo && echo up && exec sleep infinity"


class Slurm:
    def __init__(self, host):
        self.host, folder = host, host.folder
        nodes = [
            f"NodeName={name} NodeAddr={address} Port={7000 + n}\n"
            for n, (name, address) in enumerate(NODES.items())
        ]
        config = CONFIG.format(host=platform.node().partition(".")[0], folder=folder)
        (folder / "slurm.conf").write_text(config + "".join(nodes))
        (folder / "gres.conf").write_text("Name=gpu File=/dev/null\n")
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(os.urandom(64))
        host.env["SLURM_CONF"] = str(folder / "slurm.conf")
        host.env["PATH"] += ":/usr/sbin:/sbin"
        network = host.start("unshare", "--net", "sh", "-c", NETWORK)
        wait_for(lambda: "up" in network.output, "the network namespace", network)
        self.inside = "nsenter", f"--target={network.popen.pid}", "--net"
        munge = host.start(
            *("munged", "--foreground", "--force", f"--socket={folder}/munge.socket"),
            *(f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed")),
        )
        wait_for((folder / "munge.socket").exists, "munged start", munge)
        controller = host.start(*self.inside, "slurmctld", "-D")
        self.daemons = [host.start(*self.inside, "slurmd", "-D", "-N", name) for name in NODES]
        wait_for(lambda: self("sinfo", "-ho", "%t %D") == "idle 2", "the nodes", controller, 1)

    def __call__(self, *command):
        words = [str(word) for word in (*self.inside, *command)]
        done = subprocess.run(words, env=self.host.env, cwd=self.host.folder, capture_output=True)
        return (done.stdout + done.stderr).decode().strip()

    def job(self, job):
        words = self("scontrol", "show", "job", job).split()
        return dict(word.split("=", 1) for word in words if "=" in word)
