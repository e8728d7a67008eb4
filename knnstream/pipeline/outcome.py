"""What the pipeline reports about a batch."""

from msgspec import Struct, field

from knnstream.messages.message import BadMessage
from knnstream.results import Category, Result

STAGES = ("journal", "tag", "learn", "discover")


class Outcome(Struct):
    """What became of a batch. Positions are those of its messages.

    `results` has None for a message that is refused or asks for no result. `taught` lists the
    messages whose teaching events were journalled now, which leaves out redelivered ones.
    """

    results: list[Result | None]
    refused: dict[int, BadMessage] = {}
    taught: list[int] = []
    births: list[Category] = []  # the categories that were discovered in this batch
    repeated_births: list[Category] = []  # those that redelivered messages caused the first time
    segmented: dict[int, str] = {}  # the words of each message that was tagged
    encoded: int = 0  # how many of those needed the encoder for their answer
    seconds: dict[str, float] = field(default_factory=lambda: dict.fromkeys(STAGES, 0.0))
