"""SQL Server's change data capture, Change Tracking and `rowversion`, imitated by Microsoft's documents.

Babelfish has none of them. Here they are plain tables and functions, which the workload fills as the server would.
Intact sends what it would send to SQL Server, and `rewritten` turns the built-in names into these on the way.
"""

import re
from random import Random

from sqlserver import literal

COLUMNS = "id int NOT NULL, v decimal(20,3), s nvarchar(max)"
TABLES = ["a", "b"]
NAMES = {
    r"CHANGETABLE\(CHANGES \[dbo\]\.\[(\w+)\], (\d+)\)": r"imitated.changes_\1(\2)",
    r"CHANGE_TRACKING_CURRENT_VERSION\(\)": "(SELECT CAST(version AS bigint) FROM imitated.state)",
    r"CHANGE_TRACKING_MIN_VALID_VERSION\(OBJECT_ID\([^)]*\)\)": "(SELECT least FROM imitated.state)",
    r"MIN_ACTIVE_ROWVERSION\(\)": "(SELECT active FROM imitated.state)",
    r"sys\.fn_cdc_get_max_lsn\(\)": "(SELECT TOP 1 start_lsn FROM cdc.lsn_time_mapping ORDER BY start_lsn DESC)",
    r"sys\.(change_tracking_tables|dm_cdc_log_scan_sessions)": r"imitated.\1",
    r"HAS_PERMS_BY_NAME\([^;]*?'VIEW (CHANGE TRACKING|DATABASE STATE)'\)": "1",
    r"GETDATE\(\)": "CAST('2024-01-01' AS datetime)",
}


def rewritten(sql):
    for name, imitation in NAMES.items():
        sql = re.sub(name, imitation, sql)
    return sql


def lsn(number):
    return number.to_bytes(10)


