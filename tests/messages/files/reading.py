"""Read a file that a test has written."""

from knnstream.messages.files import FileOptions, FileReader, MessageReader


def read_rows(path, **options):
    return list(FileReader([path]).rows(FileOptions(**options)))


def save(folder, name, content):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def read_messages(path, categories=(), **options):
    """Return the messages, and the problem of each bad row by its line."""
    problems = {}

    def note(where, problem):
        problems[int(where.rpartition(":")[2])] = problem

    batches = MessageReader([path], note).batches(FileOptions(**options), {"": categories})
    return [message for batch in batches for _, message in batch], problems
