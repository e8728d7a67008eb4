"""What the changes of a table tag, teach and forget."""

import json

import pytest

from knnstream.events import Forget, Learn, Relabel
from knnstream.messages.changes import UNAVAILABLE
from knnstream.messages.message import BadMessage
from knnstream.model.model import Model
from knnstream.pipeline import Pipeline
from knnstream.side_fields import with_fields
from knnstream.state.replica import Replica
from knnstream.state.text_memory import RecentTexts
from tests.topics.records import (
    PARTITION,
    Reader,
    Record,
    canal,
    debezium,
    encoded,
    row,
    stored,
    wrapped,
)

REFUND, LATE = "退款什么时候到账", "快递三天没有更新"


class Table:
    """Reports the changes of one row as a database would, and has a model learn from them."""

    def __init__(self, kind, **settings):
        self.kind, self.model, self.row = kind, Model(), None
        self.reader = Reader(envelope="canal" if kind == "canal" else "debezium", **settings)
        self._pipeline = Pipeline(Replica.scratch(self.model), memory=RecentTexts(100))

    def insert(self, text, label=None):
        self.row = row("7", text, label, views="0")
        return self._report("INSERT", debezium("c", after=self.row))

    def update(self, **columns):
        before, self.row = self.row, self.row | columns
        if self.kind == "toast" and "text" not in columns:
            return self.send(
                debezium("u", row("7", "", views=None), self.row | {"text": UNAVAILABLE})
            )
        known = {"default identity": None, "toast": None, "key only": {"id": "7"}}
        old = [{name: before[name] for name in columns}]
        return self._report("UPDATE", debezium("u", known.get(self.kind, before), self.row), old)

    def delete(self):
        is_whole = self.kind in ("debezium", "wrapped")
        return self._report("DELETE", debezium("d", self.row if is_whole else {"id": "7"}))

    def send(self, value, key=None):
        """Return the ids that got a result, and how many events were learned."""
        outcome = self._pipeline.process(self.reader.all(value, key))
        assert not outcome.refused
        return [result.id for result in outcome.results if result], len(outcome.taught)

    @property
    def examples(self):
        return stored(self.model)

    def _report(self, type, event, old=None):
        if self.kind == "canal":
            return self.send(canal(type, [self.row], old))
        return self.send(wrapped(event) if self.kind == "wrapped" else event)


WITH_BEFORE = ["debezium", "wrapped", "canal"]


@pytest.mark.parametrize("kind", [*WITH_BEFORE, "default identity", "key only", "toast"])
def test_the_life_of_a_row(kind):
    table = Table(kind)
    # Without the earlier row, a text that is given may be a new one.
    maybe = [] if kind in (*WITH_BEFORE, "toast") else ["7"]
    assert table.insert(REFUND) == (["7"], 0)
    assert table.update(views="1") == (maybe, 0)
    assert table.update(label="售后") == (maybe, 1)
    assert table.update(views="2") == (maybe, 0)
    assert table.update(label="退款") == (maybe, 1)
    assert table.examples == {"7": (REFUND, "退款")}
    assert table.update(text=LATE) == (["7"], 1)
    assert table.examples == {"7": (LATE, "退款")}  # and the earlier text is not kept
    assert table.update(label=None) == (maybe, 1)
    assert table.examples == {}
    assert table.update(text=REFUND, label="售后") == (["7"], 1)
    assert table.update(text=None) == ([], 1)
    assert table.examples == {}
    assert table.update(text=LATE) == (["7"], 1)
    assert table.delete() == ([], 1)
    assert table.examples == {}


@pytest.mark.parametrize("kind", ["canal", "default identity", "toast"])
def test_a_label_from_elsewhere_outlasts_updates_of_a_row_without_one(kind):
    table = Table(kind)
    table.insert(REFUND)
    table.model.apply([Learn("7", REFUND, ("售后",))])
    assert table.update(views="1")[1] == 0
    assert table.examples == {"7": (REFUND, "售后")}
    assert (table.update(text=None)[1], table.examples) == (1, {})
    assert table.update(text=None, views="2")[1] == 0


