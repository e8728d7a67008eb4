"""Workbooks as people save them give the messages that they show, or say why not."""

import datetime as dt
import re
import sys
import zipfile

import msgspec
import pytest

from knnstream.errors import InputError, MissingExtra
from knnstream.messages.files import FileOptions, FileReader, tables
from tests.messages.files.reading import read_rows, save
from tests.messages.files.workbooks import (
    Shown,
    edit_part,
    with_openpyxl,
    with_xlsxwriter,
    with_xlwt,
)

HEADER = ["id", "text", "label"]
ROWS = [[1, "退款什么时候到账", "售后/退款"], [2, "快递\n太慢", "物流"]]
MESSAGES = [dict(zip(HEADER, map(str, row), strict=True)) for row in ROWS]
SHEET = "xl/worksheets/sheet1.xml"


@pytest.fixture(params=[with_xlsxwriter, with_openpyxl, with_xlwt])
def make(request, tmp_path):
    """The name says .xlsx even where the content is .xls."""
    return lambda sheets, **how: request.param(tmp_path / "a.xlsx", sheets, **how)


@pytest.fixture
def book(tmp_path):
    return with_xlsxwriter(tmp_path / "a.xlsx", {"工单": [HEADER, *ROWS]})


def read(path, **options):
    return [getattr(row, "fields", None) or row.problem for row in read_rows(path, **options)]


@pytest.mark.parametrize(
    "rows",
    [
        [HEADER, *ROWS],
        [["三月工单"], ["导出", Shown(dt.date(2026, 3, 1), "d/m/yy")], [], HEADER, *ROWS],
        [[], *([None, None, *row] for row in [HEADER, *ROWS])],
        [
            [" ID", "Text ", "ＬＡＢＥＬ"],
            ["1", " 退款什么时候到账 ", "售后/退款"],
            ["2.0", *ROWS[1][1:]],
        ],
        [HEADER, ROWS[0], [], [" "], HEADER, [*ROWS[1], None, "a note beside the table"]],
        [[*HEADER, "amount"], [*ROWS[0], 5], [*ROWS[1], 7], ["合计", None, None, 12]],
    ],
    ids=["clean", "titles", "moved", "as-text", "gaps", "totals"],
)
def test_layouts(make, rows):
    assert read(make({"a": rows})) == MESSAGES


def test_merged_cells_give_their_value_to_each_row(make):
    rows = [
        ["工单"],
        ["top", "sub", "text"],
        ["售后", "退款", "a"],
        [None, "换货", "b"],
        [],
        [None, None, "c"],
    ]
    path = make({"a": [*rows, [None, None, "d"]]}, merges=[(0, 0, 0, 2), (2, 5, 0, 0)])
    labels = [row.get("label") for row in read(path, label_fields=("top", "sub"))]
    assert labels == ["售后/退款", "售后/换货", "售后", None]


def test_a_header_of_two_rows(make):
    rows = [["text", "分类"], [None, "一级", "二级"], ["a", "售后", "退款"]]
    path = make({"a": rows}, merges=[(0, 1, 0, 0), (0, 0, 1, 2)])
    assert read(path, label_fields=("一级", "二级")) == [{"text": "a", "label": "售后/退款"}]


def test_a_first_text_that_is_its_columns_name_is_no_part_of_the_header(make):
    assert read(make({"a": [HEADER, [1, "text", "x"]]})) == [
        {"id": "1", "text": "text", "label": "x"}
    ]


@pytest.mark.parametrize(
    ("cell", "id"),
    [
        (Shown(123, "000000"), "000123"),
        (Shown(1234567, "000"), "1234567"),
        (Shown(123, '"SD-"00\\-000'), "SD-00-123"),
        (Shown(1234, "#,##0.00"), "1234"),
        (Shown(1234, '0" days";[Red]0'), "1234"),
        (123456789012345, "123456789012345"),
        ("12345678901234567890", "12345678901234567890"),
    ],
)
def test_an_id_is_read_as_it_is_shown(make, cell, id):
    assert read(make({"a": [HEADER, [cell, 12315, 7]]})) == [
        {"id": id, "text": "12315", "label": "7"}
    ]


