"""Kafka, state stores, metrics, configuration and the command line around `knnstream`."""

import os
import weakref
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from knnstream import Classifier


def connect(state: str | os.PathLike[str], **options: Any) -> "Classifier":
    """A `Classifier` on a live state: a file's path or a Redis URL. A missing one is created.

    It sees what daemons, servers and commands teach, and they see what it teaches. The keyword
    arguments are the keys of the config's `state` section, such as `prefix`.
    """
    # These load the compiler, which --help should not wait for.
    from knnstream import Classifier
    from knnstream_daemon.operations.live import connected

    pipeline = connected({"url": os.fspath(state), **options})
    classifier = Classifier.from_pipeline(pipeline)
    weakref.finalize(classifier, pipeline.close)
    return classifier
