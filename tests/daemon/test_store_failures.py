"""Redis hangs, loses things or is set up wrongly."""

from tests.daemon.deployment import LESSONS, examples, questions
from tests.servers import PATIENCE, wait_until
from tests.servers.proxy import Proxy


def test_a_hung_redis_means_not_ready_and_no_commit(deployment, own_redis):
    daemon = deployment.start()
    own_redis.pause()
    deployment.send(LESSONS[:1])
    wait_until(lambda: daemon.get("/readyz") == (503, "state\n"), "readiness to fail")
    wait_until(lambda: daemon.metric("consumer_lag") == 1, "the lag to show")
    assert daemon.get("/healthz")[0] == 200
    assert (deployment.committed(), deployment.results()) == (0, [])

    own_redis.resume()
    deployment.wait_for_commit(1)
    daemon.wait_until_ready()
    assert deployment.replica().model.version == 1
    assert daemon.metric("outages_total", service="state") == 1
    assert len(daemon.logged("recovered")) == 1


def test_a_blocked_loop_fails_the_health_probe(deployment, own_redis):
    daemon = deployment.start(state__timeout_seconds=PATIENCE, daemon__stall_seconds=1)
    own_redis.pause()
    wait_until(lambda: daemon.get("/healthz") == (503, "stalled\n"), "the probe to fail")
    assert daemon.metric("ready") == 0
    own_redis.resume()
    wait_until(lambda: daemon.get("/healthz")[0] == 200, "the probe to pass")


def test_what_redis_loses_is_learned_again_from_kafka(deployment, own_redis):
    daemon = deployment.start()
    deployment.process(examples(3))
    on_disk = own_redis.bytes_written()

    # Under a running daemon, with no new message to make it look.
    deployment.process(examples(3, start=3))
    own_redis.crash(on_disk)
    wait_until(lambda: deployment.replica().model.version == 6, "the lost examples")
    assert daemon.logged("the state has not seen all")

    # Together with the daemon.
    on_disk = own_redis.bytes_written()
    deployment.send(examples(3, start=6))
    deployment.wait_for_commit(9)  # Not counted from the present offset, which going back lowers.
    daemon.terminate()
    own_redis.crash(on_disk)
    assert deployment.replica().model.version == 6
    daemon.start()
    deployment.send(questions(1))
    deployment.wait_for_commit(10)
    assert deployment.replica().model.version == 9


def test_lost_replies_teach_nothing_twice(deployment, redis_server):
    with Proxy(redis_server) as proxy:
        daemon = deployment.start(state__url=proxy.url)
        # The client hides one lost reply by asking again. More make the batch fail.
        for sent, drops in enumerate([1, 4], start=1):
            proxy.drop_replies(b"marked", drops)
            deployment.process([{**LESSONS[0], "id": f"marked-{sent}"}])
            assert proxy.drops_left < drops
            assert deployment.replica().model.version == sent
        assert daemon.metric("outages_total", service="state") == 1
        assert deployment.result_ids() == ["marked-1", "marked-2"]


def test_it_gets_on_when_every_batch_outlasts_the_poll_interval(deployment, redis_server):
    with Proxy(redis_server) as proxy:
        daemon = deployment.start(
            state__url=proxy.url,
            daemon__batch_size=2,
            kafka__consumer_options__max_poll_interval_ms=1000,
        )
        proxy.delay_replies(b"slow", 1.6)
        deployment.process([{**LESSONS[0], "id": f"slow-{n}"} for n in range(3)])
    assert len(daemon.logged("reading")) >= 3  # it was thrown out, and joined again
    assert deployment.result_ids() == ["slow-0", "slow-1", "slow-2"]
    assert deployment.replica().model.version == 3


def test_a_live_model_survives_damage_to_the_store(deployment, own_redis):
    daemon = deployment.start()
    deployment.process(LESSONS)
    journal = f"{deployment.name}:{{state}}:journal"
    assert own_redis.client().delete(journal) == 1
    deployment.send(questions(1))
    wait_until(lambda: not daemon.ready, "readiness to fail")
    assert journal in daemon.logged("not ready")[0]["cause"]
    assert deployment.committed() == 3

    own_redis.crash(keep_bytes=0)
    deployment.wait_for_commit(4)
    assert daemon.logged("the store is empty")
    assert deployment.results()[-1]["label"] == "售后/退款"
    assert deployment.replica().model.version == 3


def test_it_does_not_start_empty_by_itself_once_the_group_has_read(deployment, own_redis):
    daemon = deployment.start()
    deployment.process(LESSONS)
    daemon.terminate()
    own_redis.crash(keep_bytes=0)
    assert "--start-empty" in deployment.refusal()
    assert own_redis.client().dbsize() == 0

    deployment.start("--start-empty")
    deployment.process(questions(1))
    assert deployment.results()[-1]["model_version"] == 0


def test_a_redis_that_evicts_is_refused(deployment, start_redis):
    evicting = start_redis("--maxmemory-policy", "allkeys-lru")
    assert "maxmemory-policy is allkeys-lru" in deployment.refusal(state__url=evicting.url)
