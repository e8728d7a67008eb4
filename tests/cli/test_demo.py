import re

from tests.cli.message_files import LABELLED, SAMPLE


def test_the_untaught_topic_becomes_the_only_new_category(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code, out, _ = cli("demo")
    assert code == 0
    (keywords,) = re.findall("keywords: (.*)", out)
    assert {"直播间", "抽奖"} <= set(keywords.split()[:4])
    assert re.search(r"抽奖.* discovered +\S*new-[0-9a-f]{6}", out)
    assert "model-written" in out
    before, after = re.search(r"right for (\d+) of the other .*\n.*labels: (\d+)", out).groups()
    assert int(after) > int(before)
    assert not list(tmp_path.iterdir())


def test_the_sample_never_teaches_that_topic():
    on_topic = {message["text"] for message in SAMPLE if "抽奖" in message.get("text", "")}
    assert len(on_topic) >= 30
    assert not on_topic & {message["text"] for message in LABELLED}
