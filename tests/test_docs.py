"""The manual's examples run, and its links lead somewhere."""

import doctest
import re
from pathlib import Path

import pytest

from knnstream_daemon import connect
from tests.texts import corpus, topic_texts

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
READMES = ["README.md", "README.zh.md"]


def read(page):
    return page.read_text(encoding="utf-8")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", read(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


@pytest.mark.parametrize(
    "page", [page for page in PAGES if ">>> " in read(page)], ids=lambda page: page.name
)
def test_the_library_examples_run(page):
    failed, attempted = doctest.testfile(str(page), module_relative=False, encoding="utf-8")
    assert (failed, attempted > 3) == (0, True)


@pytest.mark.parametrize("readme", READMES)
def test_the_readme_lists_every_page(readme):
    manual = read(ROOT / readme).rpartition("\n## ")[2]
    assert [page.name for page in ROOT.glob("docs/*.md") if f"/{page.name})" not in manual] == []


def test_the_readmes_give_the_same_figures():
    def figures(readme):
        rows = re.findall(r"^\|.*?\|(.*(?:%|µs|\d,\d{3}).*)", read(ROOT / readme), re.MULTILINE)
        return re.findall(r"\d[\d,.]*", " ".join(rows))

    english, chinese = map(figures, READMES)
    assert english == chinese != []


def test_the_readmes_show_what_the_demo_prints(cli):
    pattern = re.compile("```text\n(.*?)```", re.DOTALL)
    (shown,) = {pattern.search(read(ROOT / readme))[1] for readme in READMES}
    printed = [line.split() for line in cli("demo").out.splitlines()]
    assert [line for line in shown.splitlines() if line.split() not in printed] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", read(page)):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_recipe_for_a_stream_job_tags_and_teaches_a_shared_state(tmp_path):
    section = read(ROOT / "docs/library.md").partition("## In a stream job")[2]
    exec(re.search("```python\n(.*?)```", section, re.DOTALL)[1], recipe := {})
    state, pairs = tmp_path / "tags.db", zip(*corpus(["a", "b"], 300), strict=True)
    rows = [{"id": id, "text": text, "label": label} for id, (text, label) in enumerate(pairs)]
    for _retry in range(2):
        tagged = list(recipe["tag_rows"](rows, state))
        assert [row["tag"] for row in tagged[500:]] == [row["label"] for row in rows[500:]]
    [new] = recipe["tag_rows"]([{"id": "x", "text": topic_texts("b", 1, seed=1)[0]}], state)
    with connect(state) as classifier:
        assert (new["tag"], len(classifier)) == ("b", 600)
