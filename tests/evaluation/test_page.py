"""The HTML report, as `knnstream replay` writes it."""

import json
import re
from collections import Counter
from html.parser import HTMLParser

import pytest

from knnstream.sample import SAMPLE_STREAM
from tests.cli.message_files import from_lines, write

NASTY = ['<script>alert("x")<', 'it\'s "quoted" &amp;', "<img src=x onerror=alert(1)>", "[red]:x:"]


class Page(HTMLParser):
    """Parses a page, and checks that each element is closed in its turn."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.texts, self._open = Counter(), [], set(), []
        self.feed(path.read_text(encoding="utf-8"))
        assert not self._open

    def handle_starttag(self, tag, attributes):
        self.tags[tag] += 1
        self.attributes += attributes
        if tag != "meta":
            self._open.append(tag)

    def handle_startendtag(self, tag, attributes):
        self.attributes += attributes

    def handle_endtag(self, tag):
        assert self._open.pop() == tag

    def handle_data(self, data):
        self.texts.add(data)


@pytest.fixture
def page(cli, tmp_path):
    def run(*arguments):
        code, _, err = cli("replay", *arguments, "--html", tmp_path / "report.html")
        assert code == 0, err
        return Page(tmp_path / "report.html")

    return run


def test_has_every_part_and_needs_nothing_else(page):
    report = page(SAMPLE_STREAM)
    assert {
        "Accuracy over the stream",
        "Precision against coverage",
        "Reliability",
        "Where to set min_confidence",
        "Growth of categories",
        "Discovered categories",
        "Commonest confusions",
        "Latency of one message, p99",
        "售后/退款",
        "抽奖",
    } <= report.texts
    assert ("charset", "utf-8") in report.attributes
    assert not {"src", "href"} & {name for name, _ in report.attributes}
    assert not [text for text in report.texts if "url(" in text or "@import" in text]


def test_five_thousand_categories_and_their_names_stay_text(page, tmp_path):
    labels = [*NASTY, *(f"group {number % 20}/kind {number}" for number in range(4996))]
    rows = [{"text": f"word{number}", "label": label} for number, label in enumerate(labels)]
    confused = [{"id": n, "text": f"word{n % 2} {NASTY[2]}", "label": NASTY[n]} for n in range(4)]
    report = page(write(tmp_path / "<b>.jsonl", rows[:4] + confused + rows[4:]))
    assert set(labels) <= report.texts
    assert any(text.endswith(f" {NASTY[2]}") for text in report.texts)
    assert not {"script", "img"} & set(report.tags)
    assert "Replay of <b>.jsonl" in report.texts


def test_names_stay_text_in_the_terminal(cli, tmp_path):
    rows = [{"id": n, "text": "退款\x1b[2J", "label": NASTY[3 - n % 2]} for n in range(6)]
    out = cli("replay", write(tmp_path / "a\x1b[2J.jsonl", rows)).out
    assert "[red]:x:" in out
    assert "\x1b" not in out


def test_every_output_has_both_accuracies_their_intervals_and_the_reasons(cli, tmp_path):
    outputs = {name: tmp_path / name for name in ("html", "json", "predictions")}
    out = cli("replay", SAMPLE_STREAM, *(f"--{k}={path}" for k, path in outputs.items())).out
    (run,) = json.loads(outputs["json"].read_bytes())["runs"]
    texts, scores = Page(outputs["html"]).texts, run["scores"]
    assert scores["label_accuracy"] < scores["accuracy"]
    for name in ("accuracy", "label_accuracy", "coverage", "answer_accuracy"):
        low, high = scores["intervals"][name]
        value, interval = f"{scores[name]:.1%}", f"{100 * low:.1f}–{high:.1%}"
        assert low < scores[name] <= high
        assert {value, interval} <= texts
        assert f"{value} ({interval})" in out
    reasons = Counter(p.get("reason") for p in from_lines(outputs["predictions"].read_text()))
    assert run["unknown_reasons"] == {x: reasons[x] for x in ("blank", "novel", "unsure")}
    assert sum(run["unknown_reasons"].values()) == run["statuses"]["unknown"]
    assert re.search(rf"Unknown: novel +{reasons['novel']} ", out)
    assert "Unknown: novel" in texts
    # They quote users' texts.
    assert {path.stat().st_mode & 0o777 for path in outputs.values()} == {0o600}


def test_the_report_in_chinese(cli, tmp_path):
    path = tmp_path / "report.html"
    _, out, err = cli("replay", SAMPLE_STREAM, "--html", path, "--language", "zh")
    report = Page(path)
    assert ("lang", "zh") in report.attributes
    assert {"常见混淆", "首选类别的准确率", "售后/退款"} <= report.texts
    assert "首选类别的准确率" in out and err.startswith("注意")
    assert not re.search(
        "[A-Z][a-z]+ [a-z]+", out + "\n".join(t for t in report.texts if "{" not in t)
    )


def test_runs_side_by_side(page):
    report = page(SAMPLE_STREAM, "--method", "default", "--method", "knn")
    assert {"default", "knn", "Changed answers"} <= report.texts
    assert {("class", "c0"), ("class", "c1")} <= set(report.attributes)


@pytest.mark.parametrize("rows", [[{"text": "退款"}], [{"text": "退款", "label": "售后"}]])
def test_a_stream_of_one_message(page, tmp_path, rows):
    report = page(write(tmp_path / "a.jsonl", rows))
    assert ("Accuracy over the stream" in report.texts) == ("label" in rows[0])
    assert not [value for _, value in report.attributes if "nan" in value]
