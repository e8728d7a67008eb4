"""`knnstream run`: start the daemon."""

import logging
import signal
import sys
from typing import Annotated

import typer

from knnstream.errors import KnnstreamError
from knnstream_daemon.cli.options import ConfigOption, StateOption
from knnstream_daemon.config.loader import load_config
from knnstream_daemon.monitoring.logs import start_logging

StartEmpty = Annotated[
    bool,
    typer.Option(
        "--start-empty", help="Begin a new state although the group has read messages before."
    ),
]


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
