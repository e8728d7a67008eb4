"""Files that were sent to the server. They wait in a private folder, and not for long."""

import hashlib
import re
import secrets
import shutil
import time
from collections.abc import AsyncIterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from knnstream.errors import InputError, reworded
from knnstream.messages.files import FileOptions, MessageReader
from knnstream.messages.message import Message
from knnstream.state.steps import Steps
from knnstream_daemon.config.schema import MessagesConfig
from knnstream_daemon.web.services.errors import Busy, NotFound
from knnstream_daemon.web.services.shared_model import SharedModel

MAX_UPLOADS = 10
KEPT_SECONDS = 900
MAX_LISTED = 20  # Bad rows that are named.
_NAME_CHARS = 60  # Of four bytes each, they still fit a file system's 255.
_ROWS_A_STEP = 50
# The readers' errors name the options of the command line.
_SWITCHES = {
    "--no-quotes": "quotes=false",
    "--quotes": "quotes=true",
    "`learn --replace`": "replace=true",
}
_OPTION = re.compile(
    r"--((?:text|label|title|id)-field|id-prefix|label-delimiter|null-value|keep-label"
    r"|sheet|columns|encoding|format)\b"
)


@dataclass
class Upload:
    id: str
    name: str
    path: Path
    used_at: float = field(default_factory=time.monotonic)
    digest: bytes = b""
    users: int = 0
    is_for_one_use: bool = False  # Nobody will ask for it again, with other options.

    def reworded(self, text: str) -> str:
        """An error that names the file, and the options, as its sender knows them."""
        new = text.replace(str(self.path), self.name)
        for flag, parameter in _SWITCHES.items():
            new = new.replace(flag, parameter)
        return reworded(text, _OPTION.sub(lambda found: found[1].replace("-", "_"), new))


@dataclass
class BadRows:
    """How many rows could not be used, and where and why for the first of them."""

    upload: Upload
    count: int = 0
    listed: list[tuple[str, str]] = field(default_factory=list)

    def add(self, where: str, problem: str) -> None:
        self.count += 1
        if self.count <= MAX_LISTED:
            self.listed.append((self.upload.reworded(where), self.upload.reworded(problem)))

    def refuse(self, message: Message, problem: str) -> None:
        self.add(f"{message.partition}:{message.offset}", problem)


class Uploads:
    def __init__(self, folder: Path, model: SharedModel, config: MessagesConfig) -> None:
        self._folder = folder
        self._model = model
        self._config = config
        self._uploads: dict[str, Upload] = {}

    async def save(self, name: str, chunks: AsyncIterable[bytes]) -> Upload:
        """The oldest upload that is not in use makes room, if there is none."""
        if len(self._uploads) >= MAX_UPLOADS:
            if not (idle := [each for each in self._uploads.values() if not each.users]):
                raise Busy(f"{MAX_UPLOADS} uploads are in use already: wait for one to end")
            self.drop(min(idle, key=lambda each: each.used_at))
        id, name = secrets.token_hex(8), _file_name(name)
        upload = self._uploads[id] = Upload(id, name, self._folder / id / name)
        digest = hashlib.sha256()
        try:
            upload.path.parent.mkdir()
            with self.using(upload), upload.path.open("wb") as file:
                async for chunk in chunks:
                    file.write(chunk)
                    digest.update(chunk)
        except BaseException:
            self.drop(upload)
            raise
        upload.digest = digest.digest()
        return upload

    def get(self, id: str) -> Upload:
        if id not in self._uploads:
            raise NotFound("the uploaded file is no longer kept: send it again", "no_upload")
        self._uploads[id].used_at = time.monotonic()
        return self._uploads[id]

    def options(self, **chosen: Any) -> FileOptions:
        """The options for reading a file: these, with what the config and the model say."""
        return replace(
            FileOptions(separator=self._model.separator, names=self._config.fields), **chosen
        )

    @contextmanager
    def using(self, upload: Upload) -> Iterator[None]:
        """Keep the file for this long."""
        upload.users += 1
        try:
            yield
        except InputError as error:
            raise InputError(upload.reworded(error.detail)) from None
        finally:
            upload.users -= 1
            upload.used_at = time.monotonic()
            if upload.is_for_one_use:
                self.drop(upload)

    def drop(self, upload: Upload) -> None:
        if not upload.users and upload.id in self._uploads:
            del self._uploads[upload.id]
            shutil.rmtree(upload.path.parent, ignore_errors=True)

    def drop_old(self) -> None:
        for upload in list(self._uploads.values()):
            if time.monotonic() - upload.used_at > KEPT_SECONDS:
                self.drop(upload)


def reading(
    options: FileOptions, categories: set[str], bad: BadRows
) -> Steps[tuple[list[Message], list[str]]]:
    """The messages of the upload that `bad` belongs to, and the notes on how it was read."""
    reader = MessageReader([bad.upload.path], bad.add, _ROWS_A_STEP)
    messages: list[Message] = []
    for batch in reader.batches(options, categories):
        for _, message in batch:
            message.record = None  # It would double the memory.
            messages.append(message)
        yield reader.files.bytes_read, reader.files.total_bytes or 0
    return messages, [bad.upload.reworded(note) for note in reader.files.notes]


def _file_name(name: str) -> str:
    """The last part of a name, without what a file system could take for more than a name.

    >>> _file_name("C:\\\\data\\\\工单.csv"), _file_name("../..")
    ('工单.csv', 'upload')
    """
    last = re.split(r"[/\\]", name)[-1]
    return "".join(filter(str.isprintable, last))[-_NAME_CHARS:].strip(". ") or "upload"
