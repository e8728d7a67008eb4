"""What cannot be read is named by file, line and cause."""

import gzip
import json
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from knnstream.errors import InputError
from knnstream.messages.files import BadRow, FileReader, Row
from tests.messages.files.reading import read_rows, save


def read(tmp_path, name, content, **options):
    return read_rows(save(tmp_path, name, content), **options)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"text": "cut', "not a JSON object"),
        (b"[]", "not a JSON object"),
        (b"[" * 100_000, "nested more than"),
        ('{"text": "退款"}'.encode("gbk"), "--encoding"),
        (b'{"content": "a"}', "--text-field"),
        (b'{"id": 1.2345678901234567e18, "text": "a"}', "lost digits"),
        (b'{"text": "' + b"a" * 9_000_000 + b'"}', "longer than 4,000,000"),
    ],
    ids=range(7),
)
def test_bad_json_line_leaves_its_neighbours(tmp_path, line, cause):
    first, bad, last = read(tmp_path, "a.jsonl", b'{"text": "a"}\n' + line + b'\n{"text": "b"}')
    assert bad.where.endswith("a.jsonl:2")
    assert cause in bad.problem
    assert (first.fields["text"], last.fields["text"], last.line) == ("a", "b", 3)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"2,slow, dear,x", "4 cells under 3 columns"),
        (b"2,slow", "2 cells under 3 columns"),
        (b'2,"slow" and dear,x', "quote"),
        (b"1.23457E+17,slow,x", "rounded"),
        (b"2,slow,x|y", "--label-delimiter '|'"),
        ("2,退款,x".encode("gbk"), "--encoding"),
    ],
)
def test_bad_table_row_leaves_its_neighbours(tmp_path, line, cause):
    first, bad, last = read(
        tmp_path, "a.csv", b'id,text,labels\n1,"a\nb",x\n' + line + b"\n3,c,y\n"
    )
    assert bad.where.endswith("a.csv:4")
    assert cause in bad.problem
    assert (first.line, last.line) == (2, 5)


@pytest.mark.parametrize("layout", ['{{"text": "退"}}\n{}', '[{{"text": "退"}},\n{}]'])
@pytest.mark.parametrize(
    ("item", "cause"),
    [
        ('{"text": "退", "label": NaN}', "write null"),
        ("{'text': 'a'}", "json.dumps"),
        ("// note", "no comments"),
        ('{"text": “退”}', "plain quotes"),
        ('{"text": "a",}', "comma"),
    ],
)
def test_invalid_json_is_told_its_cause(tmp_path, layout, item, cause):
    try:
        problem = read(tmp_path, "a.json", layout.format(item))[-1]
    except InputError as error:
        problem = error
    assert "a.json:2: " in str(problem)
    assert cause in str(problem)


@pytest.mark.parametrize("indent", [None, 1])
def test_an_array_that_is_cut_anywhere_is_refused(tmp_path, indent):
    whole = json.dumps([{"text": '"}]', "meta": {"a": [True]}}] * 2, indent=indent)
    for end in range(1, len(whole)):
        with pytest.raises(InputError, match=r"a\.json:\d+: .*JSON"):
            read(tmp_path, "a.json", whole[:end])


def test_half_an_emoji_in_an_array_is_one_bad_row(tmp_path):
    bad, good = read(tmp_path, "a.json", '[\n{"text": "\\ud83d cut"},\n{"text": "b"}]')
    assert (bad.where[-2:], "surrogate" in bad.problem, good.line) == (":2", True, 3)


def test_open_quote_says_how_much_it_took(tmp_path):
    (bad,) = read(tmp_path, "a.csv", 'id,text\n1,"a\n2,b\n3,c\n')
    assert bad.where.endswith(":2")
    assert "up to 4" in bad.problem


