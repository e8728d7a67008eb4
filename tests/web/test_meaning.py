"""A sentence encoder is turned on while the server runs."""

import shutil
from contextlib import ExitStack

from knnstream import meaning as encoders
from knnstream_daemon.config.schema import StateConfig
from knnstream_daemon.operations.opening import open_state
from tests.encoders import build_encoder, slow_to_load
from tests.servers import wait_until
from tests.servers.web import served
from tests.web.calls import send

TAUGHT = [{"id": word, "text": word, "label": word} for word in ("refund", "delivery", "login")]


def best(api, text):
    answer = api.post("/v1/tag", json={"text": text}).json()
    return [each["label"] for each in answer.get("candidates", ())[:1]] or answer["reason"]


def turn_on(state, encoder, meanwhile):
    """As another machine would, so that this process has yet to load the encoder."""
    with open_state(StateConfig(url=str(state)), write=True) as (_, replica):
        event = replica.model.configure(replica.model.settings.updated({"encoder": encoder}))
        model = type(replica.model).from_saved(replica.model.saved())
        model.apply([event])
        vectors = list(model.missing_vectors())
        encoders._loaded.clear()
        result = meanwhile()
        replica.append([event, *vectors])
        return result


def test_tags_and_labels_are_answered_while_an_encoder_loads(tmp_path):
    state, encoder = tmp_path / "state.db", build_encoder(tmp_path / "encoder")
    with served(state) as server, ExitStack() as loading:
        send(server.api, TAUGHT)
        turn_on(state, encoder, lambda: loading.enter_context(slow_to_load(encoder)))()
        assert best(server.api, "courier") == "novel"
        assert send(server.api, {"text": "rain", "label": "weather"}).is_success
        assert best(server.api, "rain") == ["weather"]
        loading.close()
        wait_until(lambda: best(server.api, "storm") == ["weather"], "answers by meaning")


def test_an_encoder_that_was_missing_is_loaded_once_it_is_there(tmp_path):
    state, encoder = tmp_path / "state.db", build_encoder(tmp_path / "encoder")
    with served(state) as server:
        send(server.api, TAUGHT)
        turn_on(state, encoder, lambda: shutil.move(encoder, tmp_path / "away"))
        wait_until(lambda: best(server.api, "courier") == "unavailable", "a refusal")
        shutil.move(tmp_path / "away", encoder)
        wait_until(lambda: best(server.api, "courier") == ["delivery"], "answers by meaning")
