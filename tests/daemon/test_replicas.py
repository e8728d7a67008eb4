"""Two daemons in one group, with a partition each."""

from knnstream.events import Learn
from knnstream.sample import SAMPLE_STREAM
from tests.daemon.deployment import LESSONS, SHORT_SESSION, examples, questions
from tests.servers import wait_until
from tests.texts import headlines, requests


def test_an_idle_replica_follows_lessons_births_and_curation(deployment, cli):
    _, idle = deployment.start_replicas(2, partitions=2)
    lines = SAMPLE_STREAM.read_bytes().splitlines()
    deployment.process(lines, partition=0)
    wait_until(lambda: any(x["examples"] > 200 for x in idle.logged("model")), "the idle digest")
    assert idle.metric("messages_total") == 0

    (birth,) = deployment.results(deployment.events)
    again = {"id": "again", "text": birth["samples"][0]}
    deployment.process([again], partition=1)
    assert [r["label"] for r in deployment.results() if r["id"] == "again"] == [birth["label"]]

    config = deployment.config_file()
    assert cli("categories", "rename", birth["label"], "活动", "--yes", "-c", config).code == 0
    deployment.process([again | {"id": "adopted"}], partition=1)
    assert [r["label"] for r in deployment.results() if r["id"] == "adopted"] == ["活动"]
    deployment.stop_and_compare_digests()


def test_daemons_finish_the_fit_that_a_merge_leaves(deployment, cli):
    daemons = deployment.start_replicas(2, partitions=2)
    deployment.process(LESSONS, partition=0)
    texts, labels = requests(18_000, 0, list("abcdefgh"))
    rows = enumerate(zip(texts, labels, strict=True))
    deployment.replica().append([Learn(f"r{n}", text, (label,)) for n, (text, label) in rows])
    assert cli("categories", "merge", "a", "b", "--yes", "-c", deployment.config_file()).code == 0
    deployment.stop_and_compare_digests()
    assert all(daemon.logged("the fit has caught up") for daemon in daemons)


def test_daemons_learn_from_the_traffic_and_stay_identical(deployment):
    daemons = deployment.start_replicas(2, partitions=2)
    texts = headlines(2000, 0)[0]
    for partition in (0, 1):
        deployment.process([{"text": text} for text in texts[partition::2]], partition=partition)
    assert deployment.replica_at_rest().model.traffic.generation
    wait_until(lambda: any(x.logged("renewed the term vectors") for x in daemons), "its log")
    pairs = zip(*headlines(8, 1), strict=True)
    deployment.process([{"text": text, "label": label} for text, label in pairs], partition=0)
    asked = {f"q{n}": pair for n, pair in enumerate(zip(*headlines(100, 2), strict=True))}
    deployment.process([{"id": id, "text": text} for id, (text, _) in asked.items()], partition=1)
    given = {each["id"]: each["label"] for each in deployment.results()}
    assert sum(given[id] == label for id, (_, label) in asked.items()) > 80
    deployment.stop_and_compare_digests()


def test_a_zombie_teaches_nothing_twice_and_reloads_a_trimmed_journal(deployment):
    zombie, other = deployment.start_replicas(
        2, partitions=2, daemon__batch_size=7, state__snapshot_events=50, **SHORT_SESSION
    )
    deployment.send(examples(600), partition=0)
    zombie.wait_for(lambda: zombie.metric("messages_total"), "it to be in mid-stream")
    zombie.pause()
    deployment.send(examples(100, start=600), partition=0)
    deployment.wait_for_commit(700)
    # Its own upload may hold the lease for a while.
    wait_until(lambda: other.metric("snapshots_total", outcome="written"), "a snapshot")

    zombie.resume()
    wait_until(lambda: zombie.logged("the journal was trimmed"), "the reload")
    assert deployment.replica().model.version == 700
    assert set(deployment.result_ids()) == {f"e{n}" for n in range(700)}
    deployment.stop_and_compare_digests()


def test_a_rolling_restart_under_load_repeats_no_result(deployment):
    leaving, staying = deployment.start_replicas(2, partitions=2, daemon__batch_size=5)
    for partition in (0, 1):
        deployment.send(questions(1500, start=1500 * partition), partition=partition)
    assert leaving.terminate() == 0
    deployment.wait_for_commit(3000)
    assert len(staying.partitions) == 2
    assert sorted(deployment.result_ids()) == sorted(f"q{n}" for n in range(3000))


def test_a_restored_backup_is_not_taught_the_bad_labels_again(deployment, cli, tmp_path):
    deployment.start()
    deployment.process(LESSONS)
    config, backup = deployment.config_file(), tmp_path / "backup"
    assert cli("state", "export", backup, "-c", config).code == 0
    deployment.process([{"id": "refund", "label": "wrong"}])

    assert cli("state", "import", backup, "--force", "-c", config).code == 0
    deployment.process(questions(1))
    assert deployment.results()[-1]["label"] == "售后/退款"
    assert deployment.replica().model.version == 3


def test_a_forget_that_overtakes_its_text_keeps_it_out_of_the_state(deployment):
    feedback = f"{deployment.name}.feedback"
    deployment.start(kafka__topics__feedback=feedback)
    deployment.process([{"id": "private", "forget": True}], feedback)
    deployment.process([{"id": id, "text": f"量子纠缠实验 {id}"} for id in ("private", "other")])
    model = deployment.replica().model
    assert (model.is_clustered("private"), model.is_clustered("other")) == (False, True)
