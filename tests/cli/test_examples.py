import json


def test_conflicts_lists_the_examples_that_a_later_label_overrules(cli, tmp_path):
    rows, state = tmp_path / "rows.csv", str(tmp_path / "state.db")
    rows.write_text(
        "id,text,label\n1,退款没到账,售后\n2,快递没更新,物流\n3,退款没到账！,支付\n", "utf-8"
    )
    cli("learn", str(rows), "--state", state)
    [conflict] = json.loads(cli("examples", "conflicts", "--json", "--state", state).out)
    assert (conflict["id"], conflict["later_id"], conflict["later_labels"]) == ("1", "3", ["支付"])
    assert "1  售后, but 3 says 支付" in cli("examples", "conflicts", "--state", state).out
