"""`knnstream run` and `knnstream serve`: the two commands that go on until they are stopped."""

import logging
import signal
import sys
import threading
import webbrowser
from contextlib import ExitStack
from typing import Annotated

import typer
from msgspec.structs import replace

from knnstream.atomic import scratch_folder
from knnstream.errors import KnnstreamError, needs_extra
from knnstream_daemon.cli.options import ConfigOption, StateOption
from knnstream_daemon.config.loader import load_config
from knnstream_daemon.config.schema import Config, KafkaConfig, TeacherConfig
from knnstream_daemon.monitoring.logs import start_logging
from knnstream_daemon.operations.pacing import collect_seldom

StartEmpty = Annotated[
    bool,
    typer.Option(
        "--start-empty", help="Begin a new state although the group has read messages before."
    ),
]

# A request needs the interpreter several times, and a job keeps it for this long each time.
_SWITCH_SECONDS = 0.0005


def run(
    config_file: ConfigOption = None,
    state: StateOption = None,
    start_empty: StartEmpty = False,
) -> None:
    """Tag the input topic and learn from its labels, until stopped."""
    # Until the loop runs there is no batch to finish, so SIGTERM just exits.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    config = load_config(config_file, state)
    start_logging(config.log)

    from knnstream_daemon.service.startup import run_daemon

    try:
        run_daemon(config, start_empty)
    except KnnstreamError:
        raise
    except Exception:
        logging.getLogger("knnstream").critical("stopped by a bug in knnstream", exc_info=True)
        raise typer.Exit(1) from None


def serve(
    config_file: ConfigOption = None,
    state: StateOption = None,
    port: Annotated[
        int | None, typer.Option(min=0, max=65_535, help="Default: serve.port of the config.")
    ] = None,
    open_browser: Annotated[
        bool, typer.Option("--open", help="Open the console in a browser, logged in.")
    ] = False,
    sample: Annotated[
        bool, typer.Option("--sample", help="Try it on the bundled sample. Nothing is kept.")
    ] = False,
    start_empty: StartEmpty = False,
) -> None:
    """Serve the HTTP API and the console, until stopped."""
    if sample and state:
        raise typer.BadParameter("--sample has a state of its own: leave out --state")
    with ExitStack() as stack:
        if sample:
            state = str(stack.enter_context(scratch_folder()) / "sample.db")
        config = load_config(config_file, state)
        if sample:  # It has nothing to do with the config's topics or its teacher.
            config = replace(config, kafka=KafkaConfig(), teacher=TeacherConfig())
        if port is not None:
            config = replace(config, serve=replace(config.serve, port=port))
        _run(config, open_browser, sample, start_empty)


def _run(config: Config, open_browser: bool, sample: bool, start_empty: bool) -> None:
    with needs_extra("serve", "knnstream serve"):
        from knnstream_daemon.web.server import open_server, teach_part_of_sample

    # Until it listens there is no request to finish, so SIGTERM just exits.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    start_logging(config.log)
    to_review = teach_part_of_sample(config) if sample else []
    with open_server(config, start_empty) as server:

        def announce() -> None:
            fields = {"url": server.url, "state": server.services.model.store.name}
            logging.getLogger("knnstream").info("serving", extra=fields)
            print(f"Console and API: {server.url}", flush=True)
            if config.serve.token is None:
                own = "Log in with your own token: see `knnstream users list`."
                print(f"Token: {server.token}" if server.token else own, flush=True)
            if open_browser:
                code = f"?code={server.sessions.new_code()}" if server.token else ""
                link = f"{server.url}/login{code}"
                threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()

        for stop in (signal.SIGTERM, signal.SIGINT):
            signal.signal(stop, lambda *_: server.stop())
        sys.setswitchinterval(_SWITCH_SECONDS)
        collect_seldom()
        server.run(announce, to_review)
