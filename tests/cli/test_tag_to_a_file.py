"""`tag -o` keeps each row and column of its input, and adds the result."""

import datetime as dt
from decimal import Decimal

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from knnstream.messages.files.writing import SUFFIXES
from tests.cli.message_files import STARTERS, from_lines, to_lines, write
from tests.messages.files.workbooks import Shown, with_xlsxwriter

REFUND = "退款多久能到账"


@pytest.fixture
def tag(cli, tmp_path):
    state = tmp_path / "state.db"
    cli("learn", write(tmp_path / "starters.jsonl", STARTERS), "--state", state)
    return lambda *arguments, **more: cli("tag", "--state", state, *arguments, **more)


def load(path):
    """The rows, as another library reads them."""
    table = {
        ".csv": lambda: pd.read_csv(path, dtype=str),
        ".xlsx": lambda: pd.read_excel(path, dtype=str, engine="openpyxl"),
        ".parquet": lambda: pd.read_parquet(path),
        ".jsonl": lambda: pd.json_normalize(from_lines(path.read_text()), sep="_"),
    }[path.suffix]()
    return table.astype(object).fillna("")


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("mode", [[], ["--learn"]])
def test_every_row_stays_in_its_place(tag, tmp_path, suffix, mode):
    rows = [
        f"a,{REFUND},售后/退款,north",
        "b,too,many,cells,here",
        ",,,",
        "ghost,,物流,",
        'c,"x"y,,',
    ]
    source, target = tmp_path / "in.csv", tmp_path / f"out{suffix}"
    source.write_text("\n".join(["id,text,label,shop", *rows, f"d,{REFUND},,south"]))
    code, out, err = tag(source, "-o", target, *mode)
    assert (code, out, "Wrote 6 rows" in err) == (1, "", True)
    table = load(target)
    assert list(table["id"]) == ["a", "b", "", "ghost", "", "d"]
    assert list(table["label"]) == ["售后/退款", "many", "", "物流", "", ""]
    assert list(table["result_label"]) == ["售后/退款", "", "", "", "", "售后/退款"]
    assert list(map(bool, table["result_error"])) == [False, True, False, bool(mode), True, False]
    assert (table["column 5"][1], table["unread"][4]) == ("here", 'c,"x"y,,')


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_the_output_reads_as_the_input_did_and_can_be_tagged_again(cli, tag, tmp_path, suffix):
    rows = [
        {"id": 2**62, "ticket": {"body": f"={REFUND}"}, "label": ["售后/退款", "投诉"]},
        {"id": "007", "ticket": {"body": REFUND}},
    ]
    source, first, second = (tmp_path / name for name in ("in.jsonl", f"1{suffix}", f"2{suffix}"))
    field = "--text-field", "ticket.body"
    tag(write(source, rows), "-o", first, *field)
    assert tag(first, *field) == tag(source, *field)

    other = "--state", tmp_path / "other.db"
    cli("learn", source, *other, *field)
    assert cli("learn", first, *other, *field).out == "0 added, 0 relabelled, 1 unchanged\n"

    assert "result2" in tag(first, "-o", second, *field).err
    assert list(load(second)["result2_label"]) == list(load(first)["result_label"])


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_clash_in_a_late_row_renames_the_result_in_all(tag, tmp_path, suffix):
    rows = [{"text": REFUND}] * 600 + [{"text": REFUND, "Result": "a", "Result Label": "b"}]
    tag("-o", tmp_path / f"out{suffix}", stdin=to_lines(rows))
    table = load(tmp_path / f"out{suffix}")
    assert (set(table["result2_label"]), table["Result Label"][600]) == ({"售后/退款"}, "b")


