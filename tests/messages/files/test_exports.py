"""What is exported imports again with nothing changed, into the same state or an empty one."""

import csv
import json

import openpyxl
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from knnstream.errors import InputError
from knnstream.events import Learn
from knnstream.labels import clean_label
from knnstream.messages.fields import FieldNames
from knnstream.messages.files.writing import SUFFIXES, write_examples
from knnstream.model.model import Model
from knnstream.state.snapshot import write_snapshot
from tests.messages.files.reading import read_messages, save
from tests.servers.web import served
from tests.texts import without_origins
from tests.web.calls import upload

WORDS = [
    "NULL",
    "null",
    "N/A",
    "None",
    "nan",
    "#N/A",
    "\\N",
    "-",
    "1.0",
    "1.10",
    "007",
    "5",
    "TRUE",
]
WORDS += ["1e+05", "1.23457e+18", "Total", "合计", "id", "text", "a", "b", "😀", "[]", "['a']"]
MARKS = [*" \t\n\r\"',;|#=+@/\\[]{}\0\x01\x1f\x7f\x85\xa0\u2028\u3000\ufeff\uffff", "\r\n", " \n"]
MARKS += ["_x000D_", "_x0041", "x005F_", "<r>", "</r>", "&amp;", "__label__", "\n1,,a,b"]
odd = st.sampled_from(WORDS) | st.lists(st.sampled_from(WORDS + MARKS), max_size=5).map("".join)


def as_label(text):
    try:
        return clean_label(text, "/")
    except InputError:
        return "a"


labels = st.lists(odd.map(as_label), min_size=1, max_size=2, unique=True).map(tuple)
examples = st.builds(Learn, odd.filter(len), odd.filter(str.strip), labels, st.just("") | odd)


def read_back(path, **options):
    messages, problems = read_messages(path, **options)
    assert problems == {}
    return without_origins(each.teaching for each in messages)


@pytest.mark.parametrize("suffix", SUFFIXES)
@settings(derandomize=True, max_examples=40, deadline=None, database=None, phases=[Phase.generate])
@given(st.lists(examples, min_size=10, max_size=20))
def test_any_examples_read_back(tmp_path_factory, suffix, examples):
    write_examples(path := tmp_path_factory.getbasetemp() / f"export{suffix}", examples)
    assert read_back(path) == examples


HARD = [
    Learn("1.0", "line\r\nend \nof a text ", ("a",)),
    Learn("1", "NULL", ("b",), "N/A"),
    Learn("null", "", ("a b",), "a title alone"),
    Learn("1.23457e+18", "\t=1\n\ufeff", ("a|b", "None")),
    Learn("Total", "5", ("1",)),
    Learn("rows", "x,a,\n2,,y,a,\n3,,z", ("a",)),
    Learn("escapes", "_x0041_x0042_ _x0041\x01", ("a",)),
    Learn("long", "退款😀 \r\n" * 10_000, ("a",), "t" * 32_768),
    Learn("many lines", "a" + "\n" * 100_001 + "b", ("a",)),
]


def stored(cli, state):
    lines = cli("state", "export", "-", "--examples", "--state", state).out.split("\n")[:-1]
    rows = map(json.loads, lines)
    return {Learn(r["id"], r["text"], tuple(r["labels"]), r.get("title", "")) for r in rows}


@pytest.fixture
def state(tmp_path, cli):
    model = Model()
    model.apply(HARD)
    with (tmp_path / "backup.knn").open("wb") as file:
        write_snapshot(model.saved(), file)
    assert cli("state", "import", file.name, "--state", tmp_path / "state.db").code == 0
    return tmp_path / "state.db"


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_an_export_changes_nothing_in_its_state_and_fills_an_empty_one(cli, state, suffix):
    file, empty = state.with_name(f"export{suffix}"), state.with_name("empty.db")
    assert cli("state", "export", file, "--state", state).code == 0
    assert cli("learn", file, "--state", state).out == "0 added, 0 relabelled, 9 unchanged\n"
    assert cli("learn", file, "--state", empty).code == 0
    assert stored(cli, state) == stored(cli, empty) == set(HARD)


def test_what_the_server_exports_changes_nothing_in_its_state_and_fills_an_empty_one(cli, state):
    with served(state) as server:
        for suffix in SUFFIXES:
            job = server.api.post("/v1/exports?wait=60", json={"format": suffix[1:]}).json()
            content = server.api.get(f"/v1/exports/{job['id']}").content
            job = upload(server.api, "/v1/imports", content, name=f"export{suffix}")
            assert job["result"]["counts"] == {"unchanged": len(HARD)}
            empty = state.with_name(f"{suffix[1:]}.db")
            cli("learn", save(state.parent, f"export{suffix}", content), "--state", empty)
            assert stored(cli, empty) == set(HARD)


def test_an_export_that_a_spreadsheet_saved_again_changes_only_the_edited_row(cli, state):
    book, table = state.with_name("export.xlsx"), state.with_name("edited.csv")
    cli("state", "export", book, "--state", state)
    rows = [[cell or "" for cell in row] for row in openpyxl.load_workbook(book).active.values]
    assert max(len(cell.replace("_x000D_", "\r")) for row in rows for cell in row) <= 32_767
    rows[1][rows[0].index("label")] = "b"
    with table.open("w", newline="", encoding="utf-8") as file:
        kept = (row for row in rows if row[0] not in ("escapes", "long"))
        csv.writer(file).writerows([cell.replace("_x000D_", "") for cell in row] for row in kept)
    assert cli("learn", table, "--state", state).out == "0 added, 1 relabelled, 6 unchanged\n"


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_the_configs_names_for_a_topic_do_not_misread_an_export(tmp_path, suffix):
    examples = [Learn("1", "subject\nbody", ("a",), "subject")]
    write_examples(path := tmp_path / f"a{suffix}", examples)
    assert read_back(path, names=FieldNames(text=("title", "body"))) == examples


def test_a_csv_export_keeps_a_spreadsheet_from_making_numbers_of_its_cells(tmp_path):
    write_examples(tmp_path / "a.csv", [Learn("1.10", "true", ("2026-03-01",)), HARD[4]])
    with (tmp_path / "a.csv").open(newline="", encoding="utf-8") as file:
        rows = [row[:4] for row in csv.reader(file)][1:]
    assert rows == [["\t1.10", "", "\ttrue", "\t2026-03-01"], ["Total", "", "5", "1"]]


def test_progress_is_reported_while_the_file_itself_is_written(tmp_path):
    """A server gives way to its requests there."""
    examples, reports = [Learn(str(n), "text", ("a",)) for n in range(250)], []
    write_examples(tmp_path / "a.csv", examples, on_progress=reports.append)
    assert reports == [0, 0, 0, 100, 200, 250, 250, 250, 250]