@pytest.mark.parametrize("imported", [False, True])
@pytest.mark.parametrize("kind", ["canal", "default identity", "toast"])
def test_a_correction_outlasts_updates_that_repeat_the_rows_label(kind, imported):
    table = Table(kind)
    table.model.apply([Learn("7", REFUND, ("售后",))] * imported)
    table.insert(REFUND, "售后")
    table.model.apply([Relabel("7", ("物流",)), Relabel("7", ("退款",))])
    assert Model.from_saved(table.model.saved()).overruled == {"7": ("售后",)}
    assert (table.update(views="1")[1], table.examples) == (0, {"7": (REFUND, "退款")})
    for label in "退款", "售后":
        assert (table.update(label=label)[1], table.examples) == (1, {"7": (REFUND, label)})


@pytest.mark.parametrize("kind", [*WITH_BEFORE, "default identity", "toast"])
def test_a_rows_example_follows_the_column_that_is_named_as_a_field(kind):
    table = Table(kind, model={"fields": ["views"]})
    table.insert(REFUND, "售后")
    for views in "1", "2":
        table.update(views=views)
        example = table.model.examples["7"]
        assert (example.text, example.title) == (REFUND, with_fields("", {"views": views}))
    assert (table.update(text=None)[1], table.examples) == (1, {})


def test_a_row_that_is_known_to_have_changed_overrules_a_correction():
    table = Table("canal")
    table.insert(REFUND)
    table.model.apply([Learn("7", REFUND, ("售后",)), Relabel("7", ("退款",))])
    assert (table.update(label="售后")[1], table.examples) == (1, {"7": (REFUND, "售后")})


def test_a_renamed_category_is_not_taught_back_by_a_row_that_has_its_old_name():
    table = Table("default identity")
    table.insert(REFUND, "售后")
    table.model.apply([table.model.rename("售后", "退款", "token")])
    assert table.update(views="1")[1] == 0
    assert table.update(label=None)[1] == 1


def test_a_second_snapshot_tags_again_and_teaches_nothing():
    table, read = Table("debezium"), debezium("r", after=row(7, REFUND, "售后"))
    assert [table.send(read), table.send(read)] == [(["7"], 1), (["7"], 0)]


@pytest.mark.parametrize("kind", ["debezium", "canal"])
def test_a_changed_id_takes_the_example_along(kind):
    table = Table(kind)
    table.insert(REFUND, "售后")
    assert table.update(id="8") == (["8"], 2)
    assert table.examples == {"8": (REFUND, "售后")}


@pytest.mark.parametrize("key", [{"id": 7}, wrapped({"id": 7}), b"7"])
@pytest.mark.parametrize("value", [None, {"schema": None, "payload": None}, debezium("d")])
def test_a_tombstone_or_a_bare_delete_forgets_by_the_key(key, value):
    table = Table("debezium")
    table.insert(REFUND, "售后")
    assert (table.send(value, key), table.examples) == (([], 1), {})


def test_a_tombstone_does_not_take_another_column_for_the_id():
    reader = Reader(envelope="debezium", fields={"id": "number"})
    assert reader.all(None, {"id": 7}) == []
    assert reader.refusal(debezium("d", {"id": 7})).startswith("missing_id")


def test_a_table_without_a_column_called_id_uses_its_primary_key():
    content = {"shop": "a", "no": "7", "text": REFUND}
    by_key = Reader(envelope="debezium").one(debezium("c", after=content), {"shop": "a", "no": 7})
    by_names = Reader(envelope="canal").one(canal("INSERT", [content], pkNames=["shop", "no"]))
    assert (by_key.document.id, by_names.document.id) == ("a:7", "a:7")
    keyless = Reader(envelope="canal").all(canal("INSERT", [content] * 2, pkNames=None))
    assert [each.document.id for each in keyless] == ["tickets:0:41:0", "tickets:0:41:1"]


def test_a_document_of_mongodb_is_a_row():
    event = debezium("c", after=json.dumps({"_id": {"$numberLong": "7"}, "text": REFUND}))
    assert Reader(envelope="debezium", id_from_key=True).one(event, {"id": "7"}).document.id == "7"


