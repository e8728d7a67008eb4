"""A small stream of Chinese support messages, for the demo and for trying things out.

The messages are model-written and model-labelled: no customer sent them. Most carry one of
twelve labels in two levels, some carry none, and one corrects an earlier label. Toward the end,
unlabelled questions about prize draws in live streams (直播间抽奖) arrive, a topic never taught.
"""

from pathlib import Path

SAMPLE_STREAM = Path(__file__).with_name("support.jsonl")
MORE_TRAFFIC = SAMPLE_STREAM.with_name("traffic.txt")  # The stream alone makes no term vectors.
