import time

from tests.daemon.deployment import LESSONS

HOUR = 3_600_000


def test_a_forget_holds_against_an_earlier_copy_but_not_against_a_later_one(deployment):
    daemon = deployment.start()
    forget, now = {"id": "refund", "forget": True}, time.time_ns() // 1_000_000
    deployment.process([forget], timestamp_ms=now - HOUR)
    deployment.process(LESSONS, timestamp_ms=now - 2 * HOUR)
    assert list(deployment.replica().model.examples) == ["late", "login"]
    assert deployment.result_ids() == ["refund", "late", "login"]
    assert daemon.logged("not learning id 'refund'")

    deployment.process(LESSONS[:1], timestamp_ms=now - HOUR // 2)
    assert "refund" in deployment.replica().model.examples

    deployment.process([forget], timestamp_ms=now + HOUR // 2)  # from a clock that is wrong
    deployment.process(LESSONS[:1])
    assert "refund" in deployment.replica().model.examples
