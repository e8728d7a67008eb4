"""kafka-python's options for each SASL mechanism."""

import os
from pathlib import Path
from typing import Any

from knnstream.errors import SettingsError, needs_extra
from knnstream_daemon.config.kafka_security import KafkaSecurity, KerberosConfig
from knnstream_daemon.kafka.sasl.tokens import token_provider


def sasl_options(security: KafkaSecurity) -> dict[str, Any]:
    match security.sasl_mechanism:
        # AWS's own way to IAM from Python is OAUTHBEARER, with a signed request as the token.
        case "OAUTHBEARER" | "AWS_MSK_IAM":
            provider = token_provider(security)
            return {"sasl_mechanism": "OAUTHBEARER", "sasl_oauth_token_provider": provider}
        case "GSSAPI":
            _prepare_kerberos(security.kerberos)
            service = security.kerberos.service_name
            return {"sasl_mechanism": "GSSAPI", "sasl_kerberos_service_name": service}
    return {
        "sasl_mechanism": security.sasl_mechanism,
        "sasl_plain_username": security.username,
        "sasl_plain_password": security.read_password(),
    }


def _prepare_kerberos(config: KerberosConfig) -> None:
    with needs_extra("kerberos", "GSSAPI"):
        import gssapi  # noqa: F401
    if config.keytab is None:
        return
    if not Path(config.keytab).is_file():
        raise SettingsError(f"kafka.security.kerberos.keytab: there is no file {config.keytab}")
    # The client takes the process's default credentials. With these, MIT Kerberos gets and renews
    # them from the keytab, and neither reads nor overwrites the user's own tickets.
    os.environ["KRB5_CLIENT_KTNAME"] = config.keytab
    os.environ["KRB5CCNAME"] = "MEMORY:knnstream"
