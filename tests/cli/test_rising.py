"""Rising topics on the command line."""

import json

import pytest

from tests.rising.traffic import LABELS, OUTAGE, outage, unlabelled, usual


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def test_a_topic_is_told_of_listed_shown_and_made_a_category(cli, tmp_path):
    state = "--state", tmp_path / "state.db"
    cli("tag", "--learn", *state, stdin=lines(usual(200, seed=5)))
    told = cli("tag", "--learn", *state, stdin=lines(unlabelled(outage()))).err
    [topic] = json.loads(cli("categories", "list", "--rising", "--json", *state).out)
    assert f"Rising topic {topic['id']}  {OUTAGE}" in told
    assert (
        f"Rising topics:\n  {topic['id']}  {OUTAGE}  (20 messages"
        in cli("categories", "list", *state).out
    )
    assert len(json.loads(cli("categories", "list", "--json", *state).out)) == len(LABELS)
    assert cli("categories", "show", topic["id"], *state).out.count(f"[{LABELS[0]}]") == 20

    left_out = "--leave-out", topic["messages"][0]["id"]
    done = cli("categories", "rename", topic["id"], "outage", *left_out, *state)
    assert done.out == f"adopted 19 messages of {topic['id']} as outage\n"
    assert "outage  (19 examples)" in cli("categories", "list", *state).out
    assert "there is no category" in cli("categories", "rename", "rise-000000", "x", *state).err


@pytest.mark.parametrize("enabled", [True, False])
def test_replay_reports_what_would_have_been_announced(cli, tmp_path, enabled):
    rows = [row | {"text": row["text"].replace(OUTAGE, f"{OUTAGE} 1<2")} for row in outage()]
    (tmp_path / "stream.jsonl").write_text(lines(rows))
    (tmp_path / "config.yaml").write_text(json.dumps({"rising": {"enabled": enabled}}))
    page = tmp_path / "report.html"
    arguments = tmp_path / "stream.jsonl", "-c", tmp_path / "config.yaml", "--html", page
    done = cli("replay", *arguments, "--label-delay", 10, "--json", "-")
    rising = json.loads(done.out)["runs"][0]["rising"]
    assert len(rising) == (OUTAGE in done.err) == ("Rising topics" in page.read_text()) == enabled
    for topic in rising:
        assert topic["name"].startswith(OUTAGE)
        assert topic["ids"] == [row["id"] for row in rows[: topic["at"]] if OUTAGE in row["text"]]
        assert topic["ids"][-1] == rows[topic["at"] - 1]["id"]
        assert "1<2" not in page.read_text()
