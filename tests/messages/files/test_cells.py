"""Cells and columns that are easily misread."""

import gzip

import pytest

from knnstream.errors import InputError
from knnstream.messages.fields import FieldNames
from tests.messages.files.reading import read_messages, save


@pytest.fixture
def read(tmp_path):
    return lambda content, name="a.csv", **options: read_messages(
        save(tmp_path, name, content), **options
    )


def labels(messages):
    return [message.teaching and message.teaching.labels for message in messages]


def texts(messages):
    return [message.document.text for message in messages]


@pytest.mark.parametrize("mark", ["#", "|", "、", " & ", " ", "+"])
def test_a_label_made_of_other_labels_is_refused_wherever_they_stand(read, mark):
    table = f"text,label\na,物流{mark}投诉\n" + "b,物流\n" * 600 + "c,投诉\n"
    _, problems = read(table)
    assert list(problems) == [2]
    assert f"--label-delimiter {mark.strip() or mark!r}" in problems[2]
    assert labels(read(table, label_delimiters=(mark,))[0])[0] == ("物流", "投诉")
    for option in ({"label_delimiters": ("",)}, {"kept_labels": (f"物流{mark}投诉",)}):
        assert labels(read(table, **option)[0])[0] == (f"物流{mark}投诉",)


def test_the_parts_of_a_joined_label_may_be_taught_already(read):
    assert read("text,label\na,物流#投诉\n")[1] == {}
    assert list(read("text,label\na,物流#投诉\n", categories={"物流", "投诉"})[1]) == [2]


def test_labels_that_only_resemble_joined_ones_pass(read):
    names = ["C", "C#", "a", "b", "a/b", "a-b", "a_b", "a & c"]
    messages, _ = read("text,label\n" + "".join(f"t,{name}\n" for name in names))
    assert labels(messages) == [(name,) for name in names]


@pytest.mark.parametrize("cell", ["NA", "None", "-", "#NV"])
def test_a_cell_that_may_be_a_category_or_no_label(read, cell):
    table = f"text,label\na,{cell}\n"
    assert "--null-value" in read(table)[1][2]
    assert labels(read(table, null_values=(cell,))[0]) == [None]
    assert labels(read(table, kept_labels=(cell,))[0]) == [(cell,)]


def test_missing_values_in_the_other_columns(read):
    table = "id,title,text,top,sub,forget\n\\N,\\N,a,售后,#N/A,\\N\n\\N,NULL,b,\\N,\\N,0.0\n"
    messages, _ = read(table, label_fields=("top", "sub"))
    assert labels(messages) == [("售后",), None]
    assert len({message.document.id for message in messages}) == 2
    assert {message.document.title for message in messages} == {""}


def test_several_labels_on_the_last_level_share_their_parent(read):
    options = {"label_fields": ("top", "sub"), "label_delimiters": ("|",)}
    messages, problems = read("text,top,sub\na,物流,延误|破损\nb,物流|售后,延误\n", **options)
    assert labels(messages) == [("物流/延误", "物流/破损")]
    assert "'top' holds several labels" in problems[3]


def test_an_array_of_a_database_with_a_comma_as_delimiter(read):
    messages, _ = read('text,label\na,"{x,y}"\nb,{x}\n', label_delimiters=(",",))
    assert labels(messages) == [("x", "y"), ("x",)]


@pytest.mark.parametrize("header", ["Labels,Labels,Labels", "Labels,Labels.1,Labels.2"])
@pytest.mark.parametrize("named", [(), ("labels",)])
def test_repeated_label_columns_are_several_labels(read, header, named):
    table = f"Summary,{header},Comment,Comment\na,x,y,z,,\nb,x,,,,\nc,,,,,\n"
    messages, _ = read(table, text_fields=("Summary",), label_fields=named)
    assert labels(messages) == [("x", "y", "z"), ("x",), None]


