import io
import json
import sys

import pytest

from knnstream.settings import ModelSettings
from knnstream_daemon.cli import main
from knnstream_daemon.config.schema import StateConfig
from knnstream_daemon.operations.opening import open_replica
from knnstream_daemon.stores import open_store
from tests.pipeline.streams import feed, labelled, novel
from tests.stores.faults import stored_bytes


@pytest.fixture
def config(tmp_path):
    return StateConfig(url=str(tmp_path / "state.db"))


@pytest.fixture
def daemon(config):
    with open_store(config) as store:
        replica = open_replica(store, ModelSettings())
        feed(replica, labelled(40))
        yield replica


@pytest.fixture
def discovered(daemon):
    [born] = feed(daemon, novel(12), partition="topic:1").births
    return born.label


@pytest.fixture
def categories(cli, config, daemon):
    def run(*arguments):
        outcome = cli("categories", *arguments, "--state", config.url)
        daemon.catch_up()
        return outcome

    return run


@pytest.fixture
def at_terminal(config, daemon, monkeypatch):
    """Run a command for a user who types `typed`, and return its exit code."""

    class Terminal(io.StringIO):
        def isatty(self):
            return True

    def run(*arguments, typed):
        monkeypatch.setattr(sys, "stdin", Terminal(typed))
        with pytest.raises(SystemExit) as ended:
            main(["categories", *arguments, "--state", config.url])
        daemon.catch_up()
        return ended.value.code or 0

    return run


def sizes(replica):
    return {each.label: each.size for each in replica.model.categories() if each.size}


def teach(daemon, label):
    feed(daemon, [{"id": "late", "text": "a late message", "label": label}], 40)
    return daemon.model.examples["late"].labels


def test_list_draws_a_tree(categories, daemon):
    teach(daemon, "shop")
    assert categories("list").out.splitlines() == [
        "account  (10 examples)",
        "delivery  (10 examples)",
        "└── late  (10 examples)",
        "shop  (21 examples, 1 its own)",
        "├── exchange  (10 examples)",
        "└── refund  (10 examples)",
    ]


def test_a_discovered_category_is_listed_with_its_keywords(categories, discovered):
    listed = {each["label"]: each for each in json.loads(categories("list", "--json").out)}
    assert (listed["shop"]["total"], listed[discovered]["kind"]) == (20, "discovered")
    assert f"(discovered, 12 texts: {listed[discovered]['keywords'][0]}" in categories("list").out


def test_show_gives_keywords_and_members(categories, discovered):
    shown = json.loads(categories("show", discovered.rpartition("/")[2], "--json").out)
    assert [member["id"] for member in shown["members"]] == [row["id"] for row in novel(12)]
    lines = categories("show", "shop", "--limit", 2).out.splitlines()
    assert (lines[0], len(lines)) == ("shop  (20 examples)", 5)
    assert lines[-1].startswith("and 18 more")


def test_users_text_cannot_drive_the_terminal(categories, daemon):
    feed(daemon, [{"id": "\x1b[2J", "text": "\x1b[31m red\nline", "label": "[bold]x"}], 40)
    out = categories("show", "[bold]x").out
    assert "\x1b" not in out
    assert out.startswith("[bold]x  (1 example)")


def test_rename_moves_a_subtree_and_old_labels_follow(categories, daemon):
    assert (
        categories("rename", "shop", "售后/网店").out == "renamed shop -> 售后/网店 (20 members)\n"
    )
    assert sizes(daemon).keys() == {
        "account",
        "delivery/late",
        "售后/网店/exchange",
        "售后/网店/refund",
    }
    assert teach(daemon, "shop/refund") == ("售后/网店/refund",)
    assert categories("show", "shop").out.startswith("售后/网店  (21 examples)")


def test_merge_leads_to_the_survivor(categories, daemon):
    report = json.loads(categories("merge", "shop/exchange", "shop/refund", "--json").out)
    assert (report["action"], report["members"]) == ("merged", 10)
    assert sizes(daemon) == {"account": 10, "delivery/late": 10, "shop/refund": 20}
    assert teach(daemon, "shop/exchange") == ("shop/refund",)


@pytest.mark.parametrize(
    ("command", "named"),
    [
        ("show absent", "no category 'absent'"),
        ("rename absent x", "no category 'absent'"),
        ("rename account shop", "merge into it"),
        ("rename account a//b", "empty level"),
        ("rename account new-abcdef", "reserved"),
        ("rename account x --leave-out e3", "discovered"),
        ("merge account typo", "no category 'typo'"),
        ("delete absent --yes", "no category 'absent'"),
        ("delete shop", "shop and its 20 examples; --yes"),
    ],
)
def test_a_refused_command_changes_nothing(categories, daemon, command, named):
    digest = daemon.model.digest()
    outcome = categories(*command.split())
    assert (outcome.code, outcome.err.count("\n"), daemon.model.digest()) == (1, 1, digest)
    assert named in outcome.err


