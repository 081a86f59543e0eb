"""Starts nodes as subprocesses, and observes them from a node in the test process."""

import ctypes
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import yaml
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from std_srvs.srv import Trigger

ROOT = Path(__file__).parents[2]
CONFIG = ROOT / "config"
LATCHED_QOS = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
DEFAULT_TIMEOUT = 600  # [s] of wall time: enough to compile every kernel on a loaded machine
FAST_TRAINING_PARAMETERS = {"training.steps": 40, "learner.niceness": 0}
_TERMINATE_TIMEOUT = 120  # [s] between SIGTERM and SIGKILL
_CLONE_NEWNET = 0x40000000  # flag of unshare(2)


def keep_on_loopback(ros_home):
    """Restrict this process and its children to localhost, in a network namespace if permitted."""
    for name in ("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER", "GZ_RELAY", "CYCLONEDDS_URI"):
        os.environ.pop(name, None)
    os.environ.update(
        ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST",
        ROS_DOMAIN_ID=str(60 + os.getpid() % 40),  # shared memory ignores network namespaces
        ROS_HOME=str(ros_home),
        FASTDDS_DEFAULT_PROFILES_FILE=str(Path(__file__).with_name("fast_dds.xml")),
        GZ_IP="127.0.0.1",
        GZ_PARTITION=f"irl_planner_test_{os.getpid()}",
    )
    if os.environ.get("ROS_DISTRO") == "humble":
        os.environ["ROS_LOCALHOST_ONLY"] = "1"
    if shutil.which("ip") and ctypes.CDLL(None).unshare(_CLONE_NEWNET) == 0:
        for command in ("link set lo up multicast on", "route add 224.0.0.0/4 dev lo"):
            subprocess.run(["ip", *command.split()], check=True)


def make_node_command(name, parameters, *ros_arguments, program=None):
    """Return the command line of the node `name`. `program` replaces `python -m ... name`."""
    program = program or [sys.executable, "-m", "irl_planner.ros", name]
    command = [*program, "--ros-args", *map(str, ros_arguments)]
    for key, value in parameters.items():
        # Dumping a one-element list and stripping its brackets avoids YAML's document end marker.
        text = yaml.safe_dump([value], default_flow_style=True, width=1e9)[1:-2]
        command += ["-p", f"{key}:={text}"]
    return command


class ChildProcess:
    """Runs a command in a new process group, and captures its output."""

    def __init__(self, command, **popen_options):
        self._output_file = tempfile.NamedTemporaryFile()  # noqa: SIM115
        self.popen = subprocess.Popen(
            command,
            stdout=self._output_file,
            stderr=subprocess.STDOUT,
            preexec_fn=os.setpgrp,
            **popen_options,
        )

    @property
    def output(self):
        return Path(self._output_file.name).read_text(errors="replace")

    def terminate_and_wait(self):
        """Send SIGTERM, then kill the rest of the process group, and return the exit status."""
        if self.popen.poll() is None:
            self.popen.terminate()
            with suppress(subprocess.TimeoutExpired):
                self.popen.wait(_TERMINATE_TIMEOUT)
            with suppress(ProcessLookupError):
                os.killpg(self.popen.pid, signal.SIGKILL)
        return self.popen.wait()


class Probe(Node):
    """The test's node. As a context manager, it terminates the processes that it started."""

    def __init__(self, namespace=""):
        super().__init__("probe", namespace=namespace)
        self.processes = []
        self.status_history = {}
        """DiagnosticStatus messages by node name, oldest first."""
        self._service_clients = {}
        self.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 100)
        self._probe_executor = SingleThreadedExecutor()
        self._probe_executor.add_node(self)

    def __enter__(self):
        return self

    def __exit__(self, *exception_info):
        for process in reversed(self.processes):
            process.terminate_and_wait()
        self._probe_executor.shutdown()
        self.destroy_node()

    def start_process(self, command, **popen_options):
        process = ChildProcess(command, **popen_options)
        self.processes.append(process)
        return process

    def start_node(self, name, parameters, *ros_arguments, program=None, **popen_options):
        """Start the node `name` in this namespace, once its predecessor has left the ROS graph."""
        node_name = f"irl_{name}"
        namespace = self.get_namespace()
        self.wait_until(
            lambda: (node_name, namespace) not in self.get_node_names_and_namespaces(), timeout=60
        )
        self.status_history.pop(node_name, None)
        command = make_node_command(
            name, parameters, "-r", f"__ns:={namespace}", *ros_arguments, program=program
        )
        return self.start_process(command, **popen_options)

    def spin_once(self, timeout=0.02):
        self._probe_executor.spin_once(timeout_sec=timeout)

    def wait_until(self, condition, timeout=DEFAULT_TIMEOUT, on_poll=None):
        """Call `on_poll`, by default `spin`, until `condition()` is truthy, and return that value.

        Fails after `timeout` [s], or when a child process prints a traceback.
        """
        on_poll = on_poll or self.spin_once
        start_time = last_check_time = time.monotonic()
        while not (value := condition()):
            now = time.monotonic()
            if now > last_check_time + 1:
                last_check_time = now
                if any("Traceback" in process.output for process in self.processes):
                    self._fail_with_output("a child process printed a traceback")
                if now > start_time + timeout:
                    self._fail_with_output(f"condition not met within {timeout} s")
            on_poll()
        return value

    def wait_for_status(self, name, *prefixes, on_poll=None):
        """Wait until the status of node irl_`name` starts with one of `prefixes`, and return it."""
        self.wait_until(lambda: self.get_status(name).startswith(prefixes), on_poll=on_poll)
        return self.get_status(name)

    def collect_messages(self, message_type, topic, qos=LATCHED_QOS):
        """Return a list to which each message on `topic` is appended."""
        messages = []
        self.create_subscription(message_type, topic, messages.append, qos)
        return messages

    def call_service(self, service, request=None, service_type=Trigger):
        if service not in self._service_clients:
            self._service_clients[service] = self.create_client(service_type, service)
        client = self._service_clients[service]
        self.wait_until(client.service_is_ready)
        future = client.call_async(request or service_type.Request())
        self.wait_until(future.done)
        return future.result()

    def get_status(self, name):
        """Return the latest status message of node irl_`name` on /diagnostics, or ""."""
        history = self.status_history.get(f"irl_{name}")
        return history[-1].message if history else ""

    def get_diagnostic_value(self, name, key):
        """Return the latest diagnostic value `key` of node irl_`name`, or None."""
        history = self.status_history.get(f"irl_{name}")
        return {pair.key: pair.value for pair in history[-1].values}[key] if history else None

    def _fail_with_output(self, reason):
        output = "\n".join(process.output[-3000:] for process in self.processes)
        raise AssertionError(f"{reason}; output of the child processes:\n{output}")

    def _on_diagnostics(self, diagnostics):
        for status in diagnostics.status:
            namespace, _, name = status.name.rpartition("/")
            if namespace == self.get_namespace().rstrip("/"):
                self.status_history.setdefault(name, []).append(status)
