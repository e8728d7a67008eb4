"""The limit on how far a compressed part of a workbook or a Parquet file may expand."""

from knnstream.errors import InputError

# Real tables expand 5 to 50 times. Below the size, any ratio is harmless.
MAX_RATIO = 200
HARMLESS_BYTES = 100_000_000
# A value that many rows point to takes no more memory than once, so only time is at stake.
HARMLESS_REPEATS = 2_000_000_000


def check_expansion(packed: int, unpacked: int, harmless: int = HARMLESS_BYTES) -> None:
    if unpacked > max(harmless, MAX_RATIO * packed):
        raise InputError(
            f"{packed:,} bytes expand to {unpacked:,}, which is more than the limit of "
            f"{MAX_RATIO} times: if that is real data, save it as CSV"
        )
