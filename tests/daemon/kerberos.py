"""GSSAPI against the real broker, with MIT's KDC on loopback.

`make test` leaves it out, since it needs the extra `kerberos`, and krb5kdc, kdb5_util and
kadmin.local on the PATH. Run it with `.venv/bin/pytest tests/daemon/kerberos.py`.
"""

import subprocess
import time

import pytest

from tests.conftest import needing_programs
from tests.daemon.deployment import LESSONS, Deployment, questions
from tests.servers import KafkaServer, free_port
from tests.servers.kafka_server import UNREPLICATED, USERNAME
from tests.servers.process import Process, find_program

TICKET_SECONDS = 20
KRB5_CONF = """
[libdefaults]
default_realm = TEST
dns_lookup_kdc = false
dns_lookup_realm = false
dns_canonicalize_hostname = false
qualify_shortname = ""
udp_preference_limit = 1
[realms]
TEST = {{
  kdc = 127.0.0.1:{port}
  kdc_listen = 127.0.0.1:{port}
  kdc_tcp_listen = 127.0.0.1:{port}
  database_name = {folder}/principals
  key_stash_file = {folder}/stash
}}
[logging]
kdc = STDERR
"""
BROKER = """
listener.name.sasl_plaintext.sasl.enabled.mechanisms=GSSAPI
listener.name.sasl_plaintext.gssapi.connections.max.reauth.ms=5000
listener.name.sasl_plaintext.gssapi.sasl.jaas.config=com.sun.security.auth.module.Krb5LoginModule \\
  required useKeyTab=true storeKey=true keyTab="{keytab}" principal="broker/127.0.0.1@TEST";
sasl.kerberos.service.name=broker
"""


class Kdc(Process):
    def start(self):
        self._run("kdb5_util", "create", "-s", "-P", "master")
        for name, options in (
            ("broker/127.0.0.1", ""),
            (USERNAME, f"-maxlife {TICKET_SECONDS}s"),
            ("removed", ""),
        ):
            self._run("kadmin.local", "-q", f"addprinc -randkey {options} {name}")
            self._run("kadmin.local", "-q", f"ktadd -k {self.keytab(name)} {name}")
        self._run("kadmin.local", "-q", "delprinc -force removed")
        self.spawn([find_program("krb5kdc", "install MIT Kerberos's KDC"), "-n"])
        self.wait_for(lambda: "commencing operation" in self.log, "the KDC to start")

    def keytab(self, principal):
        return self.folder / f"{principal.partition('/')[0]}.keytab"

    def _run(self, program, *arguments):
        command = [find_program(program, "install MIT Kerberos's KDC"), *arguments]
        subprocess.run(command, check=True, capture_output=True)


@pytest.fixture
def kdc(tmp_path, monkeypatch):
    config = tmp_path / "krb5.conf"
    config.write_text(KRB5_CONF.format(port=free_port(), folder=tmp_path))
    for name in ("KRB5_CONFIG", "KRB5_KDC_PROFILE"):
        monkeypatch.setenv(name, str(config))
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", f"-Djava.security.krb5.conf={config}")
    with needing_programs(), Kdc(tmp_path / "kdc") as kdc:
        yield kdc


def test_a_keytab_keeps_the_daemon_signed_in(kdc, redis_server, unique_name, tmp_path):
    more = UNREPLICATED + BROKER.format(keytab=kdc.keytab("broker"))
    with (
        KafkaServer(tmp_path / "kafka", more=more) as kafka,
        Deployment(kafka, redis_server.url, unique_name, tmp_path) as deployment,
    ):
        settings = {
            "kafka__bootstrap_servers": kafka.addresses["SASL_PLAINTEXT"],
            "kafka__security__protocol": "SASL_PLAINTEXT",
            "kafka__security__sasl_mechanism": "GSSAPI",
            "kafka__security__kerberos__service_name": "broker",
        }
        keytab = "kafka__security__kerberos__keytab"
        assert "not found in Kerberos database" in deployment.refusal(
            **settings, **{keytab: kdc.keytab("removed")}
        )
        daemon = deployment.start(**settings, **{keytab: kdc.keytab(USERNAME)})
        deployment.process(LESSONS)
        time.sleep(2 * TICKET_SECONDS)
        deployment.process(questions(1))
        assert deployment.results()[-1]["label"] == "售后/退款"
        assert not daemon.logged("not ready")
