"""What is written reads back the same, and a spreadsheet changes none of it."""

import csv
import datetime as dt
import sys
from decimal import Decimal

import openpyxl
import pyarrow.parquet as pq
import pytest
from msgspec import Raw

from knnstream.errors import InputError, MissingExtra
from knnstream.events import Learn
from knnstream.messages.files.writing import SUFFIXES, write_examples, write_rows
from tests.messages.files.reading import read_messages, read_rows
from tests.texts import without_origins

TEXTS = ["=1+1", "+86 退款", "-_-", "@客服", '=HYPERLINK("x")', "'=a", 'a, "b";\nc\td', "<r>😀</r>"]
TEXTS += ["_x0041_\x01", "http://example.com", "合计", "text"]
EXAMPLES = [
    *(Learn(f"t{number}", text, ("售后/退款",)) for number, text in enumerate(TEXTS)),
    Learn("12345678901234567890", "a", ("物流", "投诉"), "=title"),
    Learn("007", "b", ("None",)),
    Learn("12e45", "c", ("1.0",)),
    Learn("-5", "d", ("3/4",)),
]


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("examples", [EXAMPLES, []], ids=len)
def test_examples_read_back(tmp_path, suffix, examples):
    write_examples(tmp_path / f"a{suffix}", examples)
    messages, problems = read_messages(tmp_path / f"a{suffix}")
    assert (without_origins(each.teaching for each in messages), problems) == (examples, {})
    assert [path.name for path in tmp_path.iterdir()] == [f"a{suffix}"]


def test_csv_marks_its_encoding_and_what_must_stay_text(tmp_path):
    guarded = ["=1", "+1", "-a", "@a", "\r=1", "＝1", "123456789012", 10**18, "007", "1e5", "3/4"]
    plain = ["中文", "-5", -1.5, "0", "0.5", "13800138000", "2026-03-01", "a=b"]
    plain += ["-", "-1,200.50", "-5%", "-1.5e-05", "010-12345678", "SD-000123"]
    guarded += ["-1+1", "--1", "+8613800138000"]
    write_rows(tmp_path / "a.csv", [{"=x": each} for each in guarded + plain])
    assert (tmp_path / "a.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    with (tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as file:
        cells = [cell for (cell,) in csv.reader(file)]
    assert cells == [f"\t{each}" for each in ["=x", *guarded]] + list(map(str, plain))


def test_a_workbook_keeps_types_and_holds_no_formula(tmp_path):
    moment = dt.datetime(2026, 3, 1, 8, 30)
    same = ["=1+1", "007", 7, 0.5, True, moment, moment.time(), None]
    changed = {
        2**60: "1152921504606846976",
        Decimal("1.10"): 1.1,
        Decimal("0.12345678901234567890"): "0.12345678901234567890",
        moment.replace(tzinfo=dt.UTC): "2026-03-01 08:30:00+00:00",
        dt.date(1800, 1, 1): "1800-01-01",
        float("inf"): "inf",
    }
    write_rows(tmp_path / "a.xlsx", [{"a": each} for each in [*same, *changed]])
    cells = openpyxl.load_workbook(tmp_path / "a.xlsx").active["A"][1:]
    assert [cell.value for cell in cells] == [*same, *changed.values()]
    assert "f" not in {cell.data_type for cell in cells}


def test_parquet_gives_a_column_the_type_that_all_its_values_share(tmp_path):
    day = dt.date(2026, 3, 1)
    first = {"int": 1, "float": 1, "mixed": 1, "long": 2**60, "day": day, "list": ["a"], "at": day}
    last = {
        "float": Raw("0.5"),
        "mixed": "a",
        "long": 0.5,
        "at": dt.datetime(2026, 3, 1, 8),
        "late": True,
    }
    write_rows(tmp_path / "a.parquet", [first] * 600 + [last])
    table = pq.read_table(tmp_path / "a.parquet")
    assert list(map(str, table.schema.types)) == [
        *("int64", "double", "string", "string", "date32[day]"),
        *("list<element: string>", "timestamp[us]", "bool"),
    ]
    assert (len(table), table["long"][0].as_py()) == (601, str(2**60))


def test_a_text_too_long_for_a_cell_goes_on_in_further_columns(tmp_path):
    records = [{"text": "😀" * 16_384, "n": 1}, {"text": "a" * 32_767, "n": 2}]
    write_rows(tmp_path / "a.xlsx", records)
    assert list(openpyxl.load_workbook(tmp_path / "a.xlsx").active.values) == [
        ("text", "text (continued 1)", "n"),
        ("😀" * 16_383, "😀", 1),
        ("a" * 32_767, None, 2),
    ]
    assert [row.record for row in read_rows(tmp_path / "a.xlsx")] == records


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([{"a": "x"}] * 10, "more than 9 rows"),
        ([dict.fromkeys(map(str, range(16_385)))], "more than 16,384 columns"),
    ],
)
def test_what_a_workbook_cannot_hold_leaves_the_old_file(tmp_path, monkeypatch, rows, cause):
    monkeypatch.setattr("knnstream.messages.files.writing.MAX_ROWS", 10)
    (tmp_path / "a.xlsx").write_text("old")
    with pytest.raises(InputError, match=cause):
        write_rows(tmp_path / "a.xlsx", rows)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("suffix", "library", "extra"),
    [(".xlsx", "xlsxwriter", "excel"), (".parquet", "pyarrow", "parquet")],
)
def test_a_missing_extra_is_named(tmp_path, monkeypatch, suffix, library, extra):
    monkeypatch.setitem(sys.modules, library, None)
    monkeypatch.delitem(sys.modules, "knnstream.messages.files.parquet", False)
    with pytest.raises(MissingExtra, match=f"'{extra}'"):
        write_rows(tmp_path / f"a{suffix}", [])
