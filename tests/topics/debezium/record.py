"""Records what Debezium emits for changes of a real table: `make record-debezium`.

Each set-up gets a file beside this one. A line holds a statement, the records that it caused and
the table as it was afterwards.
"""

import json
import os
import queue
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from tests.servers.kafka_server import fetch_jars
from tests.servers.ports import free_port
from tests.servers.process import PATIENCE, Process, find_program, wait_until

HERE = Path(__file__).parent

# PostgreSQL moves texts out of a row that is over 2 kB, and logs them only when they change. The
# padding, which is not captured, has it treat the sentences of a row as it does long texts.
TABLE = """
    CREATE TABLE steps (id serial PRIMARY KEY);
    CREATE TABLE tickets (
        id int PRIMARY KEY, ticket_no int NOT NULL UNIQUE, subject text, body text NOT NULL,
        notes text, category text DEFAULT 'triage', views int NOT NULL DEFAULT 0,
        deleted_at timestamptz, padding text);
    ALTER TABLE tickets ALTER subject SET STORAGE PLAIN, ALTER padding SET STORAGE PLAIN;
    INSERT INTO tickets (id, ticket_no, subject, body, category) VALUES
        (1, 0, 'Refund', 'I was charged twice for one order.', 'billing'),
        (2, 1, 'Login', 'The code for signing in never arrives.', 'account')
"""
INSERT = "INSERT INTO tickets (id, ticket_no, subject, body, notes, category, padding) VALUES "
INDEX = "USING INDEX tickets_ticket_no_key"
LONG = "repeat('x', 2100)"
STATEMENTS = [
    INSERT + "(3, 2, 'Parcel', '快递三天没有更新', NULL, NULL, NULL)",
    "UPDATE tickets SET category = 'delivery' WHERE id = 3",
    "UPDATE tickets SET body = 'Something else: the box came empty.' WHERE id = 3",
    "UPDATE tickets SET category = NULL WHERE id = 3",
    "UPDATE tickets SET category = 'delivery', id = 13 WHERE id = 3",
    "UPDATE tickets SET ticket_no = 12 WHERE id = 13",
    "UPDATE tickets SET deleted_at = '2026-03-01 08:00Z' WHERE id = 13",
    "UPDATE tickets SET deleted_at = NULL WHERE id = 13",
    "DELETE FROM tickets WHERE id = 2",
    INSERT + f"(4, 3, 'Invoice', 'The invoice names the wrong company.', NULL, 'billing', {LONG})",
    "UPDATE tickets SET views = 1 WHERE id = 4",
    "UPDATE tickets SET category = 'invoices' WHERE id = 4",
    "UPDATE tickets SET subject = E'Invoice\\nof March' WHERE id = 4",
    "UPDATE tickets SET subject = NULL WHERE id = 4",
    "UPDATE tickets SET id = 14 WHERE id = 4",
    "UPDATE tickets SET ticket_no = 13, subject = 'Wrong name' WHERE id = 14",
    "UPDATE tickets SET id = 24, ticket_no = 23 WHERE id = 14",
    "UPDATE tickets SET deleted_at = '2026-03-02 08:00Z' WHERE id = 24",
    "UPDATE tickets SET deleted_at = NULL WHERE id = 24",
    INSERT + "(5, 4, 'Crash', 'The app closes when I open a photo.', "
    f"'It began after the last update.', NULL, {LONG})",
    "UPDATE tickets SET notes = 'It happens on the tablet as well.' WHERE id = 5",
    "UPDATE tickets SET id = 15 WHERE id = 5",
    "UPDATE tickets SET category = 'bugs' WHERE id = 15",
    "UPDATE tickets SET body = 'The app closes when I open a video.' WHERE id = 15",
    INSERT + "(6, 5, 'Stock', 'Will the green kettle be back in stock?', NULL, NULL, NULL)",
    "UPDATE tickets SET category = NULL WHERE id = 15",
    "DELETE FROM tickets WHERE id IN (6, 24)",
]

