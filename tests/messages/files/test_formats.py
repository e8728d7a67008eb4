"""Every way of saving the same three messages must read the same."""

import gzip
import json

import pytest

from knnstream.messages.fields import FieldNames
from knnstream.messages.files import Format, Row
from tests.messages.files.reading import read_rows

MESSAGES = [
    {"id": "1", "text": "退款什么时候到账", "label": "售后/退款"},
    {"id": "2", "text": '快递三天没有更新, 说是"在路上"', "label": "物流/延误"},
    {"id": "3", "text": "登录收不到\n验证码"},
]
JSONL = "".join(json.dumps(message, ensure_ascii=False) + "\n" for message in MESSAGES)
BODY = (
    "1¦退款什么时候到账¦售后/退款\n"
    '2¦"快递三天没有更新, 说是""在路上"""¦物流/延误\n'
    '3¦"登录收不到\n验证码"¦\n'
)


def table(delimiter=",", header="id¦text¦label\n", body=BODY):
    return (header + body).replace("¦", delimiter)


def fields(path, **options):
    rows = read_rows(path, **options)
    assert all(isinstance(row, Row) for row in rows), rows
    return [row.fields for row in rows]


SAVED = {
    "clean.jsonl": JSONL,
    "lines.json": JSONL,
    "no-suffix": JSONL,
    "blank-lines.jsonl": "\n" + JSONL.replace("}\n", "}\n  \n"),
    "joined.jsonl": JSONL.replace("\n{", "\n\ufeff{"),
    "key-case.jsonl": JSONL.replace('"label"', '"Label"').replace('"text"', '"TEXT"'),
    "numbers.jsonl": JSONL.replace('"1"', "1").replace('"2"', "2.0"),
    "array.json": json.dumps(MESSAGES),
    "indented.json": json.dumps(MESSAGES, indent=2, ensure_ascii=False),
    "array.jsonl": json.dumps(MESSAGES, indent=2),
    "from-jq": "".join(json.dumps(message, indent=2) + "\n" for message in MESSAGES),
    "wrapped.json": JSONL.replace(', "text"', ',\n "text"'),
    "clean.csv": table(),
    "CAPITALS.CSV": table(),
    "table.txt": table("\t"),
    "tabs.tsv": table("\t"),
    "semicolons.csv": table(";"),
    "spaces.csv": table(", "),
    "numbers.csv": table(body=BODY.replace("1¦", "1.0¦")),
    "header.csv": table(header=" ID ¦Text ¦ＬＡＢＥＬ\n"),
    "title.csv": table(";", header="sep=;\n工单导出, 三月¦¦\n¦¦\n\nid¦text¦label\n"),
    "wrapped-names.csv": table(";", header='5" screens\n"id\n"¦text¦"label\n\n"\n'),
    "empty-rows.csv": table(body="¦¦\n" + BODY + "\n¦¦\n"),
    "trailing.csv": table(header="id¦text¦label¦\n", body=BODY.replace("款\n", "款¦\n")),
    "header-again.csv": table(body=BODY.replace("2¦", "id¦text¦label\n2¦")),
}


@pytest.mark.parametrize("name", SAVED)
@pytest.mark.parametrize("way", ["plain", "windows", "mac", "gzip"])
def test_same_messages(tmp_path, name, way):
    text = SAVED[name]
    data = {
        "plain": text.encode(),
        "windows": text.replace("\n", "\r\n").encode("utf-8-sig"),
        "mac": text.rstrip("\n").replace("\n", "\r").encode(),
        "gzip": gzip.compress(text.encode()),
    }[way]
    path = tmp_path / (name + ".gz" * (way == "gzip"))
    path.write_bytes(data)
    assert fields(path) == MESSAGES


@pytest.mark.parametrize("encoding", ["gbk", "gb18030", "utf-16"])
def test_named_encoding(tmp_path, encoding):
    path = tmp_path / "a.csv"
    path.write_text(table(), encoding=encoding)
    assert fields(path, encoding=encoding) == MESSAGES


