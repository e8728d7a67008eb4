import json

from knnstream.events import Forget

PRIVATE = "my passport number is in this sentence"


def test_an_import_is_undone_for_running_replicas_and_a_forget_reaches_what_it_kept(
    config, join, cli, tmp_path, monkeypatch
):
    def run(*arguments):
        code, out, err = cli(*arguments, "--state", config.url)
        assert code == 0, err
        return out, err

    def learn(name, rows):
        (tmp_path / name).write_text(f"id,text,label\n{rows}", encoding="utf-8")
        return run("learn", tmp_path / name, "--replace")[1]

    monkeypatch.setenv("KNNSTREAM_STATE__PREFIX", config.prefix)
    learn("good.csv", f"1,退款什么时候到账,售后\n2,{PRIVATE},账号\n")
    daemon = join(config)
    bad = "1,退款什么时候到账,物流\n2,other,物流\n3,登录不了,物流\n"
    id = learn("bad.csv", bad).split("knnstream imports undo ")[1].split()[0]
    assert "undo" not in learn("again.csv", bad)
    listed = json.loads(run("imports", "list", "--json")[0])
    assert [(each["name"], each["to_restore"]) for each in listed] == [
        ("bad.csv", 2),
        ("good.csv", 0),
    ]

    daemon.append([Forget("2", sent_at=1)])
    assert PRIVATE.encode() not in dict(join(config).model.saved().sections())["data"]
    out, _ = run("imports", "undo", id)
    assert out == "undid bad.csv: 1 removed, 1 restored, 1 changed since and left alone\n"
    daemon.catch_up()
    assert [(each.id, each.labels) for each in daemon.model.examples.values()] == [("1", ("售后",))]
    assert daemon.model.digest() == join(config).model.digest()
    assert "1 to remove" in run("imports", "list")[0]
    assert "has been undone" in cli("imports", "undo", id, "--state", config.url).err
