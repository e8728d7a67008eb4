"""Labels such as N/A, which are a category to some and a missing value to others."""

import pytest

from knnstream import Classifier
from knnstream.errors import InputError
from knnstream.messages.parser import Parser


@pytest.mark.parametrize("label", ["N/A", "NA", "-"])
def test_a_table_is_asked_about_only_until_the_category_exists(cli, tmp_path, label):
    table = tmp_path / "labels.csv"
    learn = ("learn", table, "--state", tmp_path / "state.db")
    table.write_text(f"text,label\nno answer applies,{label}\n")
    assert "--keep-label" in cli(*learn).err
    assert cli(*learn, f"--keep-label={label}").code == 0
    table.write_text(f"text,label\nnor does one here,{label}\nbut this is new,billing\n")
    assert cli(*learn, "--dry-run", f"--null-value={label}").out.startswith("1 added")
    assert cli(*learn).out.startswith("2 added")


def test_not_applicable_is_a_category_where_null_can_be_written():
    message = Parser().parse(b'{"text": "no answer applies", "label": "N/A"}')
    assert message.teaching.labels == ("N/A",)


def test_the_library_says_how_to_teach_a_label_that_reads_as_missing():
    classifier = Classifier()
    with pytest.raises(InputError, match="put it in a list"):
        classifier.learn_one("a null pointer", "null")
    classifier.learn_one("a null pointer", ["null"])
    assert [category.label for category in classifier.categories()] == ["null"]
