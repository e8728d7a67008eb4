import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from knnstream.errors import InputError
from tests.messages.files.reading import read_rows


@pytest.fixture
def read(tmp_path):
    def write_and_read(table, **options):
        pq.write_table(pa.table(table), tmp_path / "part-0", row_group_size=100_000)
        rows = read_rows(tmp_path / "part-0", **options)
        return [getattr(row, "fields", None) or row.problem for row in rows]

    return write_and_read


def test_types_as_data_frames_leave_them(read):
    table = {
        "id": [1.0, float("nan"), 3.0, None],
        "Text": pa.array(["退款".encode(), b"b", None, None]),
        "label": pa.array(["售后", None, None, None]).dictionary_encode(),
    }
    assert read(table) == [
        {"id": "1", "text": "退款", "label": "售后"},
        {"text": "b"},
        {"id": "3", "text": ""},
    ]


def test_long_ids_lists_and_nested_fields(read):
    table = {"id": [2**63 - 1], "ticket": [{"body": "退款"}], "labels": [["None", "物流"]]}
    assert read(table, text_fields=("ticket.body",)) == [
        {"id": "9223372036854775807", "text": "退款", "labels": ["None", "物流"]}
    ]


def test_bad_rows_leave_their_neighbours(read):
    rounded, undecoded, good = read({"id": [1.2e18, 2, 3], "text": [b"a", b"\xff", b"c"]})
    assert ("lost digits" in rounded, "not UTF-8" in undecoded, good["text"]) == (True, True, "c")


def test_times_that_python_cannot_hold_do_not_stop_the_reading(read):
    times = {"ns": pa.array([1], pa.timestamp("ns")), "far": pa.array([2**31 - 1], pa.date32())}
    assert read({"text": ["a"], **times}) == [{"text": "a"}]


def test_hugging_face_classes_get_their_names(read):
    features = {"text": {"_type": "Value"}, "label": {"names": ["售后", "物流"]}}
    notes = {"huggingface": json.dumps({"info": {"features": features}})}
    table = pa.table({"text": ["a", "b"], "label": [1, -1]}, metadata=notes)
    assert read(table) == [{"text": "a", "label": "物流"}, {"text": "b"}]


@pytest.mark.parametrize("as_list", [lambda x: [x], lambda x: {"feature": x, "_type": "List"}])
def test_hugging_face_features_may_be_lists_and_structs(read, as_list):
    classes = {"names": ["售后", "物流"], "_type": "ClassLabel"}
    features = {"words": as_list({}), "label": classes, "meta": {"tags": as_list(classes)}}
    columns = {"text": ["a"], "words": [["a"]], "label": [1], "meta": [{"tags": [0, 1]}]}
    table = pa.table(
        columns, metadata={"huggingface": json.dumps({"info": {"features": features}})}
    )
    assert read(table) == [{"text": "a", "label": "物流"}]
    assert read(table, label_fields=("meta.tags",)) == [{"text": "a", "labels": ["售后", "物流"]}]


@pytest.mark.parametrize("partitions", [None, ["label"]])
def test_a_folder_of_parts_is_one_table(tmp_path, partitions):
    rows = [{"text": "a", "label": "售后/退款"}, {"text": "b", "label": "物流"}, {"text": "c"}]
    for number, row in enumerate(rows):
        table = pa.Table.from_pylist([row], pa.schema({"text": "string", "label": "string"}))
        name = f"part-0000{number}-{{i}}.snappy.parquet"
        pq.write_to_dataset(table, tmp_path, partitions, basename_template=name)
    (tmp_path / "_SUCCESS").touch()
    (tmp_path / "._SUCCESS.crc").touch()
    assert sorted((row.fields for row in read_rows(tmp_path)), key=str) == rows


def test_the_columns_are_listed_if_none_is_the_text(read):
    with pytest.raises(InputError, match="no column 'text' among 'id', 'content'"):
        read({"id": [1], "content": ["a"]})


def test_a_small_file_that_repeats_one_huge_value_is_refused(read):
    column = pa.DictionaryArray.from_arrays(pa.array([0] * 10_000), ["a" * 900_000])
    with pytest.raises(InputError, match="limit of 200 times"):
        read({"text": column})
