import json
from contextlib import suppress
from pathlib import Path
from typing import get_args
from unittest.mock import ANY

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from knnstream import limits
from knnstream.errors import SettingsError
from knnstream.events import Document, Forget, Learn, Relabel
from knnstream.limits import MAX_ID_CHARS, MAX_JSON_DEPTH, MAX_MESSAGE_BYTES
from knnstream.messages.fields import FieldNames, check_copied, encode_result
from knnstream.messages.message import BadMessage, Message, Reason
from knnstream.messages.parser import Parser
from knnstream.model.model import Model
from knnstream.pipeline import Pipeline
from knnstream.results import Result
from knnstream.settings import ModelSettings
from knnstream.state.journal import JournalEntry
from knnstream.state.replica import Replica


def parse(record, **options):
    value = record if isinstance(record, bytes | None) else json.dumps(record).encode()
    return Parser(**options).parse(value, "topic:3", 41)


def refusal(record, **options):
    with pytest.raises(BadMessage) as caught:
        parse(record, **options)
    return caught.value


def nested(depth):
    return b'{"text": "t", "x": %s%s}' % (b"[" * (depth - 1), b"]" * (depth - 1))


@pytest.mark.parametrize(
    ("record", "document", "teaching"),
    [
        ({"id": "1", "title": "h", "text": "t"}, Document("1", "t", "h"), None),
        ({"id": "1", "title": "h"}, Document("1", "", "h"), None),
        ({"id": 7, "text": "t", "label": "a / b"}, Document("7", "t"), Learn("7", "t", ("a/b",))),
        ({"id": 7.0, "text": "t", "label": 0}, Document("7", "t"), Learn("7", "t", ("0",))),
        ({"id": 10**30, "text": ""}, Document("1" + "0" * 30, ""), None),
        ({"text": "t"}, Document("topic:3:41", "t"), None),
        ({"id": "1", "text": "t", "label": None, "labels": []}, Document("1", "t"), None),
        ({"id": "1", "text": "t", "label": " ", "forget": False}, Document("1", "t"), None),
        ({"id": "1", "label": "a", "labels": ["b", "a", ""]}, None, Relabel("1", ("a", "b"))),
        ({"id": "1", "text": None, "label": "a"}, None, Relabel("1", ("a",))),
        ({"id": "1", "forget": True}, None, Forget("1", sent_at=ANY)),
        ({"id": "1", "text": "t", "forget": True}, None, Forget("1", sent_at=ANY)),
        ('\ufeff{"id": "1", "text": "退"}'.encode(), Document("1", "退"), None),
    ],
)
def test_what_a_record_means(record, document, teaching):
    assert parse(record) == Message(document, teaching, "topic:3", 41, record=ANY)


@pytest.mark.parametrize(
    ("record", "reason", "named"),
    [
        (None, "empty", "no value"),
        (b'{"text": "cut', "not_json", "truncated"),
        ('{"text": "退款"}'.encode("gbk"), "not_utf8", "byte 10"),
        (rb'{"text": "\ud83d half an emoji"}', "not_json", "surrogate"),
        (b"[]", "not_object", "object"),
        ({"body": "t"}, "missing_text", "'text'"),
        ({"label": "a"}, "missing_text", "'id'"),
        ({"text": 5}, "bad_field", "'text'"),
        ({"text": "t", "title": ["h"]}, "bad_field", "'title'"),
        ({"id": True, "text": "t"}, "bad_field", "'id'"),
        ({"id": "i" * (MAX_ID_CHARS + 1), "text": "t"}, "bad_field", "'id'"),
        ({"id": "1", "forget": "false"}, "bad_field", "'forget'"),
        ({"id": "1", "forget": True, "label": "a"}, "bad_field", "'forget'"),
        ({"forget": True}, "missing_id", "'id'"),
        ({"text": "t", "label": {"a": 1}}, "bad_label", "'label'"),
        ({"text": "t", "label": "售后//退款"}, "bad_label", "'label'"),
        ({"text": "t", "labels": [[]]}, "bad_label", "'labels'"),
        ({"text": "t", "label": False}, "bad_label", "'label'"),
        ({"text": "t", "label": "a\0"}, "bad_label", "control"),
        ({"text": "t", "labels": list(range(33))}, "bad_label", "32"),
    ],
)
def test_a_refusal_names_its_cause(record, reason, named):
    error = refusal(record)
    assert error.reason == reason
    assert named in str(error)


def test_limits_are_exact():
    assert parse(nested(MAX_JSON_DEPTH)).document
    assert refusal(nested(MAX_JSON_DEPTH + 1)).reason == "too_deep"
    assert refusal(nested(200_000)).reason == "too_deep"
    assert parse({"text": "[{" * 1000}).document
    full = b'{"text": "t"}'.ljust(MAX_MESSAGE_BYTES)
    assert parse(full).document
    assert refusal(full + b" ").reason == "too_large"


