"""`knnstream serve` on a thread of the test's own process, on a loopback port."""

import threading
from contextlib import contextmanager

import httpx

from knnstream_daemon.config.loader import load_config
from knnstream_daemon.web.server import open_server, teach_part_of_sample
from tests.servers.process import PATIENCE

TOKEN, TAG_TOKEN = "the-token-for-everything", "the-token-for-tags"


def client(url, token=None, **options):
    headers = {"authorization": f"Bearer {token}"} if token else {}
    return httpx.Client(base_url=url, headers=headers, timeout=PATIENCE, trust_env=False, **options)


@contextmanager
def served(state, *, sample=False, to_review=(), **settings):
    """Yields the `Server`, with `api`: a client that has the token.

    Settings are config keys with `__` for dots: `model__separator=">"`.
    """
    settings = {"serve__port": 0, "serve__token": TOKEN, "serve__tag_token": TAG_TOKEN} | settings
    variables = {f"KNNSTREAM_{key.upper()}": str(value) for key, value in settings.items()}
    config = load_config(state=str(state), environment=variables)
    to_review = teach_part_of_sample(config) if sample else to_review
    with open_server(config) as server, client(server.url, server.token) as server.api:
        ready = threading.Event()
        thread = threading.Thread(target=server.run, args=[ready.set, to_review], daemon=True)
        thread.start()
        try:
            assert ready.wait(PATIENCE)
            yield server
        finally:
            server.stop()
            thread.join()
