"""Apache's Kafka broker as one KRaft node on loopback."""

import base64
import socket
import subprocess
import time
import uuid
from contextlib import ExitStack, closing
from pathlib import Path

from kafka import KafkaAdminClient
from kafka.errors import KafkaError

START_SECONDS = 120

SETTINGS = """
process.roles=broker,controller
node.id=1
controller.quorum.voters=1@127.0.0.1:{controller_port}
controller.listener.names=CONTROLLER
listeners=PLAINTEXT://{address},CONTROLLER://127.0.0.1:{controller_port}
advertised.listeners=PLAINTEXT://{address}
log.dirs={folder}/data
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
share.coordinator.state.topic.replication.factor=1
share.coordinator.state.topic.min.isr=1
group.initial.rebalance.delay.ms=0
log.cleaner.dedupe.buffer.size=2097152
log.retention.ms=-1
"""


def free_ports(count):
    with ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in servers]


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, f"{command[0]} failed:\n{done.stdout[-3000:]}{done.stderr[-3000:]}"


class Broker:
    """Topic auto-creation stays on, as by default, so a client that relies on it can be caught."""

    def __init__(self, folder):
        port, controller_port = free_ports(2)
        self.address = f"127.0.0.1:{port}"
        self._log = folder / "broker.log"
        self._settings = folder / "server.properties"
        self._settings.write_text(
            SETTINGS.format(address=self.address, controller_port=controller_port, folder=folder)
        )
        jars = folder / "classpath"
        pom = Path(__file__).with_name("pom.xml")
        run("mvn", "-B", "-q", "-f", pom, "dependency:build-classpath", f"-Dmdep.outputFile={jars}")
        self._java = ["java", "-Xmx384m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
        self._java += ["-cp", jars.read_text()]
        cluster = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        run(*self._java, "kafka.tools.StorageTool", "format", f"--cluster-id={cluster}", "-c", self._settings)

    def start(self):
        with self._log.open("ab") as log:
            command = [*self._java, "kafka.Kafka", self._settings]
            self._process = subprocess.Popen(command, stdout=log, stderr=log)
        self._wait_until_up()

    def stop(self):
        self._process.terminate()
        try:
            self._process.wait(30)
        finally:
            self._process.kill()

    def restart(self):
        """Stop, and start again with the same address and data."""
        self.stop()
        self.start()

    def admin(self):
        return closing(KafkaAdminClient(bootstrap_servers=self.address, bootstrap_timeout_ms=5_000))

    def create_topic(self, partitions=1, name=None):
        name = name or f"events-{uuid.uuid4().hex[:8]}"
        with self.admin() as admin:
            admin.create_topics(
                {name: {"num_partitions": partitions, "replication_factor": 1}}, wait_for_metadata=True
            )
        return name

    def _wait_until_up(self):
        deadline = time.monotonic() + START_SECONDS
        while self._process.poll() is None and time.monotonic() < deadline:
            try:
                socket.create_connection(self.address.split(":")).close()
                with self.admin() as admin:
                    if admin.describe_cluster()["brokers"]:
                        return
            except (OSError, KafkaError):
                pass
            time.sleep(0.2)
        self._process.kill()
        raise RuntimeError(f"the broker did not start:\n{self._log.read_text()[-3000:]}")