def test_one_column_a_level(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text(
        "工单号,Subject,内容,一级,二级\n7,急,退钱,售后,退款\n8,,太差,投诉,\n9,,你好,,\n"
    )
    assert fields(
        path,
        id_fields=("工单号",),
        id_prefix="t-",
        title_fields=("subject",),
        text_fields=("内容",),
        label_fields=("一级", "二级"),
    ) == [
        {"id": "t-7", "title": "急", "text": "退钱", "label": "售后/退款"},
        {"id": "t-8", "text": "太差", "label": "投诉"},
        {"id": "t-9", "text": "你好"},
    ]


def test_nested_fields_and_aliases(tmp_path):
    path = tmp_path / "a.jsonl"
    path.write_text('{"id": 1, "body": {"content": "退钱"}, "kind": 0}\n{"id": 2, "text": "好"}\n')
    assert fields(path, names=FieldNames(text="body.content", label="kind")) == [
        {"id": "1", "text": "退钱", "label": "0"},
        {"id": "2", "text": "好"},
    ]


def test_table_without_a_header(tmp_path):
    path = tmp_path / "train.txt"
    path.write_text('又慢,又贵\t3\n"好"东西\t0\n')
    rows = fields(path, columns=("text", "label"))
    assert [(row["text"], row["label"]) for row in rows] == [("又慢,又贵", "3"), ('"好"东西', "0")]


def test_single_column_keeps_its_commas(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text('text\n又慢,又贵\n"好,快"\n')
    assert [row["text"] for row in fields(path)] == ["又慢,又贵", "好,快"]


@pytest.mark.parametrize(
    ("cell", "delimiter"), [("a|b", "|"), ('"[""a"", ""b""]"', None), ("\"['a', 'b']\"", None)]
)
def test_several_labels_in_a_cell(tmp_path, cell, delimiter):
    path = tmp_path / "a.csv"
    path.write_text(f"id,text,labels\n1,又慢又贵,{cell}\n")
    assert fields(path, label_delimiters=tuple(delimiter or ()))[0]["labels"] == ["a", "b"]


def test_corrections_in_a_table(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("id,text,label,forget\n1,,物流,\n2,,,TRUE\n3,,,\n")
    assert fields(path) == [
        {"id": "1", "label": "物流"},
        {"id": "2", "forget": True},
        {"id": "3", "text": ""},
    ]
    path.write_text("id,label\n1,物流\n")
    assert fields(path) == [{"id": "1", "label": "物流"}]


def test_plain_text(tmp_path):
    (tmp_path / "a.txt").write_text("[哈哈]真好\n\n退钱 \n")
    assert fields(tmp_path / "a.txt") == [{"text": "[哈哈]真好"}, {"text": "退钱"}]


def test_format_text_reads_json_as_text(tmp_path):
    path = tmp_path / "log.json"
    path.write_text('{"level": "error"}\n')
    assert fields(path, format=Format.TEXT)[0]["text"] == '{"level": "error"}'


def test_folder_for_each_category(tmp_path):
    for name, text in {"售后/退款/1.txt": "退钱\r\n快点", "物流/1.txt": "太慢"}.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_bytes(text.encode("gbk"))
    (tmp_path / "物流/.DS_Store").write_bytes(b"\0\xff")
    (tmp_path / "物流/Thumbs.db").write_bytes(b"\0\xff")
    assert sorted(
        fields(tmp_path, encoding="gbk", id_fields=("path",)), key=lambda row: row["id"]
    ) == [
        {"id": "售后/退款/1.txt", "text": "退钱\n快点", "label": "售后/退款"},
        {"id": "物流/1.txt", "text": "太慢", "label": "物流"},
    ]


@pytest.mark.parametrize(("suffix", "content"), [("csv", table()), ("json", JSONL)])
def test_folder_of_a_tables_parts(tmp_path, suffix, content):
    for name in (f"part-00000-c000.{suffix}", f"part-00001-c000.{suffix}"):
        (tmp_path / name).write_text(content)
    (tmp_path / "_SUCCESS").touch()
    assert fields(tmp_path) == MESSAGES * 2


def test_spaces_before_a_line_end_stay_inside_a_quoted_text(tmp_path):
    (tmp_path / "a.csv").write_text('id,text\n1,"a \n""b"" \nc" \n')
    assert fields(tmp_path / "a.csv") == [{"id": "1", "text": 'a \n"b" \nc'}]


def test_array_longer_than_the_line_limit(tmp_path):
    messages = [{"id": str(number), "text": "退款" * 500} for number in range(1500)]
    path = tmp_path / "a.json"
    path.write_text(json.dumps(messages))
    assert path.stat().st_size > 8_000_000
    assert fields(path) == messages


@pytest.mark.parametrize(
    ("suffix", "content"), [("csv", "text\nlate\n"), ("json", '{"text": "late"}')]
)
def test_the_folders_of_a_tables_parts_give_a_column(tmp_path, suffix, content):
    (tmp_path / "label=delivery").mkdir()
    (tmp_path / "label=delivery" / f"part-00000-c000.{suffix}").write_text(content)
    assert fields(tmp_path) == [{"text": "late", "label": "delivery"}]
