"""`Pipeline` is the one way into a state. A batch of messages takes these steps through it:

1. Plan: check the teaching messages, and cut the batch into sub-batches where order would matter.
2. Append a sub-batch's labels and forgets to the journal, as one entry.
3. Tag each message just before its own label is learned.
4. Append the novel texts (those that fit no category), and put them in their clusters.

Step 1 is in `plan.py` and changes nothing. The others are in `run.py`. How a stream is divided
into batches changes no result. A bulk import tags nothing, and is planned in `importing.py`.
"""

from knnstream.pipeline.marks import Gap, Span
from knnstream.pipeline.pipeline import Pipeline, Request
from knnstream.pipeline.run import STAGES, Outcome

__all__ = ["STAGES", "Gap", "Outcome", "Pipeline", "Request", "Span"]
