"""`knnstream dead-letters`: get back what refused messages would have taught."""

from knnstream_daemon.cli.terminal import counted, progress
from knnstream_daemon.config.schema import Config


def learn(config: Config) -> None:
    """Learn the labels and forgets of the dead letters that the config now accepts.

    Each is learned once, and none undoes a later message. It is safe while daemons run.
    """
    from knnstream_daemon.dead_letters import DeadLetterLearning
    from knnstream_daemon.operations.opening import open_state

    with open_state(config.state, write=True) as (_, replica):
        summary = DeadLetterLearning(config, replica, progress).run()
    print(f"Learned from {counted(summary.learned, 'dead letter')}.")
    if summary.superseded:
        print(f"Already learned, or superseded by a later message: {summary.superseded:,}")
    if summary.unlabelled:
        print(f"Without a label: {summary.unlabelled:,}")
    if summary.refused:
        reasons = ", ".join(f"{name} {count:,}" for name, count in summary.refused.most_common())
        print(f"Still refused: {summary.refused.total():,} ({reasons})")
