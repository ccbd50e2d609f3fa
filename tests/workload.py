"""Seeded random writes to a source, from several sessions at once and across its restarts."""

import contextlib
import threading
import time
from random import Random

import psycopg
import pymysql

ACCOUNTS = 300
CLOCKS = {"postgres": ("timestamptz", "now()"), "mysql": ("timestamp(6) NULL", "now(6)")}


class Workload:
    """Every transaction keeps the sum of the balances at 0.

    Under polling it does only what polling can see, and only a log can follow a table without a key.
    """

    def __init__(self, store, capture, seed):
        self.store, self.capture, self.seed = store, capture, seed
        self.stopped, self.commits, self.faults = threading.Event(), 0, []
        stamp, self.now = CLOCKS[store.engine]
        accounts = {"id": "int", "balance": "bigint", "code": "int", "note": "text", "at": stamp}
        rows = [(n, 0, n, self.note(Random(n)), "2020-01-01") for n in range(ACCOUNTS)]
        store.create("accounts", accounts, rows, key=["id"])
        lines = {"name": "varchar(9)", "n": "int", "v": "decimal(20,3)", "at": stamp}
        store.create("items", lines, [(f"k{n % 7}", n, n, "2020-01-01") for n in range(2000)], key=["name", "n"])
        self.tables, self.flags = ["accounts", "items"], ["--capture", capture]
        if store.engine == "postgres":
            store.run("ALTER TABLE accounts ALTER note SET STORAGE EXTERNAL; UPDATE accounts SET note = note || ''")
        if capture == "native-cdc":
            store.create("events", {"kind": "int", "what": "varchar(9)"}, [(1, "a"), (1, "a"), (None, None)])
            store.run("ALTER TABLE events REPLICA IDENTITY FULL" if store.engine == "postgres" else "DO 0")
            self.tables.append("events")
        else:
            self.flags += ["--interval", "100ms", *(["--cursor", "*.at"] if capture == "polling" else [])]

    @staticmethod
    def note(random):
        return random.choice([None, "", "é\t🦀", random.randbytes(1500).hex()])

    def statements(self, random):
        account, other, amount = random.randrange(ACCOUNTS), random.randrange(ACCOUNTS), random.randrange(999)
        n, touch = random.randrange(4000), f"at = {self.now}"
        pair = f"code IN ({account}, {other})"
        change = (
            f"CASE WHEN code = {account} THEN {amount} ELSE 0 END - CASE WHEN code = {other} THEN {amount} ELSE 0 END"
        )
        choices = [
            [(f"UPDATE accounts SET balance = balance + {change}, {touch} WHERE {pair}",)],
            [
                (f"UPDATE accounts SET balance = balance + {amount}, {touch} WHERE code = {account}",),
                (f"UPDATE accounts SET balance = balance - {amount}, {touch} WHERE code = {other}",),
            ],
            [(f"UPDATE accounts SET note = %s, {touch} WHERE code = {account}", [self.note(random)])],
            [(f"INSERT INTO items VALUES ('k{n % 7}', {n}, {amount}.125, {self.now})",)],
            [(f"UPDATE items SET v = v + 1, {touch} WHERE n BETWEEN {n} AND {n + random.choice([0, 5, 200])}",)],
        ]
        if self.capture != "polling":
            choices += [
                [(f"DELETE FROM items WHERE n BETWEEN {n} AND {n + 2}",)],
                [(f"UPDATE items SET n = {random.randrange(4000)}, name = 'k{amount % 7}' WHERE n = {n}",)],
                [(f"UPDATE accounts SET id = {random.randrange(2 * ACCOUNTS)} WHERE code = {account}",)],
            ]
        if self.capture == "native-cdc":
            choices += [
                [
                    (
                        "INSERT INTO events VALUES (%s, %s)",
                        [random.choice([None, 1, 2]), random.choice([None, "a", "A"])],
                    )
                ],
                [(f"UPDATE events SET kind = {n % 3} WHERE kind = {amount % 9}",)],
                [(f"DELETE FROM events WHERE kind = {amount % 30}",)],
            ]
        return [statement for _ in range(random.randint(1, 4)) for statement in random.choice(choices)]

    def write(self, random):
        while not self.stopped.is_set():
            # A duplicate key, a deadlock or a restart loses the whole transaction.
            with (
                contextlib.suppress(psycopg.OperationalError, psycopg.IntegrityError),
                contextlib.suppress(pymysql.OperationalError, pymysql.IntegrityError, pymysql.InterfaceError),
                contextlib.closing(self.store.server.connect(self.store.name)) as connection,
            ):
                cursor = connection.cursor()
                while not self.stopped.is_set():
                    cursor.execute("BEGIN")
                    for statement in self.statements(random):
                        cursor.execute(*statement)
                    time.sleep(random.choice([0, 0, 0, 0.002, 0.01, 0.15 * (random.random() < 0.2)]))
                    cursor.execute("ROLLBACK" if random.random() < 0.1 else "COMMIT")
                    self.commits += 1
            time.sleep(0.01)

    def guarded(self, random):
        try:
            self.write(random)
        except Exception as fault:
            self.faults.append(fault)

    def __enter__(self):
        self.threads = [threading.Thread(target=self.guarded, args=[Random(f"{self.seed} {n}")]) for n in range(3)]
        for thread in self.threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self.stopped.set()
        for thread in self.threads:
            thread.join()
        assert not self.faults
