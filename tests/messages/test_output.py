"""The whole message with its result added."""

import json

import pytest

from knnstream.errors import SettingsError
from knnstream.messages.fields import FieldNames, check_result_field, encode_output
from knnstream.messages.message import BadMessage
from knnstream.messages.parser import Parser
from knnstream.results import Result

RESULT = Result("7", "known", "a", ["a"], 0.9, [], None, 1)


def output(message):
    return encode_output(RESULT, Parser().parse(message.encode()), "tags").decode()


def test_values_stay_as_they_came():
    message = (
        '{"id":7,"text":"退款","label":"b","status":{"list":[1.10,1E400,null,-0.0,true]},'
        '"long":123456789012345678901234567890,"fine":0.1234567890123456789012345}'
    )
    assert output(message).startswith(message[:-1] + ',"tags":{"id":"7","status":"known"')


def test_the_result_fills_an_empty_field_but_hides_no_value():
    assert json.loads(output('{"text": "a", "tags": null}'))["tags"]["label"] == "a"
    for value in ('"vip"', "0", "false", "[]"):
        with pytest.raises(BadMessage, match="'tags' already"):
            output(f'{{"text": "a", "tags": {value}}}')


@pytest.mark.parametrize("name", ["label", "ticket", "meta.tags"])
def test_a_name_that_messages_are_read_from_is_refused(name):
    with pytest.raises(SettingsError, match="result_field"):
        check_result_field(name, FieldNames(text="ticket.body"))
