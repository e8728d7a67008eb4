"""The exports of Label Studio and doccano, in the shapes that they write, and fastText's lines."""

import csv
import io
import json

import pytest

from knnstream.errors import InputError
from knnstream.messages.files import Format
from tests.messages.files.reading import read_messages, save


@pytest.fixture
def read(tmp_path):
    """Each message's id, text and labels, and the problems."""

    def run(name, content, **options):
        messages, problems = read_messages(save(tmp_path, name, content), **options)
        found = [
            (each.document.id, each.document.text, list(getattr(each.teaching, "labels", ())))
            for each in messages
        ]
        return found, list(problems.values())

    return run


def answer(*chosen, name="topic", **more):
    kind = "taxonomy" if isinstance(chosen[0], list) else "choices"
    return {"from_name": name, "to_name": "text", "type": kind, "value": {kind: [*chosen], **more}}


def annotation(*result, **flags):
    return {"id": 5, "result": [*result], "was_cancelled": False, "ground_truth": False, **flags}


def task(id, *annotations, **data):
    predictions = [{"model_version": "1", "result": [answer("猜的")]}]
    data = data or {"text": f"t{id}"}
    return {"id": id, "annotations": [*annotations], "predictions": predictions, "data": data}


def flat_rows(tasks):
    """A row for each annotation that is not cancelled, or one for a task without any."""
    for each in tasks:
        for one in [a for a in each["annotations"] if not a["was_cancelled"]] or [{}]:
            answers = {part["from_name"]: pretty(part["value"]) for part in one.get("result", ())}
            who = {"annotator": 1, "annotation_id": one.get("id"), "lead_time": 1.5}
            yield {**each["data"], "id": each["id"], **answers, **who}


def pretty(value):
    if "taxonomy" in value:
        return [value]
    return value if value["choices"][1:] else value["choices"][0]


def as_csv(rows):
    file = io.StringIO()
    names = sorted({name for row in rows for name in row})
    writer = csv.DictWriter(file, names, quoting=csv.QUOTE_NONNUMERIC)
    writer.writeheader()
    for row in rows:
        writer.writerow(
            {k: json.dumps(v) if type(v) in (list, dict) else v for k, v in row.items()}
        )
    return file.getvalue()


