"""The keys with which a client proves who it is, to Kafka and to every other service."""

from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import urlsplit

from msgspec import Meta, Struct, field

from knnstream.errors import SettingsError

Mechanism = Literal[
    "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM", "GSSAPI"
]


class Secrets(Struct, frozen=True, forbid_unknown_fields=True):
    """A section whose values must not show when printed. `KEY_file` may stand in for `KEY`."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}(...)"

    def __post_init__(self) -> None:
        for key in self.__struct_fields__:
            if getattr(self, key) and getattr(self, f"{key}_file", None):
                raise ValueError(f"set {key} or {key}_file, not both")

    def read(self, key: str) -> str | None:
        """A file is read each time, so that a renewed secret needs no restart."""
        if not (path := getattr(self, f"{key}_file")):
            return getattr(self, key, None)
        try:
            return Path(path).read_text(encoding="utf-8-sig").rstrip("\r\n")
        except OSError as error:
            raise SettingsError(f"{key}_file {path}: {error.strerror}") from None
        except UnicodeDecodeError:
            raise SettingsError(f"{key}_file {path} is not UTF-8") from None


class Login(Secrets, frozen=True):
    username: str | None = None
    password: str | None = None
    password_file: str | None = None


class Credentials(Login, frozen=True):
    """How a client proves who it is, and whom it trusts."""

    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None


class OAuthConfig(Secrets, frozen=True):
    """Where OAUTHBEARER's tokens come from: an endpoint, or a file that something else renews."""

    token_url: str | None = None
    client_id: str | None = None
    client_secret: str | None = None
    client_secret_file: str | None = None
    scope: str | None = None
    audience: str | None = None
    ca_file: str | None = None
    token_file: str | None = None
    extensions: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.token_url is None:
            if self.client_id or self.client_secret or self.client_secret_file:
                raise ValueError("client_id and client_secret need a token_url")
            return
        if self.token_file:
            raise ValueError("set token_url or token_file, not both")
        if not self.client_id or bool(self.client_secret) == bool(self.client_secret_file):
            raise ValueError("token_url needs client_id, and client_secret or client_secret_file")
        url = urlsplit(self.token_url)
        if url.scheme not in ("http", "https") or not url.hostname or "@" in self.token_url:
            raise ValueError("token_url must begin with https:// or http://, and hold no password")
        if self.ca_file and url.scheme != "https":
            raise ValueError("ca_file needs a token_url that begins with https://")


class KerberosConfig(Secrets, frozen=True):
    service_name: str = "kafka"
    keytab: str | None = None


class KafkaSecurity(Credentials, frozen=True):
    protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = "PLAINTEXT"
    sasl_mechanism: Mechanism = "PLAIN"
    oauth: OAuthConfig = field(default_factory=OAuthConfig)
    aws_region: Annotated[str, Meta(pattern=r"^[a-z]+(-[a-z]+)+-\d+$")] | None = None
    kerberos: KerberosConfig = KerberosConfig()

    def __post_init__(self) -> None:
        super().__post_init__()
        # Ignoring these would leave a user believing that the connection is secured.
        mechanism, uses_sasl = self.sasl_mechanism, self.protocol.startswith("SASL")
        if self.username and not uses_sasl:
            raise ValueError("username needs protocol SASL_SSL or SASL_PLAINTEXT")
        if (self.ca_file or self.cert_file) and not self.protocol.endswith("SSL"):
            raise ValueError("ca_file and cert_file need protocol SSL or SASL_SSL")
        own_keys = {
            "OAUTHBEARER": ("oauth", self.oauth != OAuthConfig()),
            "AWS_MSK_IAM": ("aws_region", self.aws_region is not None),
            "GSSAPI": ("kerberos", self.kerberos != KerberosConfig()),
        }
        for owner, (key, is_set) in own_keys.items():
            if is_set and mechanism != owner:
                raise ValueError(f"{key} needs sasl_mechanism {owner}")
        if mechanism in own_keys and not uses_sasl:
            raise ValueError(f"{mechanism} needs protocol SASL_SSL or SASL_PLAINTEXT")
        if mechanism in own_keys and (self.username or self.password or self.password_file):
            raise ValueError(f"{mechanism} takes no username or password")
        if mechanism == "OAUTHBEARER" and not (self.oauth.token_url or self.oauth.token_file):
            raise ValueError("OAUTHBEARER needs oauth.token_url or oauth.token_file")
        if mechanism == "AWS_MSK_IAM" and not (self.aws_region and self.protocol == "SASL_SSL"):
            raise ValueError("AWS_MSK_IAM needs aws_region, and protocol SASL_SSL")