def test_a_column_that_an_update_leaves_out_has_become_null():
    table, unlabelled = Table("debezium"), {"id": "7", "text": REFUND}
    table.insert(REFUND, "售后")
    assert (table.send(debezium("u", table.row, unlabelled)), table.examples) == (([], 1), {})


def test_protobuf_leaves_out_a_label_that_has_become_null(tmp_path):
    (path := tmp_path / "row.proto").write_text(
        'syntax = "proto3"; message Row { string id = 1; string text = 2; string label = 3; }'
    )
    table = Table("debezium")
    table.reader = Reader(envelope="flattened", format="protobuf", schema_file=str(path))
    unlabelled = b"\n\x017\x12\x04late"
    assert (table.send(unlabelled + b"\x1a\x01a")[1], table.examples) == (1, {"7": ("late", "a")})
    assert (table.send(unlabelled)[1], table.examples) == (1, {})


def test_a_long_text_follows_an_edit_of_its_title():
    table = Table("toast")
    table.insert(REFUND, "售后")
    table.update(title="催办")
    assert (table.model.examples["7"].title, table.examples) == ("催办", {"7": (REFUND, "售后")})


def test_a_column_may_mark_a_row_as_deleted():
    table = Table("canal", fields={"forget": "views"})
    table.insert(REFUND, "售后")
    assert (table.update(views="1"), table.examples) == (([], 1), {})
    assert (table.update(views="0"), list(table.examples)) == ((["7"], 1), ["7"])


@pytest.mark.parametrize("envelope", [None, "flattened"])
def test_a_mark_of_deletion_is_a_flag_or_a_time(envelope):
    reader = Reader(envelope=envelope, fields={"forget": "gone"})

    def effect(mark):
        return type(reader.one(row(7, REFUND, "售后", gone=mark)).teaching)

    deleted = [True, 1, 2, "1", "Y", "true", 1772352000000, 1772352000.5, "2026-03-01 08:00:00"]
    live = [None, False, 0, "0", "", "false", "0000-00-00 00:00:00", "1970-01-01T00:00:00Z"]
    live += ["infinity", 9223372036825200000]
    assert (set(map(effect, deleted)), set(map(effect, live))) == ({Forget}, {Learn})
    assert reader.refusal(row(7, REFUND, gone="soon")).startswith("bad_field: 'gone' must be")


@pytest.mark.parametrize("value", [None, b"null", wrapped(None)])
@pytest.mark.parametrize("settings", [{"envelope": "flattened"}, {"id_from_key": True}])
def test_a_flattened_delete_forgets_however_the_converter_wrote_it(settings, value):
    assert Reader(**settings).one(value, wrapped({"id": 7})).teaching.id == "7"


def test_a_text_may_speak_of_debeziums_placeholder():
    text = f"Why do I see {UNAVAILABLE}?"
    assert Reader().one(row(7, text, "售后")).teaching.text == text
    assert Reader(format="text").one(text.encode()).document.text == text


def test_where_the_input_may_not_teach_a_delete_still_forgets():
    table = Table("canal", teach=False)
    assert [table.insert(REFUND, "售后"), table.update(label="退款")] == [(["7"], 0), ([], 0)]
    assert table.delete() == ([], 1)


@pytest.mark.parametrize(
    ("envelope", "value"),
    [
        ("debezium", {"ts_ms": 1}),
        ("debezium", wrapped({"source": {}, "databaseName": "shop", "ddl": "ALTER TABLE tickets"})),
        ("debezium", {"status": "END", "id": "571:53195832", "event_count": 2}),
        ("debezium", {"source": {}, "op": "m", "message": {"prefix": "a", "content": "Ymfy"}}),
        ("debezium", debezium("d", {"id": 7}, table="orders")),
        ("canal", canal("ALTER", None, isDdl=True, sql="ALTER TABLE tickets ADD views int")),
        ("canal", canal("QUERY", None, sql="UPDATE tickets SET views = 1")),
        ("canal", canal("DELETE", [row("7", REFUND)], table="old_tickets")),
        ("canal", canal("TRUNCATE", None, table="orders", isDdl=True)),
    ],
)
def test_a_record_about_no_row_of_the_table_is_passed_over(envelope, value):
    assert Reader(envelope=envelope, table="tickets").all(value) == []


