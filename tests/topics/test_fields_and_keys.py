"""Plain text, paths through arrays, several fields as the text, and the id from the key."""

import pytest

from knnstream.errors import SettingsError
from knnstream.events import Document, Forget
from knnstream.messages.fields import check_copied
from knnstream_daemon.config.loader import load_config
from tests.messages.files.reading import read_messages, save
from tests.topics.records import Reader, canal, debezium, encoded, row, wrapped

THREAD = {
    "id": "t",
    "subject": "退款",
    "order": 8812,
    "posts": [{"body": "还没到账", "by": "a"}, {"by": "b"}, {"body": "三天了", "by": "a"}],
    "tags": [{"name": "售后"}, {"name": "催办"}],
    "a[0]": "a column",
}
FIELDS = [
    ("posts[0].body", "还没到账"),
    ("posts.0.body", "还没到账"),
    ("posts[-1].body", "三天了"),
    ("posts[*].body", "还没到账\n三天了"),
    ("posts[].body", "还没到账\n三天了"),
    ("posts.body", "还没到账\n三天了"),
    (["subject", "absent", "order", "posts[*].body"], "退款\n8812\n还没到账\n三天了"),
    ("posts[by=a].body", "还没到账\n三天了"),
    ("posts[by='A'][-1].body", "三天了"),
    (["subject", "posts[by=b].body", "posts[by=nobody].body"], "退款"),
    ("a[0]", "a column"),
]


@pytest.mark.parametrize(("path", "text"), FIELDS)
def test_a_path_leads_through_arrays_in_a_topic_and_in_a_file(path, text, tmp_path):
    reader = Reader(fields={"text": path, "labels": "tags[*].name"})
    message = reader.one(THREAD)
    assert (message.document.text, message.teaching.labels) == (text, ("售后", "催办"))
    file = save(tmp_path, "threads.jsonl", encoded(THREAD))
    (from_file,), _ = read_messages(file, names=reader.config.messages.fields)
    assert (from_file.document, from_file.teaching.labels) == (message.document, ("售后", "催办"))


@pytest.mark.parametrize(
    ("fields", "refusal"),
    [
        ({"text": "posts[3].body"}, "missing_text"),
        ({"text": "posts[by=nobody].body"}, "missing_text"),
        ({"text": "posts[*]"}, "bad_field: 'posts[*]' must be a string"),
        ({"text": "subject", "id": "posts.by"}, "bad_field: 'posts.by': an id must be"),
    ],
)
def test_a_path_that_leads_to_no_text_is_refused(fields, refusal):
    assert Reader(fields=fields).refusal(THREAD).startswith(refusal)


def test_turns_are_chosen_by_a_nested_role_or_a_flag():
    turns = [
        {"text": "my card is lost", "from": {"role": "end.user"}, "public": True},
        {"text": "we will block it", "from": {"role": "agent"}, "public": False},
        "a stray note",
    ]
    for path in ("turns[from.role=end.user].text", "turns[public=true].text"):
        assert (
            Reader(fields={"text": path}).one({"turns": turns}).document.text == "my card is lost"
        )


def test_a_field_of_every_item_is_copied():
    message = Reader(fields={"text": "subject"}, copy=["posts.by"]).one(THREAD)
    assert message.copied == {"posts": [{"by": "a"}, {"by": "b"}, {"by": "a"}]}
    with pytest.raises(SettingsError, match="without an index"):
        check_copied(["posts[0].by"])


def test_plain_text_is_only_ever_text():
    reader = Reader(format="text", fields={"text": "body"})
    assert reader.one("\ufeff退款\n到账".encode(), b"k").document == Document(
        "tickets:0:41", "退款\n到账"
    )
    assert reader.one({"id": "1", "forget": True}).teaching is None
    assert reader.refusal("退款".encode("gbk")).startswith("not_utf8")
    assert reader.refusal(None, b"k").startswith("empty")


