"""The people of a state, with the hashes of their tokens, and their browsers' sessions.

They are no part of a backup, so that a restore cannot let in someone who has been removed.
"""

import hashlib
import secrets
import time
from collections.abc import Callable
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from knnstream.errors import InputError
from knnstream_daemon.stores.interface import Tables
from knnstream_daemon.stores.records import SharedRecord

Role = Literal["admin", "labeller", "tagger"]

SESSION_SECONDS = 7 * 86_400
MAX_NAME_CHARS = 100
_SESSIONS_OF_A_TOKEN = 200


class User(Struct, frozen=True):
    name: str
    role: Role


class Session(Struct, frozen=True):
    """It holds only while the token that it was opened with does."""

    token_hash: str
    expires: float
    site: str  # The `Origin` header of its login.


class Team(Struct, frozen=True):
    id: str = ""  # Empty until the first change.
    users: dict[str, User] = {}  # By the hash of the token.
    sessions: dict[str, Session] = {}  # By the hash of the cookie, oldest first.


def hashed(secret: str) -> str:
    """A quick hash will do for a secret that is long and random."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


class People:
    """`team` is as it was last read or changed, which serves while the store is down."""

    def __init__(self, tables: Tables) -> None:
        self._record = SharedRecord(tables, "people", Team, Team())
        self.team = Team()

    def read(self) -> Team:
        team = self._record.read()
        if self.team.id and not team.id:  # The store came back empty, and gets them again.
            return self._change(lambda team: team)
        self.team = team
        return team

    def users(self) -> list[User]:
        return sorted(self.read().users.values(), key=lambda user: user.name.casefold())

    def add(self, name: str, role: Role) -> str:
        """Return their token, which is not kept."""
        name, token = " ".join(name.split()), secrets.token_hex(24)
        if not (0 < len(name) <= MAX_NAME_CHARS and name.isprintable()):
            problem = f"a name must have from 1 to {MAX_NAME_CHARS} printable characters"
            raise InputError(problem, "bad_name", most=MAX_NAME_CHARS)

        def added(team: Team) -> Team:
            if any(user.name.casefold() == name.casefold() for user in team.users.values()):
                problem = f"{name!r} exists already: for a new token or role, remove them first"
                raise InputError(problem, "user_exists", name=name)
            return replace(team, users=team.users | {hashed(token): User(name, role)})

        self._change(added)
        return token

    def remove(self, name: str) -> None:
        def removed(team: Team) -> Team:
            users = {key: user for key, user in team.users.items() if user.name != name}
            if users == team.users:
                raise InputError(f"there is no user {name!r}", "no_user", name=name)
            return replace(team, users=users)

        self._change(removed)

    def open_session(self, token_hash: str, site: str) -> str:
        """Return the secret for its cookie."""
        secret, now = secrets.token_hex(24), time.time()

        def opened(team: Team) -> Team:
            own = [key for key, each in team.sessions.items() if each.token_hash == token_hash]
            ended = set(own[: 1 - _SESSIONS_OF_A_TOKEN])
            sessions = {
                k: s for k, s in team.sessions.items() if s.expires > now and k not in ended
            }
            sessions[hashed(secret)] = Session(token_hash, now + SESSION_SECONDS, site)
            return replace(team, sessions=sessions)

        self._change(opened)
        return secret

    def end_session(self, key: str) -> None:
        self._change(
            lambda team: replace(
                team, sessions={k: s for k, s in team.sessions.items() if k != key}
            )
        )

    def _change(self, changed: Callable[[Team], Team]) -> Team:
        first = self.team if self.team.id else Team(secrets.token_hex(4))
        self.team = self._record.change(lambda team: changed(team if team.id else first))
        return self.team
