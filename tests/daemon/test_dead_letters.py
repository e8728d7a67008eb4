"""`knnstream dead-letters learn`, after the cause of dead letters has been mended."""

import json

import pytest
from kafka import OffsetAndMetadata, TopicPartition

from knnstream_daemon import connect
from tests.daemon.deployment import LESSONS

REFUND, LATE, LOGIN = LESSONS


def renamed(message, field):
    return {field if name == "text" else name: value for name, value in message.items()}


@pytest.fixture
def learn(deployment, cli, monkeypatch):
    """Runs the command with the deployment's config and some other keys, and returns its lines."""

    def run(**settings):
        with monkeypatch.context() as patch:
            for key, value in (deployment.settings | settings).items():
                patch.setenv(f"KNNSTREAM_{key.upper()}", str(value))
            outcome = cli("dead-letters", "learn")
        assert outcome.code == 0, outcome.err
        return outcome.out.splitlines()

    return run


def stored(deployment):
    examples = deployment.replica().model.examples
    return {id: (example.text, *example.labels) for id, example in examples.items()}


def test_labels_are_learned_once_as_each_cause_is_mended(deployment, learn, cli):
    daemon = deployment.start()
    deployment.process([renamed(REFUND, "body"), renamed(LATE, "content"), b"not JSON"])
    daemon.terminate()
    rewound = {TopicPartition(deployment.input, 0): OffsetAndMetadata(0, "", -1)}
    deployment.kafka.admin.alter_group_offsets(deployment.name, rewound)
    daemon.start()
    deployment.wait_for_commit(3)

    assert learn() == [
        "Learned from 0 dead letters.",
        "Still refused: 3 (unknown_id 2, not_json 1)",
    ]
    assert len(deployment.kafka.read(deployment.dead_letter)) == 6
    assert learn(messages__fields__text="body")[0] == "Learned from 1 dead letter."
    assert learn(messages__fields__text="content")[0] == "Learned from 1 dead letter."
    assert stored(deployment) == {m["id"]: (m["text"], m["label"]) for m in (REFUND, LATE)}
    assert deployment.replica().model.version == 2

    # Not even an example that has gone since is learned a second time.
    assert cli("categories", "delete", "售后", "--yes", "-c", deployment.config_file()).code == 0
    again = learn(messages__fields__text="body")
    assert again == ["Learned from 0 dead letters.", "Still refused: 1 (not_json 1)"]
    assert list(stored(deployment)) == ["late"]
    deployment.stop_and_compare_digests()


@pytest.mark.parametrize("dated", [True, False], ids=["dated", "without a timestamp header"])
def test_a_dead_letter_undoes_no_later_message(deployment, learn, cli, tmp_path, dated):
    kafka = deployment.kafka
    kafka.create_topic(deployment.input, partitions=2)
    deployment.start(model__categories="[old, later]")
    text = "退款什么时候到账"
    deployment.process(
        [
            {"id": "corrected", "text": text, "label": "old"},
            {"id": "edited", "text": text, "label": "old"},
            {"id": "tagged", "text": "登录收不到验证码"},
            {"id": "plain", "text": text, "label": "new"},
            {"id": "replaced", "text": text, "label": "new"},
            {"id": "forgotten", "text": text, "label": "new"},
            {"id": "edited", "text": text + "啊", "label": "new"},
            {"id": "corrected", "label": "new"},
            {"id": "tagged", "label": "new"},
        ],
        partition=0,
    )
    deployment.process(
        [
            {"id": "replaced", "text": text, "label": "later"},
            {"id": "forgotten", "forget": True},
            {"id": "edited", "label": "later"},
        ],
        partition=1,
    )
    settings = {}
    if not dated:
        settings["kafka__topics__dead_letter"] = copy = kafka.create_topic()
        for letter in kafka.read(deployment.dead_letter):
            headers = [header for header in letter.headers if header[0] != "knnstream.timestamp"]
            kafka.send(copy, [letter.value], headers=headers)
    config = json.loads(deployment.config_file().read_text())
    (mended := tmp_path / "mended.yaml").write_text(json.dumps(config))
    assert cli("state", "configure", "-c", mended).code == 0

    assert stored(deployment)["edited"] == (text + "啊", "later")  # the id's latest text
    assert learn(**settings) == [
        "Learned from 3 dead letters.",
        "Already learned, or superseded by a later message: 3",
    ]
    expected = {
        "plain": (text, "new"),
        "corrected": (text, "new"),
        "tagged": ("登录收不到验证码", "new"),
        "replaced": (text, "later"),
        "edited": (text + "啊", "later"),
    }
    assert stored(deployment) == expected

    version = deployment.replica().model.version
    assert cli("state", "skip", "-c", mended).code == 0  # which drops the marks
    assert learn(**settings)[0] == "Learned from 0 dead letters."
    assert deployment.replica().model.version == version


def test_a_dead_letter_undoes_no_correction_that_came_another_way(deployment, learn):
    deployment.start()
    deployment.process([renamed(REFUND, "body")])
    with connect(deployment.state_url, prefix=deployment.name) as classifier:
        classifier.learn_one(REFUND["text"], "corrected", REFUND["id"])
    assert learn(messages__fields__text="body")[0] == "Learned from 0 dead letters."
    assert stored(deployment) == {"refund": (REFUND["text"], "corrected")}