@pytest.mark.parametrize(
    ("text", "reason"),
    [("\ud83d", "not_utf8"), ("哈" * 400_000, "too_large")],
    ids=["half", "long"],
)
def test_decoded_records_have_the_same_limits(text, reason):
    with pytest.raises(BadMessage) as caught:
        Parser().parse_fields({"text": text})
    assert caught.value.reason == reason


def test_outside_a_stream_a_missing_id_comes_from_the_text():
    ids = [Parser().parse_fields({"text": text}).document.id for text in ("one", "one", "two")]
    assert ids[0] == ids[1] != ids[2]


def test_fields_can_be_remapped_with_dotted_paths():
    fields = FieldNames(id="key", text="ticket.body", label="meta.tag")
    record = {"key": 1, "text": "decoy", "ticket": {"body": "t"}, "meta.tag": "MP3/MP4>cable"}
    message = parse(record, fields=fields, model=ModelSettings(separator=">"))
    assert message.teaching == Learn("1", "t", ("MP3/MP4>cable",))
    assert "'ticket.body'" in str(refusal({"ticket": "t"}, fields=fields))


def test_copied_fields_follow_the_result_unchanged():
    record = b'{"text": "t", "user": {"tier": 1.10, "phone": "555"}, "at": 1e999, "gone": null}'
    message = parse(record, copy=("user.tier", "at", "gone", "absent"))
    encoded = encode_result(Result("1", "unknown", None, [], 0, [], None, 0), message.copied)
    assert encoded.endswith(b'"model_version":0,"at":1e999,"gone":null,"user":{"tier":1.10}}')
    assert json.loads(encoded)["id"] == "1"


def test_a_copied_field_may_not_hide_a_field_of_the_result():
    with pytest.raises(SettingsError, match="'label'"):
        check_copied(["label"])


@pytest.mark.parametrize("path", ["*", "customer.*", "$.shop"])
def test_a_pattern_is_refused_rather_than_matching_nothing(path):
    with pytest.raises(SettingsError, match="name each field"):
        check_copied([path])
    with pytest.raises(SettingsError, match="name each field"):
        FieldNames(text=path)


def test_with_teaching_off_labels_are_ignored_but_a_forget_is_not_swallowed():
    message = parse({"id": "1", "text": "t", "label": {"not": "read"}}, teaching="off")
    assert (message.document, message.teaching) == (Document("1", "t"), None)
    assert refusal({"id": "1", "forget": True}, teaching="off").reason == "teaching_off"


def test_feedback_teaches_and_asks_for_no_result():
    message = parse({"id": "1", "text": "t", "label": "a"}, teaching="feedback")
    assert (message.document, message.teaching) == (None, Learn("1", "t", ("a",)))
    assert refusal({"id": "1", "text": "t"}, teaching="feedback").reason == "missing_label"


awkward = st.sampled_from(["\0", "\ud800", "😀", "a/b", "/", "new-abcdef", "\ufeff", "退款", "ﷺ"])
strings = st.lists(awkward | st.text(max_size=6), max_size=3).map("".join)
values = st.recursive(
    st.none() | st.booleans() | st.integers(-(10**40), 10**40) | st.floats() | strings,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(strings, inner, max_size=2),
    max_leaves=4,
)
records = st.fixed_dictionaries(
    {"text": strings | values},
    optional=dict.fromkeys(["id", "title", "label", "labels", "extra"], strings | values)
    | {"forget": st.booleans()},
)
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)


@seeded
@given(st.integers(0, 60), st.integers(0, 4), st.binary(max_size=4))
def test_damaged_bytes_give_a_message_or_a_one_line_refusal(at, cut, inserted):
    good = '{"id": 7, "text": "退款\\n", "labels": ["a/b", 1.5], "x": {}}'.encode()
    try:
        message = parse(good[:at] + inserted + good[at + cut :])
    except BadMessage as error:
        assert str(error).isprintable()
    else:
        assert message.document or message.teaching


@pytest.fixture(scope="module")
def pipeline():
    return Pipeline(Replica.scratch(Model()), explain=True)


@seeded
@given(records)
def test_an_accepted_message_can_be_journalled_applied_and_answered(pipeline, record):
    parser, messages = Parser(copy=("extra",)), []
    with suppress(BadMessage):
        messages.append(parser.parse(json.dumps(record).encode()))
    with suppress(BadMessage):
        messages.append(parser.parse_fields(record))

    entry = JournalEntry("1", [message.teaching for message in messages if message.teaching], {})
    assert msgspec.msgpack.decode(msgspec.msgpack.encode(entry), type=JournalEntry) == entry
    for message, result in zip(messages, pipeline.process(messages).results, strict=True):
        if result:
            assert json.loads(encode_result(result, message.copied))["id"] == message.document.id


def test_the_manual_lists_every_reason_and_limit():
    page = (Path(__file__).parents[2] / "docs/messages.md").read_text(encoding="utf-8")
    assert [reason for reason in get_args(Reason) if f"`{reason}`" not in page] == []
    stated = page.partition("## Limits")[2]
    maxima = {name: value for name, value in vars(limits).items() if name.startswith("MAX_")}
    assert [name for name, value in maxima.items() if f" {value:,}" not in stated] == []
