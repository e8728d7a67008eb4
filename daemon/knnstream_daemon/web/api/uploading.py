"""Takes a file as a request's body, with the options of docs/files.md in its query."""

from typing import Any

from litestar.di import Provide
from litestar.params import FromQuery

from knnstream.messages.files import FileOptions, Format
from knnstream_daemon.web.api.bodies import FILE, takes
from knnstream_daemon.web.api.document import PROBLEMS
from knnstream_daemon.web.api.shapes import Injected
from knnstream_daemon.web.limits import MAX_UPLOAD_BYTES
from knnstream_daemon.web.problems import Refusal
from knnstream_daemon.web.services import Services
from knnstream_daemon.web.services.uploads import Upload
from knnstream_daemon.web.sessions import AnyRequest

Many = FromQuery[list[str] | None]  # a parameter that may be repeated


async def _file_options(
    services: Injected,
    text_field: Many = None,
    label_field: Many = None,
    title_field: Many = None,
    id_field: Many = None,
    id_prefix: FromQuery[str] = "",
    label_delimiter: Many = None,
    null_value: Many = None,
    keep_label: Many = None,
    sheet: Many = None,
    columns: FromQuery[str] = "",
    quotes: FromQuery[bool | None] = None,
    encoding: FromQuery[str] = "utf-8",
    format: FromQuery[Format | None] = None,
) -> FileOptions:
    return services.uploads.options(
        format=format,
        encoding=encoding,
        sheets=tuple(sheet or ()),
        columns=tuple(name.strip() for name in columns.split(",")) if columns else (),
        quotes=quotes,
        text_fields=tuple(text_field or ()),
        title_fields=tuple(title_field or ()),
        id_fields=tuple(id_field or ()),
        id_prefix=id_prefix,
        label_fields=tuple(label_field or ()),
        label_delimiters=tuple(label_delimiter or ()),
        null_values=tuple(null_value or ()),
        kept_labels=tuple(keep_label or ()),
    )


# For the decorator of a handler that takes a file, and its `options` as a parameter.
TAKES_A_FILE: dict[str, Any] = {
    "status_code": 202,
    "responses": PROBLEMS,
    "operation_class": takes(FILE),
    "request_max_body_size": MAX_UPLOAD_BYTES,
    "dependencies": {"options": Provide(_file_options)},
}


async def save_upload(services: Services, request: AnyRequest, name: str) -> Upload:
    if request.content_type[0].startswith("multipart/"):
        raise Refusal(400, "bad_request", "send the file itself as the body, not a form")
    services.jobs.check_room()
    upload = await services.uploads.save(name, request.stream())
    upload.is_for_one_use = True
    return upload
