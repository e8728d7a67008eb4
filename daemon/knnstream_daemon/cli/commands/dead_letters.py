"""`knnstream dead-letters`: get back what refused messages would have taught."""

import typer

from knnstream_daemon.cli.options import ConfigOption, StateOption
from knnstream_daemon.cli.terminal import counted, progress
from knnstream_daemon.config.loader import load_config

app = typer.Typer(no_args_is_help=True, help="Recover the labels of refused messages.")


@app.command()
def learn(state: StateOption = None, config_file: ConfigOption = None) -> None:
    """Learn the labels and forgets of the dead letters that the config now accepts.

    Each is learned once, and none undoes a later message. It is safe while daemons run.
    """
    from knnstream_daemon.dead_letters.learning import DeadLetterLearning
    from knnstream_daemon.operations.opening import open_replica
    from knnstream_daemon.stores import open_store

    config = load_config(config_file, state)
    with open_store(config.state) as store:
        summary = DeadLetterLearning(config, open_replica(store, write=True), progress).run()
    print(f"Learned from {counted(summary.learned, 'dead letter')}.")
    if summary.superseded:
        print(f"Already learned, or superseded by a later message: {summary.superseded:,}")
    if summary.unlabelled:
        print(f"Without a label: {summary.unlabelled:,}")
    if summary.refused:
        reasons = ", ".join(f"{name} {count:,}" for name, count in summary.refused.most_common())
        print(f"Still refused: {summary.refused.total():,} ({reasons})")
