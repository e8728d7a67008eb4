"""States of format 1 must always open. If this fails, mend the reader and not the recording."""

import lzma
from pathlib import Path

import msgspec
import pytest

from knnstream.journal import Mark
from knnstream_daemon.config import StateConfig
from knnstream_daemon.stores import open_replica, rebuild_now
from tests.pipeline.streams import feed, labelled, novel
from tests.stores.faults import snapshot


def recording(name):
    return lzma.decompress((Path(__file__).parent / "formats" / "1" / f"{name}.xz").read_bytes())


@pytest.fixture(params=["file", "backup", "redis"])
def config(request, cli, tmp_path, unique_name):
    state = tmp_path / "state.db"
    if request.param == "file":
        state.write_bytes(recording("state.db"))
    elif request.param == "backup":
        (tmp_path / "backup").write_bytes(recording("backup"))
        cli("state", "import", tmp_path / "backup", "--catch-up", "--state", state)
    else:
        server = request.getfixturevalue("redis_server")
        for key, value in msgspec.msgpack.decode(recording("redis.msgpack")).items():
            key = key.replace(b"knnstream", unique_name.encode())
            if isinstance(value, dict):
                server.client().hset(key, mapping=value)
            else:
                server.client().rpush(key, *value)
        return StateConfig(url=server.url, prefix=unique_name)
    return StateConfig(url=str(state))


def test_format_1_opens_and_goes_on(connect, config):
    replica = open_replica(connect(config))
    model = replica.model
    assert (model.settings.min_confidence, replica.marks) == (0.25, {"topic:0": Mark(76, 76)})
    [discovered] = [each for each in model.categories() if each.kind == "discovered"]
    taught = {each.label: each.size for each in model.categories() if each.size}
    assert taught == {
        **{"account": 11, "adopted": 15, "shipping/late": 10, "store/refund": 9},
        **{"售后/退款": 1, "物流/延误": 1, "账号/登录": 1, discovered.label: 15},
    }

    rebuild_now(replica.journal, replica)  # as a daemon does at its start
    model = replica.model
    late = labelled(3, seed=1, prefix="later")[2]
    rows = [late, {"text": "退款多久能到账"}, novel(16, "kept")[-1]]
    labels = [result.label for result in feed(replica, rows, 76).results]
    assert labels == ["shipping/late", "售后/退款", discovered.label]
    assert model.examples[late["id"]].labels == ("shipping/late",)
    snapshot(replica, config)
    assert open_replica(connect(config)).model.digest() == model.digest()
