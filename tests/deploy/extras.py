"""A job for each extra, done by the programs of another environment in the current folder."""

import json
import os
import re
from pathlib import Path

import xlwt

from knnstream.sample import SAMPLE_STREAM
from tests.deploy.programs import output_of
from tests.encoders import build_encoder
from tests.servers.process import Process
from tests.servers.teacher import MockTeacher
from tests.servers.web import TOKEN, client

TICKETS = "id,text,label\n1,退款什么时候到账,退款\n2,退款多久能到账,退款\n"
FIELDS = [{"name": name, "type": "string"} for name in ("id", "text", "label")]
AVRO = json.dumps({"type": "record", "name": "Ticket", "fields": FIELDS})
PROTO = 'syntax = "proto3"; message Ticket { string id = 1; string text = 2; string label = 3; }'
_SASL_OPTIONS = """
from pathlib import Path
from knnstream_daemon.config.loader import load_config
from knnstream_daemon.kafka.clients import admin_options
options = admin_options(load_config(Path("sasl.yaml")).kafka)
"""


def serve(programs, _):
    server = Process("serve")
    command = [programs / "knnstream", "serve", "--sample", "--port", 0]
    server.spawn(command, env=os.environ | {"KNNSTREAM_SERVE__TOKEN": TOKEN})
    try:
        server.wait_for(lambda: "Console and API: " in server.log, "the address")
        url = re.search(r"Console and API: (\S+)", server.log)[1]
        with client(url, TOKEN) as api, client(url) as browser:
            assert api.post("/v1/tag", json={"text": "退款没到账"}).json()["label"] == "售后/退款"
            browser.post("/login", data={"token": TOKEN})
            page = browser.get("/review?window=1", headers={"accept-language": "zh"}).text
            assert "待标注" in page
            files = re.findall(r'"\.(/static/[^"]+)"', page)
            assert {browser.get(each).status_code for each in files} == {200}
    finally:
        server.kill()


def meaning(programs, _):
    descriptions = {"refund": "", "delivery": "", "password": ""}
    config = _config(model={"encoder": build_encoder("encoder"), "descriptions": descriptions})
    result = output_of(programs / "knnstream", "tag", *config, input="reimbursement")
    assert json.loads(result)["label"] == "refund"


def teacher(programs, _):
    with MockTeacher(lambda _: "refund") as endpoint:
        config = _config(model={"categories": ["refund"]}, teacher={"url": endpoint.url})
        result = output_of(programs / "knnstream", "tag", "--learn", *config, input="my money")
    assert json.loads(result)["answered_by"] == "teacher"


def sklearn(programs, _):
    script = """
from knnstream.sklearn import TextClassifier, to_frame
model = TextClassifier().fit(["late parcel", "wrong password"], [7, 8])
print(model.predict(["parcel"]), len(to_frame(model.classifier_.tag_many(["a", "b"]))))
"""
    assert output_of(programs / "python", "-c", script) == "[7] 2\n"


def excel(programs, _):
    workbook = xlwt.Workbook()
    sheet = workbook.add_sheet("tickets")
    for row, line in enumerate(TICKETS.splitlines()):
        for column, cell in enumerate(line.split(",")):
            sheet.write(row, column, cell)
    workbook.save("tickets.xls")
    assert _replayed(programs, "tickets.xls") == 2
    _write_and_read(programs, "examples.xlsx")


def parquet(programs, _):
    _write_and_read(programs, "examples.parquet")


def avro(programs, kafka):
    _send_and_read(programs, kafka, "avro", "ticket.avsc", AVRO)


def protobuf(programs, kafka):
    _send_and_read(programs, kafka, "protobuf", "ticket.proto", PROTO)


def msk(programs, _):
    """Signing needs no network, and with these variables AWS's SDK asks no server for keys."""
    keys = dict.fromkeys(["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"], "made-up")
    script = _sasl_script(sasl_mechanism="AWS_MSK_IAM", aws_region="eu-west-1")
    script += "print(options['sasl_oauth_token_provider'].token())"
    others = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
    environment = others | keys | {"AWS_EC2_METADATA_DISABLED": "true"}
    token = output_of(programs / "python", "-c", script, env=environment)
    assert token.startswith("aHR0cHM6Ly9rYWZrYS5ldS13ZXN0LTEu")  # https://kafka.eu-west-1.


def kerberos(programs, _):
    """tests/daemon/kerberos.py signs in with a real KDC."""
    script = _sasl_script(sasl_mechanism="GSSAPI") + "print(options['sasl_mechanism'])"
    assert output_of(programs / "python", "-c", script) == "GSSAPI\n"


JOBS = {
    job.__name__: job
    for job in (serve, meaning, teacher, sklearn, excel, parquet, avro, protobuf, msk, kerberos)
}


def _config(name="config.yaml", **sections):
    Path(name).write_text(json.dumps({"state": {"url": "state.db"}, **sections}))
    return "-c", name


def _replayed(programs, *arguments):
    report = output_of(programs / "knnstream", "replay", *arguments, "--json", "-")
    return json.loads(report)["runs"][0]["scored"]


def _write_and_read(programs, name):
    output_of(programs / "knnstream", "learn", SAMPLE_STREAM, *_config())
    output_of(programs / "knnstream", "state", "export", name, *_config())
    assert _replayed(programs, name) > 200


def _send_and_read(programs, kafka, format, schema_file, schema):
    Path(schema_file).write_text(schema)
    config = _config(
        kafka={"bootstrap_servers": kafka.address, "topics": {"input": Path.cwd().name}},
        messages={"format": format, "schema_file": schema_file},
    )
    Path("tickets.csv").write_text(TICKETS, encoding="utf-8")
    output_of(programs / "knnstream", "send", "tickets.csv", *config)
    assert _replayed(programs, *config) == 2


def _sasl_script(**security):
    _config("sasl.yaml", kafka={"security": {"protocol": "SASL_SSL", **security}})
    return _SASL_OPTIONS