@pytest.mark.parametrize(
    ("envelope", "value", "refusal"),
    [
        ("debezium", debezium("t"), "table_truncated"),
        ("debezium", debezium("x", after={}), "not_change: 'op' is 'x'"),
        ("debezium", debezium("u", row(7, REFUND)), "not_change: the change has no 'after'"),
        ("debezium", debezium("c", after=[1]), "not_change: 'after' is not a row"),
        ("debezium", debezium("c", after=row(7, None, "售后")), "missing_text"),
        ("canal", canal("TRUNCATE", None, isDdl=True), "table_truncated"),
        ("canal", canal("INSERT", None), "not_change"),
        ("canal", None, "empty"),
        # Its id would be taken for a ticket's.
        ("canal", canal("DELETE", [{"id": "7", "sum": "1"}], table="orders"), "messages.table"),
    ],
)
def test_a_change_that_cannot_be_followed_is_a_dead_letter(envelope, value, refusal):
    assert refusal in Reader(envelope=envelope).refusal(value)


def test_a_bad_row_is_refused_alone_and_the_limit_on_size_is_for_each_row():
    rows = [row("1", "长" * 200_000), row("2", REFUND, "a//b"), 5, row("4", "长" * 400_000)]
    record = Record(encoded(canal("INSERT", [*rows, row("5", LATE)])))
    parsed = Reader(envelope="canal").parser.parse([record], PARTITION)
    outcomes = [m.reason if isinstance(m, BadMessage) else m.document.id for _, m in parsed]
    assert outcomes == ["1", "bad_label", "not_change", "too_large", "5"]
    assert (parsed[1][0].row, json.loads(parsed[1][0].value)) == (1, canal("INSERT", [rows[1]]))
    assert (parsed[4][0].key, parsed[4][1].record) == (b"5", row("5", LATE))


@pytest.mark.parametrize("kind", ["canal", "debezium"])
def test_only_the_config_or_the_topics_name_says_which_table_is_read(kind):
    def read(name, topic, **settings):
        rows = {"canal": canal("INSERT", [row("7", LATE, "物流")], table=name)}
        change = rows.get(kind) or debezium("c", None, row("7", LATE, "物流"), name)
        found = Reader(envelope=kind, **settings).all(change, topic=topic)
        return [each.reason if isinstance(each, BadMessage) else each.teaching.id for each in found]

    own = "shop_tickets" if kind == "canal" else "cdc.shop.tickets"
    for topic in own, "tickets":
        assert [read("comments", topic), read("tickets", topic)] == [["other_table"], ["7"]]
    for topic in "shop.all", "cdc.shop.old_tickets", "cdc.other.tickets":
        assert read("comments", topic) == read("tickets", topic) == ["other_table"]
        assert [read(name, topic, table="tickets") for name in ("comments", "tickets")] == [
            [],
            ["7"],
        ]


@pytest.mark.parametrize("table", [None, "tickets"])
def test_the_tombstone_of_another_tables_row_forgets_nothing(table):
    reader = Reader(envelope="debezium", table=table)
    assert reader.one(None, {"id": 7}).teaching.id == "7"
    reader.all(debezium("d", {"id": 7}, table="orders"))
    assert reader.all(None, {"id": 7}) == []
    assert reader.one(debezium("d", {"id": 7})).teaching.id == "7"
    assert Reader(envelope="debezium", table="tickets").all(None, {"id": 7}, topic="shop.all") == []


@pytest.mark.parametrize("kind", ["canal", "default identity", "toast"])
def test_a_row_that_was_forgotten_another_way_stays_so_until_it_is_deleted(kind):
    table = Table(kind)
    table.insert(REFUND, "售后")
    table.model.apply([Forget("7", sent_at=1)])
    assert (table.update(views="1")[1], table.examples) == (0, {})
    table.delete()
    table.insert(LATE, "物流")
    assert table.examples == {"7": (LATE, "物流")}
