"""`knnstream tag`: results for the messages of files or of a pipe."""

from knnstream_daemon.cli.commands.tag.command import tag

__all__ = ["tag"]