EXPORTS = {
    "full.json": json.dumps,
    "full.jsonl": lambda tasks: "\n".join(map(json.dumps, tasks)),
    "min.json": lambda tasks: json.dumps(list(flat_rows(tasks)), indent=2),
    "flat.csv": lambda tasks: as_csv(list(flat_rows(tasks))),
    "edited.csv": lambda tasks: EXPORTS["flat.csv"](tasks).replace(
        "annotation_id", "Annotation ID"
    ),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_each_export_of_label_studio_gives_the_same(read, name):
    def by(*labels):
        return [annotation(answer(label)) for label in labels]

    tasks = [
        task(1, *by("物流")),
        task(2, annotation(answer("物流", "投诉"))),
        task(3, annotation(answer(["售后", "退款"], ["物流"]))),
        task(4),
        task(5, annotation(answer("错的"), was_cancelled=True), *by("投诉")),
        task(6, *by("物流", "投诉", "投诉"), annotation()),
        task(7, *by("物流", "投诉")),
    ]
    found, (problem,) = read(name, EXPORTS[name](tasks))
    labels = [["物流"], ["物流", "投诉"], ["售后/退款", "物流"], [], ["投诉"], ["投诉"]]
    assert found == [(str(id), f"t{id}", each) for id, each in enumerate(labels, 1)]
    assert "annotations disagree" in problem
    assert read(name, EXPORTS[name](tasks), ignore_labels=True)[1] == []


@pytest.mark.parametrize("name", EXPORTS)
def test_two_questions_are_never_mixed(read, name):
    tasks = [task(1, annotation(answer("物流"))), task(2, annotation(answer("差", name="mood")))]
    try:
        _, (problem,) = read(name, EXPORTS[name](tasks))
    except InputError as error:
        problem = str(error)
    assert "'mood', 'topic' could each hold the label" in problem
    found, _ = read(name, EXPORTS[name](tasks), label_fields=("mood",))
    assert [labels for *_, labels in found] == [[], ["差"]]


def test_a_control_is_the_same_however_its_name_is_spelled(read):
    tasks = [task(1, annotation(answer("物流"))), task(2, annotation(answer("差", name="Topic ")))]
    assert read("a.json", json.dumps(tasks)) == ([("1", "t1", ["物流"]), ("2", "t2", ["差"])], [])


def test_what_only_the_full_export_tells(read):
    span = {"from_name": "ner", "value": {"start": 0, "end": 1, "labels": ["PER"]}}
    tasks = [
        task(1, annotation(answer("物流")), annotation(answer("投诉"), ground_truth=True)),
        task(2, annotation(span, answer("人", name="kind", start=0), answer("物流"))),
        task(3, text="t3", label="imported"),
        task(4, annotation(answer("物流")), review="the only field"),
        annotation(answer("投诉"), task={"id": 5, "data": {"text": "from storage"}}),
        task(6, annotation(answer(["数码", "MP3/MP4"]))),
    ]
    found, (problem,) = read("a.json", json.dumps(tasks))
    assert [labels for *_, labels in found] == [["投诉"], ["物流"], [], ["物流"], ["投诉"]]
    assert [text for _, text, _ in found[3:]] == ["the only field", "from storage"]
    assert "model.separator" in problem


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", '{"id": 1, "text": "t", "label": ["C#", "Java"], "Comments": []}'),
        ("a.json", '[{"id": 1, "data": "t", "label": ["C#", "Java"]}]'),
        ("a.jsonl", '{"id": 1, "text": "t", "cats": ["C#", "Java"], "entities": [[0, 1, "X"]]}'),
        ("a.jsonl", '{"id": 1, "text": "t", "cats": ["C#", "Java"]}'),
        ("a.csv", "id,text,label,Comments\n1,t,C##Java,\n"),
        ("a.csv", "id,data,label\n1,t,C##Java\n"),
    ],
)
def test_doccano(read, name, content):
    assert read(name, content) == ([("1", "t", ["C#", "Java"])], [])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", '{"id": 1, "text": "t", "label": [[0, 1, "PER"]]}'),
        ("a.jsonl", '{"text": "t", "labels": [{"label": "PER", "start_offset": 0}]}'),
        ("a.csv", "text,label\nt,\"[(0, 1, 'PER')]\""),
    ],
)
def test_spans_are_refused_as_such(read, name, content):
    found, (problem,) = read(name, content)
    assert (found, "these are spans" in problem) == ([], True)


@pytest.mark.parametrize("first", range(5))
def test_doccanos_fasttext_is_quoted_and_has_comments(read, first):
    rows = [
        ("slow, and dear", ["a", "b"], ""),
        ("plain", ["a"], "__comment__ask, first __comment__not __label__c"),
        ('two\n"lines"', ["b"], ""),
        ("no label, yet", [], ""),
        ("nor here", [], "__comment__hm"),
    ]
    rows, file = rows[first:] + rows[:first], io.StringIO()
    for text, labels, comments in rows:
        csv.writer(file).writerow(
            [f"{' '.join(f'__label__{x}' for x in labels)} {text} {comments}"]
        )
    found, problems = read("all.txt", file.getvalue())
    assert ([each[1:] for each in found], problems) == ([each[:2] for each in rows], [])


def test_a_quote_in_fasttext_takes_no_other_line_with_it(read):
    lines = '__label__a x\n" open __label__b\n" stray\n__label__c 5" wide\n'
    assert [labels for *_, labels in read("a.txt", lines)[0]] == [["a"], ["b"], [], ["c"]]
    found, (problem,) = read("a.txt", '"__label__a open\n__label__b x\n')
    assert (found[0][1:], "quote is not closed" in problem) == (("x", ["b"]), True)


@pytest.mark.parametrize("name", ["train.txt", "cooking.train", "train.tsv"])
def test_fasttext(read, name):
    lines = "__label__a __label__b/c 太 慢\n__label__2 , late\n"
    lines += "退款\t__label__null\nno__label__x\n__label__a太慢"
    found, (problem,) = read(name, lines)
    assert [each[1:] for each in found] == [
        ("太 慢", ["a", "b/c"]),
        ("late", ["2"]),
        ("退款", ["null"]),
        ("no__label__x", []),
    ]
    assert "has no text" in problem


def test_fasttext_whose_first_label_comes_late(read):
    lines = "hello\nlate __label__a"
    assert read("a.txt", lines)[0][1][1:] == ("late", ["a"])
    assert read("a.txt", lines, format=Format.TEXT)[0][1][1:] == ("late __label__a", [])