def test_labels_that_are_ignored_cannot_spoil_a_row(read):
    messages, problems = read("text,label,label,labels\na,NA,[x; y],x|y\n", ignore_labels=True)
    assert (texts(messages), problems) == (["a"], {})


def test_repeated_options_are_all_read(read):
    table = "shop,no,subject,body\nnorth,1,退款,没到账\nsouth,1,,太慢\n"
    messages, _ = read(table, text_fields=("subject", "body"), id_fields=("shop", "no"))
    assert texts(messages) == ["退款\n没到账", "太慢"]
    assert [message.document.id for message in messages] == ["north:1", "south:1"]


def test_a_column_is_copied_however_it_is_spelled(read):
    (message,), _ = read("text,Created At\na,today\n", copy=("created_at",))
    assert message.copied == {"created_at": "today"}


@pytest.mark.parametrize("record", ['"id": 1, "label": "a"', '"title": "急"'])
def test_a_text_under_another_name_is_not_dropped(read, record):
    _, problems = read(f'{{{record}, "content": "退款"}}', "a.jsonl")
    assert "no 'text' among" in problems[1]
    assert "'content'" in problems[1]


def test_a_missing_column_goes_by_its_name_in_the_config(read):
    with pytest.raises(InputError, match="no column 'body' or 'text' among 'id', 'content'"):
        read("id,content\n1,a\n", names=FieldNames(text="body"))


def test_a_row_of_totals_or_units_is_not_a_message(read):
    messages, problems = read('id,text,amount\n,,EUR\n1,Total,5\n合计,,"1,205.50"\n')
    assert (texts(messages), problems) == (["Total"], {})
    assert "row of totals" in read("text,label\na,1\nb,1\nTotal,2\n")[1][4]


def test_a_header_below_a_title_that_names_the_text_is_no_message(read):
    _, problems = read("Review\n\nid,review,label\n1,a,x\n", text_fields=("review",))
    assert "looks like the header" in problems[3]


UNQUOTED = ['"Best" is a lie', "fine", "too slow", 'the screen is 5"']


def table(delimiter, rows):
    lines = [["id", "text", "label"], *([str(n), row, "abcd"[n]] for n, row in enumerate(rows))]
    return "".join(delimiter.join(line) + "\n" for line in lines)


@pytest.mark.parametrize("delimiter", "\t|,;")
def test_two_stray_quotes_do_not_swallow_the_rows_between(read, delimiter):
    rows = ['"never again', *UNQUOTED[1:]]
    messages, problems = read(table(delimiter, rows))
    assert messages == []
    assert "up to 5" in problems[2]
    assert texts(read(table(delimiter, rows), quotes=False)[0]) == rows
    assert len(read(table(delimiter, rows), quotes=True)[0]) == 1


@pytest.mark.parametrize("rows", [UNQUOTED, ['"open', "a", '"open too', "b"], ['"open', "a"]])
def test_quotes_that_cannot_be_quoting_are_text_between_tabs(read, rows):
    assert texts(read(table("\t", rows))[0]) == rows


@pytest.mark.parametrize("delimiter", "\t,")
def test_a_quoted_text_of_several_lines_with_commas_is_one(read, delimiter):
    messages, _ = read(table(delimiter, ['"你好,请问\n怎么退款,谢谢"']))
    assert texts(messages) == ["你好,请问\n怎么退款,谢谢"]


@pytest.mark.parametrize(
    ("start", "filler", "cause"),
    [
        (b'text,label\n"open', b"aaaa,b\n", "a.csv.gz:2: a quote is not closed within"),
        (b'text,label\n"open', b"a", "a.csv.gz:2: the line is longer"),
    ],
)
def test_a_runaway_row_ends_the_reading_without_coming_to_its_end(read, start, filler, cause):
    # Reading to the end would meet the damage there, and give another error.
    content = gzip.compress(start) + gzip.compress(filler * 1_000_000) * 60 + b"damaged"
    with pytest.raises(InputError, match=cause):
        read(content, "a.csv.gz")
