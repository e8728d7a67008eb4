import pytest

from knnstream.messages.files import FileOptions, Format
from knnstream.messages.files.preview import preview
from knnstream.messages.files.writing import write_rows

RECORD = {
    "编号": "20240102000017",
    "问题描述": "退款什么时候到账",
    "工单类别": "售后",
    "渠道": "app",
}


def first(found):
    assert found.problem is None
    return found.rows[0].fields["text"], found.rows[0].fields.get("label")


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".xlsx", ".parquet"])
def test_columns_of_any_name_are_listed_and_proposed(tmp_path, suffix):
    write_rows(path := tmp_path / f"tickets{suffix}", [RECORD])
    found = preview(path, FileOptions())
    assert found.columns == list(RECORD)
    assert first(found) == ("退款什么时候到账", "售后")
    assert len(found.sheets) == (suffix == ".xlsx")


def test_a_choice_stands_unless_the_file_lacks_its_column(tmp_path):
    write_rows(path := tmp_path / "tickets.csv", [RECORD])
    found = preview(path, FileOptions(text_fields=("gone",), label_fields=("渠道",)))
    assert first(found) == ("退款什么时候到账", "app")


def test_a_table_without_a_header(tmp_path):
    (path := tmp_path / "train.txt").write_text("where is my parcel\t7\nrefund please\t2\n")
    found = preview(path, FileOptions(format=Format.TSV), has_header=False)
    assert first(found) == ("where is my parcel", "7")


@pytest.mark.parametrize("name", ["tickets.csv", "tickets.txt"])
def test_another_encoding_is_the_problem(tmp_path, name):
    (path := tmp_path / name).write_bytes("内容,类别\n退款,售后\n".encode("gbk"))
    assert "encoding" in preview(path, FileOptions()).problem