OID = '{"$oid": "65f0a1b2c3d4e5f6a7b8c9d0"}'
COMMANDS = [
    '{"insert": "tickets", "documents": ['
    f'{{"_id": {OID}, "body": "I was charged twice for one order.", "category": "billing"}}, '
    '{"_id": "t-2", "body": "The code for signing in never arrives.", "category": "account"}, '
    '{"_id": {"$numberLong": "3"}, "body": "快递三天没有更新"}]}',
    *(
        f'{{"update": "tickets", "updates": [{{"q": {{"_id": {id}}}, "u": {change}}}]}}'
        for id, change in [
            (3, '{"$set": {"category": "delivery"}}'),
            (OID, '{"$unset": {"category": 1}}'),
            (OID, '{"$set": {"category": "refunds"}}'),
            (3, '{"$unset": {"body": 1}}'),
            (3, '{"body": "The box came empty.", "category": "delivery"}'),
            (3, '{"body": "The box came empty."}'),
            (3, '{"$set": {"category": "delivery"}}'),
            (3, '{"category": "delivery"}'),
            ('"t-2"', '{"$set": {"deleted_at": {"$date": "2026-03-01T08:00:00Z"}}}'),
            ('"t-2"', '{"$unset": {"deleted_at": 1}}'),
        ]
    ),
    '{"delete": "tickets", "deletes": [{"q": {"body": {"$exists": true}}, "limit": 0}]}',
]

CONNECTOR = {
    "name": "recorder",
    "topic.prefix": "shop",
    "offset.storage": "org.apache.kafka.connect.storage.MemoryOffsetBackingStore",
    "poll.interval.ms": "20",
    "key.converter.schemas.enable": "false",
    "value.converter.schemas.enable": "false",
}
KEEP_NULLS = {"value.converter.replace.null.with.default": "false"}
FLATTEN = KEEP_NULLS | {
    "transforms": "flatten",
    "transforms.flatten.type": "io.debezium.transforms.ExtractNewRecordState",
    "transforms.flatten.replace.null.with.default": "false",
}
DOCUMENTS = "io.debezium.connector.mongodb.transforms.ExtractNewDocumentState"
REWRITE = FLATTEN | {"transforms.flatten.delete.tombstone.handling.mode": "rewrite"}


class Postgres(Process):
    def __init__(self, folder, identity="DEFAULT", statements=STATEMENTS):
        super().__init__(folder)
        self.port, self.statements = free_port(), statements
        self.set_up = [TABLE, f"ALTER TABLE tickets REPLICA IDENTITY {identity}"]
        self.mark = "INSERT INTO steps DEFAULT VALUES"
        self.connector = {
            "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
            "plugin.name": "pgoutput",
            "database.hostname": "127.0.0.1",
            "database.port": str(self.port),
            "database.user": "postgres",
            "database.dbname": "shop",
            "column.exclude.list": "public.tickets.padding",
        }

    def start(self):
        pg_config = find_program("pg_config", "install PostgreSQL")
        programs = Path(subprocess.check_output([pg_config, "--bindir"], text=True).strip())
        user = "postgres" if os.getuid() == 0 else None  # It refuses to run as root.
        if user:
            shutil.chown(self.folder, user)
        data, options = self.folder / "data", {"user": user, "cwd": self.folder}
        self.spawn(
            [programs / "initdb", "-U", "postgres", "-E", "UTF8", "--no-sync", data], **options
        )
        self.child.wait()
        address = ["-h", "127.0.0.1", "-p", str(self.port)]
        server = [programs / "postgres", "-D", data, *address, "-k", "", "--wal_level=logical"]
        self.spawn(server, **options)
        self.wait_for(lambda: "ready to accept connections" in self.log, "PostgreSQL")
        subprocess.run([programs / "createdb", *address, "-U", "postgres", "shop"], check=True)

    def kill(self):
        if self.running:
            self.child.send_signal(signal.SIGQUIT)  # which ends its children too
            self.child.wait()

    def prepare(self, ask):
        for statement in self.set_up:
            ask(statement)

    def dump(self, ask):
        row = "jsonb_strip_nulls(to_jsonb(tickets) - 'padding' - 'views')"
        return ask(f"SELECT jsonb_agg({row} ORDER BY id) FROM tickets")


