"""An authority, with certificates for a broker and a client, and another that nobody trusts."""

import trustme
from cryptography.hazmat.primitives import serialization

KEY_PASSWORD = "key-s3cret"


class Certificates:
    def __init__(self, folder):
        def write(name, *blobs):
            (folder / name).write_bytes(b"".join(blobs))
            return folder / name

        authority, stranger = trustme.CA(), trustme.CA()
        broker, client = authority.issue_cert("127.0.0.1"), authority.issue_cert("surefoot.test")
        self.ca = write("ca.pem", authority.cert_pem.bytes())
        self.wrong_ca = write("wrong-ca.pem", stranger.cert_pem.bytes())
        self.broker = write("broker.pem", _pkcs8(broker), broker.cert_chain_pems[0].bytes())
        self.client = write("client.pem", client.cert_chain_pems[0].bytes())
        self.locked_key = write("client.key", _pkcs8(client, KEY_PASSWORD))
        self.client_with_key = write("both.pem", client.private_key_and_cert_chain_pem.bytes())
        self.untrusted_client = write(
            "untrusted.pem", stranger.issue_cert("surefoot.test").private_key_and_cert_chain_pem.bytes()
        )


def _pkcs8(certificate, password=None):
    """The only form of key that Kafka reads."""
    key = serialization.load_pem_private_key(certificate.private_key_pem.bytes(), None)
    lock = (
        serialization.BestAvailableEncryption(password.encode()) if password else serialization.NoEncryption()
    )
    return key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, lock)
