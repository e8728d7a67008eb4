import subprocess
import sys

WITHOUT_TYPER = """
import sys

sys.modules["typer"] = sys.modules["rich"] = None

from knnstream.messages.parser import Parser
from knnstream.pipeline import Pipeline
from knnstream.pipeline.importing import ImportPlan
from knnstream.pruning import remove, surplus
from knnstream.state.steps import finish
from knnstream_daemon.config.loader import load_config
from knnstream_daemon.operations.live import open_pipeline
from knnstream_daemon.operations.opening import open_or_create, read_state
from knnstream_daemon.stores import open_store

config = load_config(state=sys.argv[1])
rows = [{"text": text, "label": "refund"} for text in ("refund please", "refund my order please")]
with open_store(config.state) as store:
    replica = open_or_create(store, config, write=True)
    events, _ = ImportPlan(map(Parser().parse_fields, rows), print).changes(replica.model)
    finish(Pipeline(replica).importing(events, "rows"))
    remove(replica, surplus(list(replica.model.examples.values()), replica.model.settings, keep=1))
with open_pipeline(config.state) as pipeline:
    finish(pipeline.curating(pipeline.model.rename("refund", "billing", "token", ())))
print([example.labels for example in read_state(config.state).model.examples.values()])
"""


def test_a_state_is_imported_into_pruned_curated_and_read_without_the_command_line(tmp_path):
    command = [sys.executable, "-c", WITHOUT_TYPER, tmp_path / "state.db"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.stderr, done.stdout.splitlines()) == ("", ["[('billing',)]"])