def test_cells_that_the_spreadsheet_has_changed_are_refused(make):
    date = Shown(dt.date(2026, 1, 2), "m-d")
    rows = [HEADER, [1234567890123450, "a", "x"], [1.23e18, "a", "x"], [3, "a", date], [date, "a"]]
    sixteen, nineteen, label, id = read(make({"a": rows}))
    assert "lost digits" in sixteen
    assert "lost digits" in nineteen
    assert "'label' is the date or time 2026-01-02" in label
    assert "'id' is the date" in id


def test_other_columns_keep_their_types(make):
    day, moment = dt.date(2026, 3, 1), dt.datetime(2026, 3, 1, 8, 30, 1)
    cells = [
        Shown(day, 'yyyy"年"m"月"d"日"'),
        Shown(moment, "yyyy-mm-dd hh:mm"),
        Shown(0.5, "h:mm"),
    ]
    cells += [Shown(1.5, "[h]:mm"), Shown(0.25, "0%"), True, None, "a"]
    (row,) = read_rows(make({"a": [[*"abcdefg", "text"], cells]}))
    expected = [day, moment, dt.time(12), dt.timedelta(hours=36), 0.25, True, None, "a"]
    assert list(row.record.values()) == expected


def test_dates_that_count_from_1904(tmp_path):
    rows = [["text", "day"], ["a", Shown(dt.date(2026, 3, 1), "d/m/yy")]]
    (row,) = read_rows(with_xlsxwriter(tmp_path / "a.xlsx", {"a": rows}, date_1904=True))
    assert row.record["day"] == dt.date(2026, 3, 1)


@pytest.mark.parametrize("write", [with_xlsxwriter, with_openpyxl])
def test_a_formula_without_a_value_is_refused_only_where_it_is_read(tmp_path, write):
    rows = [[*HEADER, "sum"], [1, "a", '=IF(A2>0,"x","y")'], [2, "b", "x", "=A3+1"]]
    bad, good = read(write(tmp_path / "a.xlsx", {"a": rows}))
    assert "'label' is a formula that has not been calculated" in bad
    assert good["label"] == "x"
    assert b'"sum":"=A3+1"' in msgspec.json.encode(read_rows(tmp_path / "a.xlsx")[1].record)


@pytest.mark.parametrize(
    ("cell", "label"),
    [
        ('t="str"><f>X()</f><v>物流</v>', "物流"),
        ('t="str"><f>X()</f><v></v>', None),
        ('t="e"><f>X()</f><v>#N/A</v>', None),
        ('t="inlineStr"><is><r><t>物</t></r><r><t>流</t></r><rPh><t>wu</t></rPh></is>', "物流"),
        ('t="inlineStr"><is><t>_xD83D__xDE00_a_x005F_x0041_</t></is>', "😀a_x0041_"),
    ],
)
def test_ways_to_store_a_cell(book, cell, label):
    edit_part(book, SHEET, lambda xml: re.sub(b'(?<=r="C3" ).*?</v>', cell.encode(), xml))
    assert read(book)[1].get("label") == label


def test_prefixed_tags_without_places_under_a_wrong_dimension(book):
    def change(xml):
        xml = re.sub(rb' r="\w+"', b"", xml).replace(b"A1:C3", b"A1")
        return re.sub(rb"<(/?)(?=\w)", rb"<\1x:", xml).replace(b"xmlns=", b"xmlns:x=")

    assert read(edit_part(book, SHEET, change)) == MESSAGES


def test_many_rows_cross_the_pieces_that_are_parsed(tmp_path):
    rows = [[number, f"text {number}", "x"] for number in range(3000)]
    path = with_xlsxwriter(tmp_path / "a.xlsx", {"a": [HEADER, *rows]})
    assert [row["text"] for row in read(path)] == [row[1] for row in rows]


def test_the_only_visible_sheet_with_messages_is_read_and_the_others_are_named(make):
    sheets = {"说明": [["请勿修改"]], "空": [], "旧": [HEADER, [9, "old"]], "工单": [HEADER, *ROWS]}
    files = FileReader([make(sheets, hidden=["旧"])])
    rows = list(files.rows(FileOptions()))
    assert [row.fields for row in rows] == MESSAGES
    assert rows[0].where.endswith("a.xlsx[工单]:2")
    assert "left out '说明', '旧'" in next(iter(files.notes))


