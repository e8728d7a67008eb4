"""The console: pages for the people who label, rendered on the server.

`pages/` has the handlers, `templates/` their HTML and `static/` the styles and the script. The
pages only draw what `web/services/` does, and get their Chinese from `knnstream/translation/`.
"""

from litestar import Router
from litestar.datastructures import CacheControlHeader
from litestar.di import Provide
from litestar.static_files import create_static_files_router

from knnstream_daemon.web.console.pages import categories, examples, files, overview, review, team
from knnstream_daemon.web.console.rendering import (
    STATIC_FOLDER,
    problem_page,
    static_path,
    templates,
)
from knnstream_daemon.web.console.visit import begin_visit
from knnstream_daemon.web.gate import handlers_in

__all__ = ["problem_page", "router"]

_PAGES = (categories, examples, files, overview, review, team)
_YEAR_SECONDS = 365 * 86_400


def router() -> Router:
    for name in templates().list_templates():  # So that no first visit waits for the compiler.
        templates().get_template(name)
    static = create_static_files_router(
        static_path(), [STATIC_FOLDER], cache_control=CacheControlHeader(max_age=_YEAR_SECONDS)
    )
    return Router(
        "/",
        route_handlers=[static, *handlers_in(*_PAGES)],
        dependencies={"visit": Provide(begin_visit)},
        include_in_schema=False,
    )
