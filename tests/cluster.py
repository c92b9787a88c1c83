"""A real Ray cluster of several nodes on this machine's loopback, which asks for a token."""

import contextlib
import ipaddress
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

ENVIRONMENT = {
    "PYTHONPATH": os.pathsep.join(filter(None, (str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")))),
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "PYTHONUNBUFFERED": "1",
}
# The variable that keeps Ray on loopback also makes `ray start` take this for a system with no second nodes.
RAY_ON_LOOPBACK = """
from ray._private import ray_constants, services
from ray.scripts.scripts import main
ray_constants.ENABLE_RAY_CLUSTER = True
services.get_node_ip_address = lambda *_: "127.0.0.1"
main()
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_until(condition, seconds=100):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.3)


def family(pid):
    process = psutil.Process(pid)
    return [process, *process.children(recursive=True)]


def listens_only_on_loopback(processes):
    addresses = []
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            addresses += [c.laddr.ip for c in process.net_connections() if c.status == psutil.CONN_LISTEN]
    return addresses and all(ipaddress.ip_address(ip.removeprefix("::ffff:")).is_loopback for ip in addresses)


class Cluster:
    def __init__(self):
        # Short, since Ray puts sockets in it.
        self.folder = Path(tempfile.mkdtemp(prefix="pc", dir="/tmp"))
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.environment = {**ENVIRONMENT, "RAY_AUTH_TOKEN": secrets.token_hex(16)}
        self.nodes = {}

    def start(self, name, cpus, gpus=0, **environment):
        """The first node is the head. Each has a temporary folder of its own."""
        head = ["--head", f"--port={self.port}", "--include-dashboard=false", f"--temp-dir={self.folder}"]
        command = [
            *(sys.executable, "-c", RAY_ON_LOOPBACK, "start", "--block", f"--node-name={name}"),
            *([f"--address={self.address}"] if self.nodes else head),
            *(f"--num-cpus={cpus}", f"--num-gpus={gpus}", "--object-store-memory=100000000"),
            *("--node-ip-address=127.0.0.1", "--min-worker-port=0", "--max-worker-port=0"),
            "--dashboard-agent-listen-port=0",
        ]
        (self.folder / name).mkdir()
        own = {"RAY_AUTH_MODE": "token", "TMPDIR": str(self.folder / name), **environment}
        log = self.folder / f"{name}.log"
        with log.open("w") as output:
            self.nodes[name] = subprocess.Popen(
                command, env={**os.environ, **self.environment, **own}, stdout=output, stderr=subprocess.STDOUT
            )
        # One by one: nodes that start together on one machine clash.
        wait_until(lambda: "runtime started" in log.read_text() or self.nodes[name].poll() is not None)
        assert self.nodes[name].poll() is None, log.read_text()

    def processes(self):
        return [process for node in self.nodes.values() if node.poll() is None for process in family(node.pid)]

    def kill(self, name):
        node = self.nodes[name]
        for process in family(node.pid) if node.poll() is None else ():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.send_signal(signal.SIGKILL)
        node.wait()

    def close(self):
        for name in reversed(self.nodes):
            self.kill(name)
        shutil.rmtree(self.folder, ignore_errors=True)
