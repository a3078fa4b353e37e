"""Apache's Kafka broker as one KRaft node on loopback."""

import base64
import socket
import subprocess
import time
import uuid
from contextlib import ExitStack, closing
from pathlib import Path

from kafka import KafkaAdminClient
from kafka.admin import ACL, ACLOperation, ACLPermissionType, ResourcePattern, ResourceType
from kafka.errors import KafkaError

from tests.kafka.certificates import Certificates
from tests.pausing import paused

START_SECONDS = 120
USERNAME, PASSWORD = "surefoot", "sasl-s3cret"
SCRAM = ("SCRAM-SHA-256", "SCRAM-SHA-512")
PROTOCOLS = {
    "open": "PLAINTEXT",
    "tls": "SSL",
    "mutual": "SSL",
    "sasl": "SASL_SSL",
    "cleartext": "SASL_PLAINTEXT",
    "misadvertised": "SSL",
}
_LOGIN = "org.apache.kafka.common.security"

SETTINGS = """
process.roles=broker,controller
node.id=1
controller.quorum.voters=1@127.0.0.1:{controller_port}
controller.listener.names=CONTROLLER
listeners={listeners},CONTROLLER://127.0.0.1:{controller_port}
advertised.listeners={advertised}
listener.security.protocol.map={protocols},CONTROLLER:PLAINTEXT
inter.broker.listener.name=OPEN
num.network.threads=1
ssl.keystore.type=PEM
ssl.keystore.location={certificates.broker}
ssl.truststore.type=PEM
ssl.truststore.location={certificates.ca}
listener.name.mutual.ssl.client.auth=required
listener.name.sasl.sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
listener.name.sasl.plain.sasl.jaas.config={plain}
listener.name.sasl.scram-sha-256.sasl.jaas.config={scram}
listener.name.sasl.scram-sha-512.sasl.jaas.config={scram}
listener.name.cleartext.sasl.enabled.mechanisms=PLAIN
listener.name.cleartext.plain.sasl.jaas.config={plain}
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
allow.everyone.if.no.acl.found=true
super.users=User:ANONYMOUS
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
log.cleaner.backoff.ms=500
log.retention.ms=-1
"""


def free_ports(count):
    with ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in servers]


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, f"{command[0]} failed:\n{done.stdout[-3000:]}{done.stderr[-3000:]}"


def _by_listener(values, separator):
    return ",".join(f"{name.upper()}{separator}{value}" for name, value in values.items())


class Broker:
    """Topic auto-creation stays on, as by default, so a client that relies on it can be caught.

    `addresses` has a listener for each of `PROTOCOLS`, and `address` is the one that asks for nothing.
    """

    def __init__(self, folder):
        controller_port, *ports = free_ports(1 + len(PROTOCOLS))
        self.addresses = {name: f"127.0.0.1:{port}" for name, port in zip(PROTOCOLS, ports, strict=True)}
        self.address = self.addresses["open"]
        self.certificates = Certificates(folder)
        self._log = folder / "broker.log"
        self._settings = folder / "server.properties"
        self._settings.write_text(
            SETTINGS.format(
                listeners=_by_listener(self.addresses, "://"),
                advertised=_by_listener(self.addresses | {"misadvertised": self.address}, "://"),
                protocols=_by_listener(PROTOCOLS, ":"),
                controller_port=controller_port,
                certificates=self.certificates,
                plain=f'{_LOGIN}.plain.PlainLoginModule required user_{USERNAME}="{PASSWORD}";',
                scram=f"{_LOGIN}.scram.ScramLoginModule required;",
                folder=folder,
            )
        )
        jars = folder / "classpath"
        pom = Path(__file__).with_name("pom.xml")
        run("mvn", "-B", "-q", "-f", pom, "dependency:build-classpath", f"-Dmdep.outputFile={jars}")
        self._java = ["java", "-Xmx384m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
        self._java += ["-cp", jars.read_text()]
        cluster = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        users = [f"--add-scram={mechanism}=[name={USERNAME},password={PASSWORD}]" for mechanism in SCRAM]
        storage = ["kafka.tools.StorageTool", "format", f"--cluster-id={cluster}", "-c", self._settings]
        run(*self._java, *storage, *users)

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

    def frozen(self):
        """Silent, as behind a broken network: connections open, and nothing answers."""
        return paused(self._process.pid)

    def admin(self):
        return closing(KafkaAdminClient(bootstrap_servers=self.address, bootstrap_timeout_ms=5_000))

    def create_topic(self, partitions=1, name=None, configs=None):
        name = name or f"events-{uuid.uuid4().hex[:8]}"
        topic = {"num_partitions": partitions, "replication_factor": 1, "configs": configs or {}}
        with self.admin() as admin:
            admin.create_topics({name: topic}, wait_for_metadata=True)
        return name

    def allow(self, kind, name, *operations):
        """Give the SASL user these rights. It has no others to a resource that it has some to."""
        resource, user = ResourcePattern(ResourceType[kind], name), f"User:{USERNAME}"
        rights = [ACL(user, "*", ACLOperation[one], ACLPermissionType.ALLOW, resource) for one in operations]
        with self.admin() as admin:
            assert not admin.create_acls(rights)["failed"]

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
