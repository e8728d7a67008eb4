"""An id or a label means the same from Kafka, from each kind of file, and in the library."""

import csv
import io
import json
from decimal import Decimal

import pytest

from knnstream import InputError
from knnstream.limits import MAX_JSON_DEPTH
from knnstream.messages import arguments
from knnstream.messages.parser import Parser
from tests.messages.files.reading import read_messages, save


def from_file(path):
    messages, problems = read_messages(path)
    if problems:
        raise InputError(*problems.values())
    return messages[0]


@pytest.fixture(params=["kafka", "jsonl", "array", "csv", "library"])
def read(request, tmp_path):
    """`read(id, label)` takes two JSON values as source text, and returns the id and labels."""

    def run(id, label):
        record = f'{{"id": {id}, "text": "退款", "label": {label}}}'
        values = json.loads(record, parse_float=Decimal)
        if request.param == "library":
            (document,) = arguments.storable_documents(["退款"], [values["id"]], None, ())
            return document.id, arguments.labels_of(values["label"], "/")
        if request.param == "kafka":
            message = Parser().parse(record.encode())
        elif request.param == "csv":
            id, label = (json.loads(each) if each[0] == '"' else each for each in (id, label))
            table = io.StringIO()
            csv.writer(table).writerows([["id", "text", "label"], [id, "退款", label]])
            message = from_file(save(tmp_path, "a.csv", table.getvalue()))
        else:
            content = f"[{record}]" if request.param == "array" else record
            message = from_file(save(tmp_path, "a.json", content))
        if message.teaching is None:
            raise InputError("a label is missing")
        return message.document.id, message.teaching.labels

    return run


@pytest.mark.parametrize(
    ("written", "spelled"),
    [
        ("1.10", "1.10"),
        ("7.00", "7"),
        ("1e+05", "100000"),
        ("1.2345678E7", "12345678"),
        ("12345678901234567890123", "12345678901234567890123"),
        ('"007"', "007"),
        ('"12e45"', "12e45"),
    ],
)
def test_numbers(read, written, spelled):
    assert read(written, written) == (spelled, (spelled,))


@pytest.mark.parametrize(
    "id",
    [
        "1.23457e+18",
        "1.23457E+11",
        "1.38E+10",
        "123457000000.0",
        "1234567890123456768.0",
        '"1.23457e+18"',
        '"1,23457E+17"',
    ],
)
def test_an_id_that_lost_digits_is_refused(read, id):
    with pytest.raises(InputError, match="lost digits"):
        read(id, '"a"')


def test_a_rounded_id_that_was_once_stored_can_be_forgotten():
    assert Parser().parse(b'{"id": "1.23457e+18", "forget": true}').teaching.id == "1.23457e+18"


@pytest.mark.parametrize(
    "label",
    [
        '{"choices":["物流","投诉"]}',
        "{'choices': ['物流', '投诉']}",
        '["\\u7269\\u6d41", "投诉"]',
        "['物流' '投诉']",
        "['物流'\n '投诉']",
        "('物流', '投诉')",
        "{'物流', '投诉'}",
        'c("物流", "投诉")',
    ],
)
def test_a_list_that_became_a_string(read, label):
    assert read("1", json.dumps(label))[1] == ("物流", "投诉")


@pytest.mark.parametrize("label", ["[Bug]", "(other)", "[A] or [B]", "[don't know]", "C#", "none"])
def test_a_label_with_brackets_or_marks_is_itself(read, label):
    assert read("1", json.dumps(label))[1] == (label,)


@pytest.mark.parametrize(
    "label",
    [
        "[物流, 投诉]",
        "{物流,投诉}",
        '[{"name": "物流"}]',
        '{"物流": 1}',
        "[np.str_('物流')]",
        "[“物流”]",
    ],
)
def test_any_other_structure_is_refused_by_name(read, label):
    with pytest.raises(InputError, match=r"物流.* is neither a label nor a list"):
        read("1", json.dumps(label))


@pytest.mark.parametrize("label", ["#N/A", "\\N", "NULL", "nan", "#REF!", "[]"])
def test_a_missing_value_is_no_label(read, label):
    with pytest.raises(InputError, match="label is missing"):
        read("1", json.dumps(label))


@pytest.mark.parametrize("label", ["[0, 1, 0]", "[1, 0]", '"[0. 0. 1.]"'])
def test_an_indicator_row_is_refused(read, label):
    with pytest.raises(InputError, match="indicator"):
        read("1", label)


@pytest.mark.parametrize("layout", ["{}", "[{}]"])
def test_a_file_has_the_same_limit_on_nesting(tmp_path, layout):
    def nested(depth):
        record = '{"text": "t", "x": ' + "[" * (depth - 1) + "]" * (depth - 1) + "}"
        return from_file(save(tmp_path, "a.json", layout.format(record)))

    assert nested(MAX_JSON_DEPTH).document.text == "t"
    with pytest.raises(InputError, match="nested more than"):
        nested(MAX_JSON_DEPTH + 1)
