"""Times the library for benchmarks/speed.py, on the files of the present folder.

It makes only calls that every version has. The argument names a clock of the `time` module.
"""

import gc
import json
import sys
import time
from pathlib import Path

from knnstream import Classifier

BATCH = 500


def main():
    clock, classifier = getattr(time, sys.argv[1]), Classifier.load("backup")
    messages = list(map(json.loads, Path("messages.jsonl").read_bytes().splitlines()))
    texts, ids = ([each[field] for each in messages] for field in ("text", "id"))
    calls = {
        "tag_many": lambda part: classifier.tag_many(texts[part]),
        "observe_many": lambda part: classifier.observe_many(texts[part], ids[part]),
    }
    classifier.tag_one(texts[0])  # Loads the kernels and the dictionary.
    took = {}
    for name, call in calls.items():
        gc.collect()
        started = clock()
        for start in range(0, len(texts), BATCH):
            call(slice(start, start + BATCH))
        took[name] = clock() - started
    print(json.dumps(took))


if __name__ == "__main__":
    main()
