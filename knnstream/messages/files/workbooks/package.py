"""The zip archive of an .xlsx workbook: its XML parts, read piece by piece within limits."""

import posixpath
import zipfile
from collections.abc import Iterator
from typing import IO
from urllib.parse import unquote
from xml.etree.ElementTree import Element, TreeBuilder, XMLParser, fromstring

from knnstream.errors import InputError
from knnstream.messages.files.expansion import check_expansion

MAX_SHEET_BYTES = 4_000_000_000
MAX_SHARED_TEXT_BYTES = 1_000_000_000  # These texts are held in memory.
MAX_ELEMENT_BYTES = 32_000_000  # So are one row, and each small part such as the styles.

_CHUNK_BYTES = 1 << 16


class Package:
    def __init__(self, stream: IO[bytes]) -> None:
        self._zip = zipfile.ZipFile(stream)
        self._parts = {
            info.filename.replace("\\", "/").lower(): info for info in self._zip.filelist
        }
        self.packed_bytes = sum(info.compress_size for info in self._zip.filelist)

    def __contains__(self, part: str) -> bool:
        return part.lower() in self._parts

    def links(self, part: str) -> dict[str, tuple[str, str]]:
        """For the id of each link from a part: the kind of its target, and the target."""
        folder, name = posixpath.split(part)
        listing = posixpath.join(folder, "_rels", f"{name}.rels")
        return {
            link.attrib["Id"]: (
                posixpath.basename(link.attrib["Type"]),
                posixpath.normpath(posixpath.join(folder, unquote(link.attrib["Target"]))).lstrip(
                    "/"
                ),
            )
            for link in (self.tree(listing) if listing in self else ())
        }

    def tree(self, part: str) -> Element:
        return fromstring(b"".join(self.chunks(part, MAX_ELEMENT_BYTES)))

    def chunks(self, part: str, limit: int) -> Iterator[bytes]:
        """zipfile gives no more than a part's stated size, so checking that size is enough."""
        info = self._parts[part.lower()]
        check_expansion(info.compress_size, info.file_size)
        if info.file_size > limit:
            raise InputError(f"{part} unpacks to more than {limit:,} bytes: save it as CSV")
        if info.flag_bits & 1:
            raise InputError("the archive has a password: unpack it")
        with self._zip.open(info) as stream:
            while chunk := stream.read(_CHUNK_BYTES):
                yield chunk

    def children(self, part: str, parent: str, limit: int) -> Iterator[Element]:
        """Each child of the element at the path `parent`, which is dropped once it is read."""
        builder = TreeBuilder()
        top = builder.start("top", {})  # Through it, the tree can be reached while it grows.
        parser = XMLParser(target=builder)
        held = 0
        for chunk in self.chunks(part, limit):
            if not len(top) and b"<!DOCTYPE" in chunk:
                raise InputError(f"{part} declares entities, which no spreadsheet does")
            parser.feed(chunk)
            held += len(chunk)
            found = top.find(parent)
            if found is not None and len(found) > 1:
                yield from found[:-1]
                del found[:-1]
                held = 0
            if found is not None and found is not top[0] and found is not top[0][-1]:
                break  # What follows is of no use, and may be large.
            if held > MAX_ELEMENT_BYTES:
                raise InputError(f"a row or a text is larger than {MAX_ELEMENT_BYTES:,} bytes")
        else:
            parser.feed(b"")
            parser.close()
        yield from top.findall(f"{parent}/*")
