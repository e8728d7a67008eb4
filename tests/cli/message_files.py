"""Files of messages for the commands to read."""

import json

from knnstream.sample import SAMPLE_STREAM

STARTERS = [
    {"id": "1", "text": "退款什么时候到账", "label": "售后/退款"},
    {"id": "2", "text": "快递三天没有更新", "label": "物流/延误"},
    {"id": "3", "text": "登录收不到验证码", "label": "账号/登录"},
]


def to_lines(messages):
    return "".join(json.dumps(message, ensure_ascii=False) + "\n" for message in messages)


def from_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def write(path, messages):
    path.write_text(to_lines(messages), encoding="utf-8")
    return path


SAMPLE = from_lines(SAMPLE_STREAM.read_text(encoding="utf-8"))
LABELLED = [message for message in SAMPLE if "text" in message and "label" in message]