@pytest.mark.parametrize(
    ("key", "id"),
    [
        ("单-7".encode(), "单-7"),
        (b"007", "007"),
        (b'"t-7"', "t-7"),
        (b"{6F9619FF}", "{6F9619FF}"),
        ({"id": 2**62 + 1, "shop": "a"}, str(2**62 + 1)),
        (wrapped({"ticket_no": 7}), "7"),
        ({"shop": "a", "no": 7}, "a:7"),
    ],
)
@pytest.mark.parametrize("format", ["json", "text"])
def test_the_key_gives_the_id_and_a_tombstone_forgets_it(key, id, format):
    reader = Reader(format=format, id_from_key=True)
    assert reader.one({"id": "other", "text": "退款"}, key).document.id == id
    assert reader.one(None, key).teaching == Forget(id, 1_700_000_000_000)


def test_a_binary_key_is_not_guessed_at():
    key, value = (7).to_bytes(8), {"text": "退款"}
    assert "messages.key_format to integer" in Reader(id_from_key=True).refusal(value, key)
    assert Reader(id_from_key=True, key_format="integer").one(value, key).document.id == "7"
    assert Reader().one(value | {"id": "1"}, key).document.id == "1"


@pytest.mark.parametrize(
    "messages", [{"format": "text"}, {"envelope": "canal"}, {"envelope": "debezium"}]
)
def test_the_feedback_topic_takes_json_whatever_the_input_is(messages):
    reader = Reader(feedback="labels", **messages)
    assert reader.one({"id": "7", "label": "a"}, topic="labels").teaching.labels == ("a",)


@pytest.mark.parametrize(
    ("messages", "value", "advice"),
    [
        ({}, "退款什么时候到账".encode(), "set messages.format to text"),
        ({}, b"\0\0\0\0\x07\x0e\x02\x04", "set messages.format to avro or protobuf"),
        ({"format": "text"}, b"\0\0\0\0\x07\x0e\x02\x04", "set messages.format to avro or"),
        ({}, b"\x08\x07\x12\x02hi", "messages.schema_file"),
        ({}, debezium("c", after=row(1, "t")), "set messages.envelope to debezium"),
        ({}, wrapped(debezium("d", row(1, "t"))), "set messages.envelope to debezium"),
        ({}, canal("INSERT", [row("1", "t")]), "set messages.envelope to canal"),
        ({}, wrapped(row(1, "t")), "with `payload.`"),
        ({"envelope": "debezium"}, canal("INSERT", []), "set messages.envelope to canal"),
        ({"envelope": "canal"}, debezium("c", after={}), "set messages.envelope to debezium"),
        ({"envelope": "canal"}, row(1, "t"), "leave it empty for messages"),
    ],
)
def test_a_record_of_another_kind_says_which_key_to_set(messages, value, advice):
    assert advice in Reader(**messages).refusal(value)


def test_json_from_a_registrys_serialiser_needs_no_registry():
    assert Reader().one(b'\0\0\0\0\x07{"id": 1, "text": "t"}').document == Document("1", "t")


@pytest.mark.parametrize(
    ("section", "error"),
    [
        ("{format: avro}", "needs either registry.url or schema_file"),
        ("{schema_file: a.avsc}", "needs format avro or protobuf"),
        ("{format: text, envelope: debezium}", "cannot be read in format text"),
        ("{table: tickets}", "needs envelope"),
        ("{envelope: maxwell}", "debezium"),
        ("{format: avro, registry: {url: 'registry:8081'}}", "must begin with http"),
        ("{format: avro, registry: {url: 'http://r', ca_file: a}}", "begins with https"),
    ],
)
def test_keys_that_do_not_go_together_are_refused(section, error, tmp_path):
    (path := tmp_path / "config.yaml").write_text(f"messages: {section}")
    with pytest.raises(SettingsError, match=error):
        load_config(path)
