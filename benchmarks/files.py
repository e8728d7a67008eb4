"""`knnstream tag` on big files, as a command: its gain from a second core, and its memory.

The model has 10,000 headlines of thucnews-titles. The files hold those of weibo-hot-stream.
ROWS in the environment sets a smaller size, for a trial.
"""

import filecmp
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import partial
from itertools import cycle
from pathlib import Path

import xlsxwriter

from benchmarks.support.corpora import Data, header, main, row, texts
from benchmarks.support.timing import medians
from knnstream.messages.files.writing import write_rows

COMMAND = [sys.executable, "-m", "knnstream_daemon"]
# A new process's peak starts at its parent's size, so a small one stands between.
MEASURED = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


@contextmanager
def workplace(data: Data) -> Iterator[tuple[Path, list[object]]]:
    """A folder, and the command that tags with the model in it."""
    with tempfile.TemporaryDirectory() as name:
        state = ["--state", Path(name) / "state.db"]
        train = data.folder / "thucnews-titles" / "train.jsonl.gz"
        subprocess.run([*COMMAND, "learn", train, *state], check=True, capture_output=True)
        yield Path(name), [*COMMAND, "tag", *state]


def headlines(data: Data, count: int) -> Iterator[tuple[int, str]]:
    numbers = range(int(os.environ.get("ROWS", count)))
    return zip(numbers, cycle(texts(data.read("weibo-hot-stream", "train"))))


def cores(data: Data) -> None:
    """A million JSON lines, from the command's start to its end, pinned to one core and to two."""
    available = sorted(os.sched_getaffinity(0))
    with workplace(data) as (folder, tag):
        source = folder / "in.jsonl"
        write_rows(source, ({"id": id, "text": text} for id, text in headlines(data, 1_000_000)))

        def run(count: int) -> None:
            os.sched_setaffinity(0, available[:count])
            with (folder / str(count)).open("wb") as output:
                subprocess.run([*tag, source], stdout=output, check=True)
            os.sched_setaffinity(0, available)

        took = medians({count: partial(run, int(count)) for count in "12"}, repeats=3)
        header("cores", "seconds", "times as fast as one")
        for count, seconds in took.items():
            row(count, seconds, f"{took['1'] / seconds:.2f}")
        assert filecmp.cmp(folder / "1", folder / "2", shallow=False)


def memory(data: Data) -> None:
    """Peak resident memory of `tag --jobs 1 -o`, on 500,000 rows of four columns."""
    start = datetime(2026, 3, 1)
    rows = [
        {"id": id, "text": f"{text} {id}", "at": start + timedelta(seconds=id), "price": id / 4}
        for id, text in headlines(data, 500_000)
    ]
    with workplace(data) as (folder, tag):
        write_rows(folder / "one-row.csv", rows[:1])
        write_rows(folder / "rows.parquet", rows)
        # With shared texts, as Excel saves it, which costs a reader the most.
        options = {"default_date_format": "yyyy-mm-dd hh:mm"}
        with xlsxwriter.Workbook(folder / "rows.xlsx", options) as book:
            sheet = book.add_worksheet()
            sheet.write_row(0, 0, rows[0])
            for number, each in enumerate(rows, 1):
                sheet.write_row(number, 0, each.values())
        header("file", "peak MB")
        for name in ("one-row.csv", "rows.xlsx", "rows.parquet"):
            command = [*tag, "--jobs", "1", folder / name, "-o", folder / f"tagged-{name}"]
            kilobytes = subprocess.check_output([sys.executable, "-c", MEASURED, *command])
            row(name, round(int(kilobytes) * 1024 / 1e6))


if __name__ == "__main__":
    main(__doc__, [cores, memory])