class Imitation:
    """A seeded workload on two tables, and the rows that they have. Without a store, it only keeps those rows."""

    def __init__(self, store, mode):
        self.store, self.mode, self.random = store, mode, Random(mode)
        self.rows, self.version, self.uncaptured = {table: {} for table in TABLES}, 0, []
        self.run("CREATE SCHEMA imitated\ngo\nCREATE SCHEMA cdc")
        self.run("""
            CREATE TABLE imitated.state (version int, least bigint, active binary(8));
            INSERT INTO imitated.state VALUES (0, 0, 0x0000000000000000);
            CREATE TABLE imitated.change_tracking_tables (object_id int);
            CREATE TABLE imitated.tracked (name varchar(9), version bigint, id int);
            CREATE TABLE imitated.dm_cdc_log_scan_sessions (
                session_id int, end_time datetime, error_count int, tran_count bigint, last_commit_time datetime);
            INSERT INTO imitated.dm_cdc_log_scan_sessions
                VALUES (1, '2024-01-02', 0, 0, NULL), (2, '2024-01-03', 0, 0, NULL)""")
        if mode == "cdc":
            self.run("""
                CREATE TABLE cdc.lsn_time_mapping (start_lsn binary(10), tran_end_time datetime);
                CREATE TABLE cdc.change_tables (
                    object_id int, source_object_id int, capture_instance sysname,
                    start_lsn binary(10), create_date datetime);
                CREATE TABLE cdc.captured_columns (
                    object_id int, column_name sysname, column_ordinal int, column_id int)""")
        for number, table in enumerate(TABLES):
            self.run(f"CREATE TABLE {table} ({COLUMNS}{', rv rowversion' * (mode == 'rowversion')}, PRIMARY KEY (id))")
            self.track(number, table)

    def run(self, script):
        if self.store:
            self.store.run(script)

    def track(self, number, table):
        if self.mode == "cdc":
            order = "[__$start_lsn] binary(10), [__$seqval] binary(10), [__$operation] int, [__$command_id] int"
            self.run(f"""
                CREATE TABLE cdc.dbo_{table}_CT ({order}, {COLUMNS});
                INSERT INTO cdc.change_tables
                    VALUES ({number}, OBJECT_ID('{table}'), 'dbo_{table}', {literal(lsn(1))}, '2024-01-01');
                INSERT INTO cdc.captured_columns
                    VALUES ({number}, 'id', 1, 1), ({number}, 'v', 2, 2), ({number}, 's', 3, 3)""")
        elif self.mode == "tracking":
            self.run(f"""
                INSERT INTO imitated.change_tracking_tables VALUES (OBJECT_ID('{table}'))
                go
                CREATE FUNCTION imitated.changes_{table}(@since bigint) RETURNS TABLE AS RETURN
                    SELECT DISTINCT id FROM imitated.tracked WHERE name = '{table}' AND version > @since""")

    def change(self):
        """The table, and its row's key before and after. A `rowversion` shows no row that has gone."""
        table, id, other = self.random.choice(TABLES), self.random.randrange(40), self.random.randrange(40)
        if id not in self.rows[table]:
            return table, None, id
        keys = [id] if self.mode == "rowversion" else [id, id, None, *[other] * (other not in self.rows[table])]
        return table, id, self.random.choice(keys)

    def transaction(self, changes):
        self.version += 1
        statements, captured = [], []
        for command in range(changes):
            table, old, new = self.change()
            before, row = self.rows[table].pop(old, None), None
            if new is not None:
                text = self.random.choice([None, "", "é'🦀", "x" * 5000])
                row = self.rows[table][new] = (new, f"{self.random.randrange(10**17)}.125", text)
            if old == new:
                statements.append(f"UPDATE {table} SET v = {row[1]}, s = {literal(row[2])} WHERE id = {old}")
            else:
                statements += [f"DELETE FROM {table} WHERE id = {old}"] * bool(before)
                statements += (
                    [f"INSERT INTO {table} (id, v, s) VALUES ({new}, {row[1]}, {literal(row[2])})"] if row else []
                )
            for operation, image in zip([3, 4] if old == new else [1, 2], [before, row], strict=True):
                if image and self.mode == "tracking":
                    statements.append(f"INSERT INTO imitated.tracked VALUES ('{table}', {self.version}, {image[0]})")
                elif image and self.mode == "cdc":
                    # A large value that an update leaves is NULL in the row before it.
                    text = None if operation == 3 and image[2] == row[2] else image[2]
                    place = f"{literal(lsn(self.version * 256))}, {literal(lsn(command))}, {operation}, {command}"
                    captured.append(
                        f"INSERT INTO cdc.dbo_{table}_CT VALUES ({place}, {image[0]}, {image[1]}, {literal(text)})"
                    )
        statements.append(f"UPDATE imitated.state SET version = {self.version}")
        if self.mode == "cdc":
            time = f"DATEADD(second, {self.version}, '2023-01-01')"
            self.uncaptured += [
                *captured,
                f"INSERT INTO cdc.lsn_time_mapping VALUES ({literal(lsn(self.version * 256))}, {time})",
            ]
        self.run("; ".join(statements))

    def work(self):
        """The last transactions are not captured yet, and their `rowversion`s count as still open."""
        for number in range(12):
            if number == 9:
                self.capture()
            self.transaction(self.random.choice([1, 2, 5, 20]))

    def capture(self):
        self.run("; ".join(self.uncaptured))
        self.uncaptured = []
        if self.mode == "rowversion":
            self.run("UPDATE imitated.state SET active = CAST(@@DBTS AS binary(8))")

    def lose_history(self):
        """As a cleanup does, or for a `rowversion` a restore."""
        self.run(f"UPDATE imitated.state SET least = {self.version}")
        self.run("UPDATE imitated.state SET active = 0x0000000000000001")
        if self.mode == "cdc":
            self.run(f"UPDATE cdc.change_tables SET start_lsn = {literal(lsn(self.version * 256))}")
