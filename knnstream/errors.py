"""The errors that knnstream raises on purpose. Each message is one line that names the cause."""


class KnnstreamError(Exception):
    """Base of every expected failure."""


class InputError(KnnstreamError, ValueError):
    """A message, label, file or command is wrong, and trying again will not help."""


class SettingsError(KnnstreamError, ValueError):
    """A setting is unknown, ill-typed or out of range."""


class SnapshotError(KnnstreamError):
    """A snapshot is cut off, damaged or of a newer format."""
