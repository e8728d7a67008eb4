from knnstream_daemon.stores import births


def test_a_birth_is_one_daemons_until_its_claim_runs_out(monkeypatch, connect, config):
    pending = births.PendingBirths(connect(config).records)
    pending.add(["new-1", "new-2"])
    assert (pending.claim(), pending.claim()) == (["new-1", "new-2"], [])
    pending.remove(["new-1"])
    monkeypatch.setattr(births, "CLAIM_SECONDS", -1)
    assert pending.claim() == ["new-2"]
