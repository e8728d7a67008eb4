"""A daemon's config shapes its own answers. The state's settings change only on purpose."""

import json

from knnstream.settings import ModelSettings
from tests.daemon.deployment import LESSONS, examples, questions
from tests.servers import wait_until


def test_a_replica_with_another_config_changes_only_its_own_answers(deployment):
    usual = deployment.start(kafka__new_topics__partitions=2, model__title_weight=5)
    deployment.process(LESSONS, partition=0)
    canary = deployment.start(model__min_confidence=1, model__max_examples=1)
    wait_until(lambda: len(usual.partitions) == len(canary.partitions) == 1, "even shares")

    for daemon in (usual, canary):
        deployment.process(questions(1), partition=int(daemon.partitions[0][-1]))
    assert usual.metric("messages_total", status="known") == 1
    assert canary.metric("messages_total", status="unknown") == 1
    model = deployment.replica().model
    assert (model.settings, len(model.examples)) == (ModelSettings(title_weight=5), 3)

    assert [each["change"] for each in canary.logged("the config differs")] == [
        "model.max_examples: null -> 1",
        "model.title_weight: 5 -> 3",
    ]
    assert (usual.metric("config_differs"), canary.metric("config_differs")) == (0, 2)
    assert canary.metric("setting", key="model.min_confidence", value="1.0") == 1
    assert canary.metric("setting", key="model.title_weight", value="5") == 1
    deployment.stop_and_compare_digests()


def test_a_change_of_the_index_is_built_by_one_replica_for_both(deployment, cli):
    daemons = deployment.start_replicas(2, partitions=2, model__min_confidence=0.2)
    deployment.process(examples(200))
    config = deployment.config_file()
    model = {"user_words": ["验证码"]}
    config.write_text(json.dumps(json.loads(config.read_text()) | {"model": model}))
    assert "in the background" in cli("state", "configure", "-c", config).err
    deployment.process(examples(100, start=200))

    for daemon in daemons:
        daemon.wait_for(lambda d=daemon: d.metric("rebuilding") == 0, "the new index")
        assert daemon.metric("config_differs", key="model.user_words") == 1
        assert daemon.metric("setting", key="model.min_confidence", value="0.2") == 1
        assert not daemon.logged("not ready")
    steps = [each for daemon in daemons for each in daemon.logged("rebuilding the index")]
    assert [each["indexed"] for each in steps].count(0) == 1
    assert not deployment.replica().needs_rebuild
    deployment.stop_and_compare_digests()
