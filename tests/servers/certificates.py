import subprocess
from pathlib import Path
from typing import NamedTuple

from tests.servers.process import find_program


class Certificate(NamedTuple):
    """Self-signed, so `cert_file` is also the authority that a client has to trust."""

    cert_file: Path
    key_file: Path


def make_certificate(folder):
    folder.mkdir(parents=True, exist_ok=True)
    made = Certificate(folder / "cert.pem", folder / "key.pem")
    command = "req -x509 -newkey rsa:2048 -nodes -days 30 -subj /CN=knnstream-test"
    subprocess.run(
        [
            find_program("openssl", "install your system's package"),
            *command.split(),
            *("-addext", "subjectAltName=IP:127.0.0.1"),
            *("-out", made.cert_file, "-keyout", made.key_file),
        ],
        check=True,
        capture_output=True,
    )
    return made