@pytest.mark.parametrize(
    ("row", "cause"), [("a,,耳机", "'top' is empty"), ("a,数码,MP3/MP4", "model.separator")]
)
def test_bad_levels(tmp_path, row, cause):
    (bad,) = read(tmp_path, "a.csv", f"text,top,sub\n{row}\n", label_fields=("top", "sub"))
    assert cause in bad.problem


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("a.csv", "导出\nid,content,label\n1,a,b\n", {}, r"a.csv:2: no column 'text'.*'content'"),
        ("a.csv", "text,label\na,b\n", {"label_fields": ("kind",)}, "a.csv:1: no column 'kind'"),
        ("a.csv", "text,label,label\na,b,c\n", {}, "a.csv:1: 'label', 'label' could each be"),
        ("a.csv", "内容,类别\n".encode("gbk"), {"text_fields": ("内容",)}, "a.csv:1: not UTF-8"),
        ("a.csv", "text\na\n".encode("utf-16"), {}, "a.csv:1: .*--encoding"),
        ("a.txt", "text\na\n".encode("utf-16-le"), {}, "a.txt:1: .*--encoding"),
        ("a.csv", "text\na\n", {"encoding": "klingon"}, "'klingon' is not a text encoding"),
        ("a.csv", "a,b,c\n", {"columns": ("text", "label")}, "a.csv:1: .*2 cells of --columns"),
        ("a.jsonl", '{"text": "a"}\n', {"id_fields": ("key",)}, "no row has the field 'key'"),
        ("a.json", '[\n{"text": "a"},\n{"text": b}\n]', {}, "a.json:3: not valid JSON"),
        ("a.json", '[\n{"text": "a"},\n', {}, "a.json:2: the JSON is cut off"),
        ("a.jsonl.gz", gzip.compress(b'{"text": "a"}\n' * 99)[:-9], {}, "cut off or damaged"),
        ("a.csv.gz", gzip.compress(b"text\n" + b"a\n" * 99_999)[:-9], {}, "cut off or damaged"),
        ("a.xlsx", b"PK\x03\x04...", {}, "cut off or damaged"),
        ("a.parquet", b"PAR1\x15\x04\x15\xa0", {}, "Parquet file is cut off"),
        ("a.csv.xz", b"\xfd7zXZ\0", {}, "compressed with xz"),
        ("a.json", '[\n{"text": "退款"}]'.encode("gbk"), {}, "a.json:2: not UTF-8"),
        ("a.json", '[{"text": "' + "a" * 4_200_000, {}, "a.json:1: the item is longer"),
        ("a.json", '[{"x": ' + "[" * 1_000_000, {}, "a.json:1: .*nested more than"),
    ],
    ids=range(19),
)
def test_unreadable_file(tmp_path, name, content, options, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, name, content, **options)


def test_missing_file_is_refused_before_any_is_read(tmp_path):
    with pytest.raises(InputError, match=r"nothing\.csv: No such file"):
        FileReader([tmp_path, tmp_path / "nothing.csv"])


def test_table_inside_a_folder_is_not_one_message(tmp_path):
    (tmp_path / "train.csv").write_text("text,label\na,b\n")
    (bad,) = read_rows(tmp_path)
    assert "name this file itself" in bad.problem


def test_folder_unpacked_with_the_wrong_encoding(tmp_path):
    folder = tmp_path / os.fsdecode("售后".encode("gbk"))
    folder.mkdir()
    (folder / "1.txt").write_text("a")
    (bad,) = read_rows(tmp_path)
    assert "name is not UTF-8" in bad.problem


def test_an_empty_array_is_a_bad_line_but_a_good_document(tmp_path):
    bad, _ = read(tmp_path, "a.jsonl", '[]\n{"text": "a"}\n')
    assert bad.problem == "not a JSON object"
    assert read(tmp_path, "a.json", "[]\n") == []


PIECES = [*'{}[]",;\t\n\r:\\ \0', "text", "id", "label", "labels", "1e999", "退", '{"text":']


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(
    content=st.lists(st.sampled_from(PIECES), max_size=25).map("".join),
    start=st.sampled_from(["", "id,text,labels\n", "[\n"]),
    name=st.sampled_from(["a.csv", "a.json", "a.txt"]),
)
def test_any_content_gives_rows_or_a_clear_error(tmp_path_factory, content, start, name):
    try:
        rows = read(tmp_path_factory.getbasetemp(), name, start + content)
    except InputError as error:
        assert name in str(error)
    else:
        assert all(isinstance(row, BadRow) or (isinstance(row, Row) and row.fields) for row in rows)