def test_several_sheets_need_a_choice(make):
    sheets = {"Jan": [HEADER, ROWS[0]], "Feb": [HEADER, ROWS[1]], "Old": [HEADER, [9, "old"]]}
    path = make(sheets, hidden=["Old"])
    with pytest.raises(InputError, match="'Jan', 'Feb' could each be meant"):
        read(path)
    with pytest.raises(InputError, match="no sheet 'Mar'; the sheets are 'Jan', 'Feb', 'Old'"):
        read(path, sheets=("Mar",))
    assert read(path, sheets=("*",)) == read(path, sheets=("jan", "2")) == MESSAGES
    assert read(path, sheets=("Old",), id_prefix="{sheet}-") == [{"id": "Old-9", "text": "old"}]


def test_a_sheet_without_a_header(make):
    path = make({"a": ROWS})
    assert read(path, columns=tuple(HEADER)) == MESSAGES
    with pytest.raises(InputError, match=r"a.xlsx\[a\]:1: no column 'text' among '1'"):
        read(path)


def test_an_empty_first_cell_does_not_shift_the_columns_that_are_given(make):
    path = make({"a": [[None, "a", "x"], [2, "b", "y"]]})
    assert [row["text"] for row in read(path, columns=tuple(HEADER))] == ["a", "b"]


@pytest.mark.parametrize("name", ["a.csv", "a.xls", "upload"])
def test_a_workbook_under_any_name(book, name):
    assert read(book.rename(book.with_name(name))) == MESSAGES


def test_a_table_under_a_workbooks_name(tmp_path):
    assert read(save(tmp_path, "a.xls", "text\n退款\n")) == [{"text": "退款"}]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("<html><table><tr><td>text", "HTML or XML despite its name"),
        (b"\xd0\xcf\x11\xe0" + "EncryptedPackage".encode("utf-16-le"), "has a password"),
        (b"\xd0\xcf\x11\xe0" + bytes(600), "cut off or damaged"),
    ],
)
def test_what_only_looks_like_a_workbook(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        read(save(tmp_path, "a.xlsx", content))


def test_an_archive_is_to_be_unpacked(tmp_path):
    with zipfile.ZipFile(tmp_path / "export.zip", "w") as archive:
        archive.writestr("admin.jsonl", "{}")
    with pytest.raises(InputError, match=r"export\.zip: .*unpack it"):
        read(tmp_path / "export.zip")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b"</sheetData>", b'<row r="1048576"><c r="XFD1048576"><v>1</v></c></row>', "16,384"),
        (b"</sheetData>", b'<row r="1048577"><c><v>1</v></c></row>', "more than 1,048,576 rows"),
        (b"</sheetData>", b"<row></row>" * 1_100_000, "more than 1,048,576 rows"),
        (b"</sheetData>", b" " * 33_000_000, "a row or a text is larger than"),
        (b"</sheetData>", b'<row><c t="s"><v>99</v></c></row>', "damaged"),
        (b"</sheetData>", b"<row>", "damaged"),
        (b"<worksheet", b'<!DOCTYPE a [<!ENTITY b "c">]>', "declares entities"),
    ],
    ids=range(7),
)
def test_limits_and_damage(book, old, new, cause):
    with pytest.raises(InputError, match=rf"a\.xlsx.*{cause}"):
        read(edit_part(book, SHEET, lambda xml: xml.replace(old, new + old)))


def test_a_part_that_expands_hugely_is_refused_unread(book):
    edit_part(book, "xl/sharedStrings.xml", lambda _: bytes(tables.HARMLESS_BYTES + 1))
    with pytest.raises(InputError, match="limit of 200 times"):
        read(book)


def test_a_long_text_that_every_row_points_to_is_refused(book):
    edit_part(book, "xl/sharedStrings.xml", lambda xml: xml.replace("物流".encode(), b"a" * 10**6))
    rows = b'<row><c t="s"><v>6</v></c></row>' * 50_000
    edit_part(book, SHEET, lambda xml: xml.replace(b"</sheetData>", rows + b"</sheetData>"))
    with pytest.raises(InputError, match="limit of 200 times"):
        read(book)


def test_xls_names_its_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "xlrd", None)
    with pytest.raises(MissingExtra, match="'excel'"):
        read(with_xlwt(tmp_path / "a.xls", {"a": [HEADER]}))
