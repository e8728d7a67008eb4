"""The keys with which a client proves who it is, as every service's section has them."""

from pathlib import Path

from msgspec import Struct

from knnstream.errors import SettingsError


class Secrets(Struct, frozen=True, forbid_unknown_fields=True):
    """A section whose values must not show when it is printed."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}(...)"


class Login(Secrets, frozen=True):
    username: str | None = None
    password: str | None = None
    password_file: str | None = None

    def __post_init__(self) -> None:
        if self.password and self.password_file:
            raise ValueError("set password or password_file, not both")

    def read_password(self) -> str | None:
        if self.password_file is None:
            return self.password
        return read_secret("password_file", self.password_file)


class Credentials(Login, frozen=True):
    """How a client proves who it is, and whom it trusts."""

    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None


def read_secret(key: str, path: str) -> str:
    try:
        return Path(path).read_text(encoding="utf-8-sig").rstrip("\r\n")
    except OSError as error:
        raise SettingsError(f"{key} {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SettingsError(f"{key} {path} is not UTF-8") from None
