"""A private certificate authority."""
import datetime
import ipaddress
import ssl
from dataclasses import dataclass

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

NAMES = ("127.0.0.1", "upstream.test", "proxy.test")


@dataclass
class Identity:
    cert_file: str
    key_file: str

    @property
    def settings(self):
        return {"cert_file": self.cert_file, "key_file": self.key_file}

    def server_context(self, clients_from=None):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.cert_file, self.key_file)
        context.sni_callback = lambda sock, name, _: setattr(sock, "asked_name", name)
        if clients_from:
            context.verify_mode = ssl.CERT_REQUIRED
            context.load_verify_locations(clients_from.file)
        return context


def _name(text):
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, text)])


def _alternative_name(name):
    is_address = name[0].isdigit() or ":" in name
    return x509.IPAddress(ipaddress.ip_address(name)) if is_address else x509.DNSName(name)


def common_name(certificate):
    """Of a certificate as ssl's getpeercert() gives it."""
    return dict(pair for part in certificate["subject"] for pair in part)["commonName"]


class Authority:
    def __init__(self, folder, parent=None, days_left=30):
        self.folder = folder
        self.key = ec.generate_private_key(ec.SECP256R1())
        constraints = x509.BasicConstraints(ca=True, path_length=None)
        self.file = (parent or self)._sign(folder.name, self.key, constraints, days_left)

    def issue(self, subject="server", names=NAMES, days_left=30, purpose=None):
        key = ec.generate_private_key(ec.SECP256R1())
        extension = x509.SubjectAlternativeName([_alternative_name(name) for name in names])
        if purpose:
            extension = x509.ExtendedKeyUsage([purpose])
        cert_file = self._sign(subject, key, extension, days_left)
        with open(cert_file + ".key", "wb") as key_file:
            key_file.write(
                key.private_bytes(
                    serialization.Encoding.PEM,
                    serialization.PrivateFormat.PKCS8,
                    serialization.NoEncryption(),
                )
            )
        return Identity(cert_file, key_file.name)

    def client_context(self, protocols=("http/1.1",)):
        context = ssl.create_default_context(cafile=self.file)
        context.set_alpn_protocols(protocols)
        return context

    def _sign(self, subject, key, extension, days_left):
        now = datetime.datetime.now(datetime.timezone.utc)
        certificate = (
            x509.CertificateBuilder(
                issuer_name=_name(self.folder.name),
                subject_name=_name(subject),
                public_key=key.public_key(),
                serial_number=x509.random_serial_number(),
            )
            .not_valid_before(now - datetime.timedelta(30))
            .not_valid_after(now + datetime.timedelta(days_left))
            .add_extension(extension, False)
            .sign(self.key, hashes.SHA256())
        )
        path = self.folder / f"{certificate.serial_number:x}.pem"
        path.write_bytes(certificate.public_bytes(serialization.Encoding.PEM))
        return str(path)
