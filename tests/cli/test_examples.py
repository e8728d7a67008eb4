import json

import pytest

from tests.texts import corpus, topic_texts

LABELS = ["shop/refund", "shop/invoice", "login"]


@pytest.fixture
def examples(cli, tmp_path):
    """Runs `knnstream examples ...` on a state with one wrong label and one conflict."""
    texts, labels = corpus(LABELS, 30)
    rows = [{"text": text, "label": label} for text, label in zip(texts, labels, strict=True)]
    rows += [
        {"id": "slip", "text": topic_texts("login", 1, seed=9)[0], "label": "shop/refund"},
        {"id": "old", "text": "退款没到账", "label": "售后"},
        {"id": "new", "text": "退款没到账！", "label": "支付"},
        {"id": "bell", "title": "Ring", "text": "first\x07 line\nsecond line", "label": "售后"},
    ]
    path, state = tmp_path / "rows.jsonl", str(tmp_path / "state.db")
    path.write_text("\n".join(map(json.dumps, rows)))
    cli("learn", str(path), "--state", state)
    return lambda *arguments: cli("examples", *arguments, "--state", state)


def test_search_finds_by_words_and_category_and_pages(examples):
    assert [each["id"] for each in json.loads(examples("search", "到賬", "--json").out)] == [
        "new",
        "old",
    ]
    assert examples("search", "退款", "--label", "售后").out == "old  售后  退款没到账\n"
    page = examples("search", "--label", "shop", "--limit", "2", "--offset", "4")
    assert len(page.out.splitlines()) == 2
    assert "61 examples found; --offset 6 shows the next" in page.err
    assert "there is no category 'shoq'" in examples("search", "--label", "shoq").err


def test_show_gives_the_whole_text_and_the_nearest_examples(examples):
    [shown] = json.loads(examples("show", "slip", "--limit", "3", "--json").out)
    assert [each["labels"] for each in shown["neighbors"]] == [["login"]] * 3
    assert examples("show", "bell").out.startswith(
        "bell  售后\n  Ring\n  first\\x07 line\n  second"
    )
    assert "there is no example with the id 'x'" in examples("show", "x").err


def test_suspects_are_listed_with_a_suggestion_and_the_reason(examples):
    found = json.loads(examples("suspects", "--json").out)
    assert [(each["id"], each["reason"], each["suggested"]) for each in found] == [
        ("slip", "outvoted", ["login"]),
        ("old", "overruled", ["支付"]),
    ]
    first = examples("suspects", "--limit", "1")
    assert first.out.splitlines()[1] == "  reads like login"
    assert "2 suspects among 94 examples" in first.err
    assert examples("keep", "slip", "x").code == 1
    assert examples("keep", "slip", "old").out == "kept 2 examples\n"
    assert [each["id"] for each in json.loads(examples("suspects", "--json").out)] == ["new"]
