"""`knnstream serve` as a process, and a steady load of tags for it.

Requests are sent on a fixed schedule, and each is timed from when it was due, so that a stall
counts against every request that it delays.
"""

import asyncio
import itertools
import json
import os
import shutil
import threading
import time
from contextlib import contextmanager

from tests.servers.daemon import KNNSTREAM
from tests.servers.ports import free_port
from tests.servers.process import Process
from tests.servers.web import TOKEN, client

RATE = 200
CONNECTIONS = 32
IMPORTED_ROWS = 20_000
JOB_SECONDS, IDLE_SECONDS = 15, 2


@contextmanager
def serving(folder, environment=None, **settings):
    """Yields a client that has the token."""
    shutil.rmtree(folder / "serve", ignore_errors=True)  # An earlier log says that it is ready.
    port, process = free_port(), Process(folder / "serve")
    settings |= {"serve__port": port, "serve__token": TOKEN}
    variables = {f"KNNSTREAM_{key.upper()}": str(value) for key, value in settings.items()}
    variables |= environment or {}
    process.spawn([*KNNSTREAM, "serve"], env=os.environ | variables, cwd=folder)
    try:
        process.wait_for(lambda: "Console and API" in process.log, "the server")
        with client(f"http://127.0.0.1:{port}", TOKEN) as api:
            api.pid = process.child.pid
            yield api
    finally:
        process.kill()


async def tag_latencies(port, texts, is_over):
    """In ms. The client is bare, so that it takes little of the machine from the server."""
    idle, latencies = asyncio.LifoQueue(), []
    for _ in range(CONNECTIONS):
        idle.put_nowait(await asyncio.open_connection("127.0.0.1", port))
    head = f"POST /v1/tag HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {TOKEN}\r\n"

    async def ask(text, due):
        body = json.dumps({"text": text}).encode()
        reader, writer = connection = await idle.get()
        writer.write(f"{head}content-length: {len(body)}\r\n\r\n".encode() + body)
        answer = await reader.readuntil(b"\r\n\r\n")
        assert answer.startswith(b"HTTP/1.1 200"), answer
        await reader.readexactly(int(answer.partition(b"content-length:")[2].split()[0]))
        latencies.append(1000 * (time.monotonic() - due))
        idle.put_nowait(connection)

    started = time.monotonic()
    async with asyncio.TaskGroup() as requests:
        for number, text in enumerate(itertools.cycle(texts)):
            await asyncio.sleep((due := started + number / RATE) - time.monotonic())
            requests.create_task(ask(text, due))
            if number >= RATE and is_over():
                break
    while not idle.empty():
        idle.get_nowait()[1].close()
    return latencies


def latencies_during_jobs(api, test):
    """Yields each job's name, and the ms of the tags that were asked for meanwhile."""
    texts = [each.text for each in test]
    labelled = ({"id": f"new-{e.id}", "text": e.text, "label": e.labels[0]} for e in test)
    file = "\n".join(map(json.dumps, itertools.islice(labelled, IMPORTED_ROWS)))
    jobs = {
        "idle": None,
        "during an export": lambda: api.post("/v1/exports", json={"format": "csv"}),
        "during an import": lambda: api.post("/v1/imports", content=file),
    }
    for name, start in jobs.items():
        job = start().json() if start else {}
        until = time.monotonic() + (JOB_SECONDS if job else IDLE_SECONDS)

        def follow(job=job, until=until):
            while job.get("state", "running") == "running" and time.monotonic() < until:
                if "id" in job:
                    job |= api.get(f"/v1/jobs/{job['id']}?wait=0.5").json()
                else:
                    time.sleep(0.5)

        (follower := threading.Thread(target=follow)).start()
        ms = asyncio.run(
            tag_latencies(api.base_url.port, texts, lambda f=follower: not f.is_alive())
        )
        yield name, ms
        finish(api, job)


def finish(api, job):
    while job.get("state") == "running":
        job = api.get(f"/v1/jobs/{job['id']}?wait=60").json()
    assert not job.get("error"), job