class Mongo(Process):
    statements, mark = COMMANDS, '{"insert": "steps", "documents": [{}]}'

    def __init__(self, folder):
        super().__init__(folder)
        self.port, options = free_port(), "directConnection=true&replicaSet=shop"
        self.connector = {
            "connector.class": "io.debezium.connector.mongodb.MongoDbConnector",
            "mongodb.connection.string": f"mongodb://127.0.0.1:{self.port}/?{options}",
        }

    def start(self):
        mongod = find_program("mongod", "install MongoDB")
        address = ["--bind_ip", "127.0.0.1", "--port", self.port, "--nounixsocket"]
        self.spawn([mongod, "--dbpath", self.folder, "--replSet", "shop", *address])
        self.wait_for(lambda: "Waiting for connections" in self.log, "MongoDB")

    def prepare(self, ask):
        members = [{"_id": 0, "host": f"127.0.0.1:{self.port}"}]
        ask(json.dumps({"replSetInitiate": {"_id": "shop", "members": members}}))
        wait_until(lambda: ask('{"hello": 1}')["isWritablePrimary"], "MongoDB's election")

    def dump(self, ask):
        plain_ids = '[{"$set": {"_id": {"$toString": "$_id"}}}]'
        reply = ask(f'{{"aggregate": "tickets", "pipeline": {plain_ids}, "cursor": {{}}}}')
        return reply["cursor"]["firstBatch"]


SET_UPS = {
    "postgres": (Postgres, {}, KEEP_NULLS),
    "postgres-full": (Postgres, {"identity": "FULL"}, KEEP_NULLS),
    "postgres-index": (Postgres, {"identity": INDEX, "statements": STATEMENTS[:19]}, KEEP_NULLS),
    "postgres-flattened": (Postgres, {}, FLATTEN),
    "postgres-rewrite": (Postgres, {}, REWRITE),
    "postgres-rewrite-full": (Postgres, {"identity": "FULL"}, REWRITE),
    "postgres-defaults": (Postgres, {"statements": STATEMENTS[:1]}, {}),
    "mongodb": (Mongo, {}, {}),
    "mongodb-flattened": (Mongo, {}, FLATTEN | {"transforms.flatten.type": DOCUMENTS}),
}


class Recorder:
    def __init__(self, config):
        java = find_program("java", "Debezium needs Java 17; run `make tools`")
        options = ["-Dfile.encoding=UTF-8", "-Dorg.slf4j.simpleLogger.defaultLogLevel=error"]
        options += ["-XX:TieredStopAtLevel=1", "-cp", fetch_jars(HERE / "pom.xml") / "*"]
        self.child = subprocess.Popen(
            [java, *options, HERE / "Recorder.java", json.dumps(config)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            encoding="utf-8",
        )
        self._replies, self._records = queue.Queue(), queue.Queue()
        threading.Thread(target=self._listen, daemon=True).start()

    def tell(self, line):
        print(" ".join(line.split()), file=self.child.stdin, flush=True)

    def ask(self, statement):
        self.tell(statement)
        return json.loads(self._replies.get(timeout=PATIENCE)["reply"])

    def records_before_mark(self):
        records = []
        while not (record := self._records.get(timeout=PATIENCE))["topic"].endswith(".steps"):
            records.append(record)
        return records

    def _listen(self):
        for line in map(json.loads, self.child.stdout):
            (self._replies if "reply" in line else self._records).put(line)


def steps(database, recorder):
    """A row in the table `steps` marks the end of each statement's records."""
    database.prepare(recorder.ask)
    recorder.ask(database.mark)
    recorder.tell("start")
    records = recorder.records_before_mark()  # The snapshot has begun.
    for statement in ["snapshot", *database.statements]:
        if statement != "snapshot":
            recorder.ask(statement)
        recorder.ask(database.mark)
        records += recorder.records_before_mark()
        yield {"statement": statement, "records": records, "table": database.dump(recorder.ask)}
        records = []


def record(name):
    kind, options, settings = SET_UPS[name]
    with tempfile.TemporaryDirectory() as folder, kind(folder, **options) as database:
        recorder = Recorder(CONNECTOR | database.connector | settings)
        try:
            lines = [json.dumps(step, ensure_ascii=False) for step in steps(database, recorder)]
        finally:
            recorder.child.kill()
    (HERE / f"{name}.jsonl").write_text("\n".join(lines) + "\n", encoding="utf-8")
    print(f"{name}: {len(lines)} steps")


if __name__ == "__main__":
    for name in sys.argv[1:] or SET_UPS:
        record(name)
