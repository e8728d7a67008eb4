"""Messages in, results out: the steps of a batch that every command shares.

1. Plan: check the teaching messages, and cut the batch into sub-batches where order would matter.
2. Append a sub-batch's teaching events as one entry, moving the partitions' taught marks.
3. Walk the sub-batch, tagging each message just before its own event is applied.
4. Append its novel texts, moving the observed marks, and place them in their clusters.

Step 1 is in `plan.py` and changes nothing. The others are in `run.py`. How a stream is divided
into batches changes no result.
"""

from knnstream.pipeline.marks import Gap, Span
from knnstream.pipeline.outcome import STAGES, Outcome
from knnstream.pipeline.pipeline import Pipeline

__all__ = ["STAGES", "Gap", "Outcome", "Pipeline", "Span"]
