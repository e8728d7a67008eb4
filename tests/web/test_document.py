"""The OpenAPI document and docs/api.md agree with what the server does."""

import re
from pathlib import Path

import schemathesis
from hypothesis import HealthCheck, Phase, given, seed, settings
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance, status_code_conformance

from tests.servers.web import served

CHECKS = [not_a_server_error, status_code_conformance, response_schema_conformance]
CASES = 8  # For each route, of the requests that fit the document and of those that do not.


def test_schemathesis_finds_no_server_error_and_no_undocumented_answer(tmp_path, caplog):
    with served(tmp_path / "state.db", sample=True) as server:
        schema = schemathesis.openapi.from_dict(server.api.get("/openapi.json").json())
        schema.validate()
        for operation in schema.get_all_operations():
            for mode in schemathesis.GenerationMode:
                try_operation(server, operation.ok(), mode)
    assert "bug in knnstream" not in caplog.text  # A job's failure is no 5xx.


def try_operation(server, operation, mode):
    has_input = len(operation.body) + len(list(operation.iter_parameters())) > 0

    @seed(1)
    @settings(
        max_examples=CASES,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(operation.as_strategy(generation_mode=mode))
    def call(case):
        token = {"Authorization": f"Bearer {server.token}"}
        case.call_and_validate(server.url, headers=token, checks=CHECKS)

    if has_input or mode.is_positive:
        call()


def test_the_manual_lists_every_route(sample):
    paths = sample.api.get("/openapi.json").json()["paths"]
    manual = (Path(__file__).parents[2] / "docs/api.md").read_text(encoding="utf-8")
    listed = re.findall(r"^\| `(GET|POST) (/v1/[^`?]+)", manual, re.MULTILINE)
    assert set(listed) == {(method.upper(), path) for path in paths for method in paths[path]}