def test_parquet_columns_are_copied_exactly(tag, tmp_path):
    columns = {
        "text": pa.array([REFUND, None], pa.large_string()),
        "at": pa.array([1, None], pa.timestamp("ns", "Asia/Shanghai")),
        "price": pa.array([Decimal("1.10"), None], pa.decimal128(9, 2)),
        "small": pa.array([1, None], pa.uint8()),
        "nested": [{"a": [1.5]}, None],
        "shop": pa.array(["north", None]).dictionary_encode(),
    }
    source = tmp_path / "in.parquet"
    pq.write_table(pa.concat_tables([pa.table(columns)] * 400), source, row_group_size=300)
    assert tag(source, source, "-o", tmp_path / "out.parquet").code == 0
    written, original = pq.read_table(tmp_path / "out.parquet"), pq.read_table([source, source])
    assert written.select(list(columns)).schema == original.schema
    assert written.select(list(columns)).to_pylist() == original.to_pylist()
    assert written["result_label"].to_pylist() == ["售后/退款", None] * 800


def test_a_workbook_keeps_its_values_and_their_types(tag, tmp_path):
    moment = dt.datetime(2026, 3, 1, 8, 30)
    row = [Shown(7, "000"), REFUND, Shown(moment, "d/m/yy h:mm"), 1.5, True]
    rows = [["三月"], ["id", "text", "at", "price", "paid"], row, [], ["合计", None, None, 1.5]]
    tag(with_xlsxwriter(tmp_path / "in.xlsx", {"a": rows}), "-o", tmp_path / "out.xlsx")
    written = openpyxl.load_workbook(tmp_path / "out.xlsx").active.values
    assert [row[:6] for row in written] == [
        ("id", "text", "at", "price", "paid", "result_label"),
        ("007", REFUND, moment, 1.5, True, "售后/退款"),
        (None,) * 6,
        ("合计", None, None, 1.5, None, None),
    ]


def test_a_workbook_on_a_pipe(tag, tmp_path):
    book = with_xlsxwriter(tmp_path / "in.xlsx", {"a": [["text"], [REFUND]]})
    assert from_lines(tag(stdin=book.read_bytes()).out)[0]["label"] == "售后/退款"


def test_a_table_without_rows_keeps_its_columns(tag, tmp_path):
    tag("--format", "csv", "-o", tmp_path / "out.csv", stdin="id,text\n")
    assert list(load(tmp_path / "out.csv"))[:3] == ["id", "text", "result_label"]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("in.csv", "would replace what is being read"),
        ("link.csv", "would replace what is being read"),
        ("folder/out.csv", "is inside"),
        ("out.xls", "must end in .csv, .xlsx, .parquet or .jsonl"),
        ("nowhere/out.csv", "folder is missing"),
    ],
)
def test_outputs_that_are_refused(tag, tmp_path, name, cause):
    source = tmp_path / "in.csv"
    source.write_text("text\na\n")
    (tmp_path / "link.csv").symlink_to(source)
    (tmp_path / "folder").mkdir()
    code, _, err = tag(source, tmp_path / "folder", "-o", tmp_path / name)
    assert (code, cause in err, source.read_text()) == (1, True, "text\na\n")


def test_an_input_that_breaks_off_leaves_the_old_output(tag, tmp_path):
    (tmp_path / "out.csv").write_text("old")
    code, _, _ = tag("-o", tmp_path / "out.csv", stdin='[{"text": "a"},\n{"text": ')
    assert (code, (tmp_path / "out.csv").read_text()) == (1, "old")


def test_standard_output_can_hold_whole_rows(tag, monkeypatch):
    monkeypatch.setenv("KNNSTREAM_MESSAGES__RESULT_FIELD", "tags")
    (row,) = from_lines(tag(stdin=f"text,shop\n{REFUND},north\n").out)
    assert (row["shop"], row["tags"]["label"]) == ("north", "售后/退款")


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_the_ids_of_json_are_read_back_from_a_table(tag, tmp_path, monkeypatch, suffix):
    monkeypatch.setenv("KNNSTREAM_MESSAGES__FIELDS__ID", "no")
    monkeypatch.setenv("KNNSTREAM_MESSAGES__FIELDS__TEXT", "body")
    ids = ["1", "1.0", "null", " 2"]
    source = write(tmp_path / "in.jsonl", [{"no": id, "body": REFUND} for id in ids])
    assert tag(source, "-o", output := tmp_path / f"out{suffix}").code == 0
    assert [result["id"] for result in from_lines(tag(output).out)] == ids
