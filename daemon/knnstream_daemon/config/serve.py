"""The `serve` section of config.yaml."""

import re
from typing import Annotated

from msgspec import Meta, Struct

Name = Annotated[str, Meta(min_length=1)]
Port = Annotated[int, Meta(ge=0, le=65_535)]


class ServeConfig(Struct, frozen=True, forbid_unknown_fields=True):
    host: Name = "127.0.0.1"
    port: Port = 8400
    token: Name | None = None
    tag_token: Name | None = None
    allowed_hosts: tuple[Name, ...] = ()
    metrics_port: Port | None = None

    def __post_init__(self) -> None:
        for key, token in (("token", self.token), ("tag_token", self.tag_token)):
            if token is not None and not re.fullmatch(r"[!-~]([ -~]*[!-~])?", token):
                raise ValueError(
                    f"{key} must fit in an HTTP header: ASCII, with no white space around it"
                )
        if self.token is not None and self.token == self.tag_token:
            raise ValueError("tag_token must differ from token, or it could do everything")
        if any(re.search(r"[/*\s]", host) for host in self.allowed_hosts):
            raise ValueError("allowed_hosts takes plain names, such as labels.example.com")

    def __repr__(self) -> str:
        return "ServeConfig(...)"