@pytest.mark.parametrize(
    ("verb", "target", "size"), [("rename", "new", 10), ("merge", "account", 20)]
)
def test_adopting_shows_members_and_can_leave_some_out(
    categories, daemon, discovered, verb, target, size
):
    left_out = ("--leave-out", "untaught-0", "--leave-out", "untaught-3")
    outcome = categories(verb, discovered, target, *left_out)
    assert novel(12)[1]["text"] in outcome.err
    assert outcome.out.startswith("adopted 10 members")
    assert (sizes(daemon)[target], daemon.model.counts().discovered) == (size, 0)
    assert "untaught-3" not in daemon.model.examples
    assert teach(daemon, discovered) == (target,)


def test_only_the_named_members_are_adopted(categories, daemon, discovered):
    categories("rename", discovered, "new", "--only", "untaught-0", "--only", "untaught-3")
    assert sizes(daemon)["new"] == 2
    assert {"untaught-0", "untaught-3"} <= daemon.model.examples.keys()


def test_at_a_terminal_members_are_left_out_by_number(at_terminal, daemon, discovered):
    assert at_terminal("rename", discovered, "new", typed="\nn\n") == 1
    assert "new" not in sizes(daemon)
    assert at_terminal("rename", discovered, "new", typed="13\n1, 12\ny\n") == 0
    adopted = [member.id for member in daemon.model.members("new")]
    assert adopted == [row["id"] for row in novel(12)[1:11]]


def test_two_discovered_categories_merge_without_teaching(categories, daemon, discovered):
    [other] = feed(daemon, novel(12, "second"), partition="topic:2").births
    assert categories("merge", other.label, discovered).code == 0
    assert (len(daemon.model.examples), daemon.model.counts().discovered) == (40, 1)


def test_deleting_examples_asks_first(at_terminal, daemon):
    assert at_terminal("delete", "shop", typed="\n") == 1
    assert len(daemon.model.examples) == 40
    assert at_terminal("delete", "shop", typed="y\n") == 0
    assert sizes(daemon) == {"account": 10, "delivery/late": 10}


def test_deleted_texts_leave_the_store(categories, daemon, config):
    text = daemon.model.members("account")[0].text.encode()
    assert text in stored_bytes(config)
    assert categories("delete", "account", "--yes").out == "deleted account and its 10 examples\n"
    assert text not in stored_bytes(config)


def test_a_deleted_discovered_category_is_not_proposed_again_at_once(
    categories, daemon, discovered
):
    assert categories("delete", discovered).code == 0
    outcome = feed(daemon, novel(40)[12:], 12, "topic:1")
    assert (outcome.births, {result.status for result in outcome.results}) == ([], {"unknown"})


def test_a_terminal_that_is_not_utf8(config, daemon, monkeypatch):
    feed(daemon, [{"id": "x", "text": "退款😀", "label": "售后"}], 40)

    def shown(*flags):
        terminal = io.TextIOWrapper(io.BytesIO(), encoding="gbk", write_through=True)
        monkeypatch.setattr(sys, "stdout", terminal)
        with pytest.raises(SystemExit):
            main(["categories", "show", "售后", *flags, "--state", config.url])
        return terminal.buffer.getvalue()

    assert "退款\\U0001f600" in shown().decode("gbk")
    assert json.loads(shown("--json"))["members"][0]["text"] == "退款😀"


def test_a_split_follows_an_imported_file_and_is_undone(cli, categories, config, daemon, tmp_path):
    before, halves = dict(daemon.model.examples), ["shop/refund", "shop/exchange"]
    categories("merge", "shop/exchange", "shop/refund")
    merged = dict(daemon.model.examples)
    categories("split", "shop/refund", *halves)
    (file := tmp_path / "two.jsonl").write_text("\n".join(map(json.dumps, labelled(2))))
    cli("learn", str(file), "--state", config.url)
    daemon.catch_up()
    assert all(each.labels == before[id].labels for id, each in daemon.model.examples.items())
    changes = [each.id for each in daemon.model.changes.by_token.values()][-2:]
    cli("history", "undo", *changes, "-y", "--state", config.url)
    daemon.catch_up()
    assert dict(daemon.model.examples) == merged
