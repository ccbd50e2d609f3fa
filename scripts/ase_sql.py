"""The little Transact-SQL that the test server takes, as PostgreSQL's statements. Each ASE type is a domain there."""

import re
from collections.abc import Callable

from ase_types import PATTERN, TYPES, Type

TOKEN = re.compile(r"'[^']*(?:''[^']*)*'|\[[^\]]*\]|\b0x[0-9a-f]*")
HOLE = re.compile(r"\0(\d+)\0")
NAME = r"(?:\0\d+\0\.)?(?:\0\d+\0|#?\w+)"
STARTS = (
    r"(?<!\()\n(?=(?:SELECT|INSERT|UPDATE|DELETE|SET|USE|EXECUTE|CREATE|DROP|ALTER|BEGIN|COMMIT) )| (?=SET FMTONLY)"
)
# Statements that ASE allows in no transaction.
ALONE = re.compile(r"(?i)CREATE |DROP |ALTER |EXEC |INSERT BULK |SELECT .* INTO ")

CATALOG = f"""
    CREATE SCHEMA dbo; CREATE SCHEMA ase; SET search_path = ase;
    CREATE TABLE declared (name text PRIMARY KEY, usertype int, length int, prec int, scale int);
    CREATE DOMAIN "int" AS int; INSERT INTO declared VALUES ('int', 7, 4);
    CREATE VIEW systypes(name, usertype, type) AS
        VALUES {", ".join(str((name, it[2], it[0])) for name, it in TYPES.items())};
    CREATE VIEW sysusers AS SELECT nspname::text AS name FROM pg_namespace;
    CREATE VIEW sysobjects AS SELECT oid::int AS id, relname::text AS name, relnamespace::int AS uid,
        CASE relkind WHEN 'r' THEN 'U' ELSE 'V' END AS type, 0 AS updtrig, 0 AS deltrig,
        (SELECT count(*) FROM pg_trigger WHERE tgrelid = c.oid AND NOT tgisinternal) AS instrig
        FROM pg_class c WHERE relkind IN ('r', 'v') AND relnamespace::regnamespace::text !~ '^(pg_|ase$|information_)';
    CREATE VIEW syscolumns AS SELECT attrelid::int AS id, attnum AS colid, attname::text AS name, usertype, length,
        prec, scale, 8 * (NOT attnotnull)::int + 128 * (attidentity <> '')::int AS status, 0 AS status2,
        0 AS type, 0 AS status3, atthasdef::int AS cdefault FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
        JOIN declared d ON d.name = CASE typname WHEN 'int4' THEN 'int' ELSE typname END WHERE attnum > 0;
    CREATE VIEW sysindexes AS SELECT indrelid::int AS id, indexrelid::int AS indid, indnatts + 1 AS keycnt,
        2 * indisunique::int + 2048 * indisprimary::int AS status FROM pg_index;
    CREATE VIEW sysreferences AS SELECT oid::int AS constrid, conrelid::int AS tableid, confrelid::int AS reftabid,
        {", ".join(f"conkey[{n}] AS fokey{n}, confkey[{n}] AS refkey{n}" for n in range(1, 17))},
        NULL AS pmrydbname, NULL AS frgndbname FROM pg_constraint WHERE contype = 'f';
    CREATE VIEW spt_values AS SELECT 'P' AS type, generate_series(0, 32) AS number;
    CREATE VIEW syscurconfigs AS SELECT 131 AS config, 1 AS value;
    CREATE VIEW sysconfigures AS SELECT 131 AS config, 'enable unicode normalization' AS name;
    CREATE VIEW syscharsets AS SELECT 1 AS id, 1001 AS type, current_setting('ase.charset') AS name;
    CREATE VIEW systransactions AS SELECT backend_xid::text AS xactkey, xact_start::timestamp AS starttime
        FROM pg_stat_activity WHERE backend_xid IS NOT NULL AND datname = current_database();
    CREATE FUNCTION db_id() RETURNS int RETURN 1;
    CREATE FUNCTION db_name() RETURNS text RETURN current_database();
    CREATE FUNCTION user_name() RETURNS text RETURN 'dbo';
    CREATE FUNCTION user_name(int) RETURNS text RETURN (SELECT nspname FROM pg_namespace WHERE oid = $1);
    CREATE FUNCTION object_name(int) RETURNS text RETURN (SELECT conname FROM pg_constraint WHERE oid = $1);
    CREATE FUNCTION quoted(text) RETURNS text RETURN translate($1, '[]', '""');
    CREATE FUNCTION object_id(text) RETURNS int RETURN to_regclass(quoted($1))::int;
    CREATE FUNCTION col_name(int, int) RETURNS text
        RETURN (SELECT attname FROM pg_attribute WHERE attrelid = $1 AND attnum = $2);
    CREATE FUNCTION index_col(text, int, int, int) RETURNS text
        RETURN (SELECT col_name(indrelid::int, indkey[$3 - 1]) FROM pg_index WHERE indexrelid = $2);
    CREATE FUNCTION row_count(int, int) RETURNS bigint RETURN NULL::bigint;
    CREATE FUNCTION data_pages(int, int) RETURNS bigint RETURN pg_relation_size($2) / 2048;
    CREATE FUNCTION wide(text) RETURNS text RETURN $1;
    CREATE FUNCTION wide(bytea) RETURNS text RETURN ('"' ||
        regexp_replace(encode($1, 'hex'), '(..)(..)', '\\\\u\\2\\1', 'g') || '"')::jsonb #>> '{{}}';
    CREATE FUNCTION wide(anyelement) RETURNS text LANGUAGE sql AS 'SELECT $1::text';
    CREATE FUNCTION narrow(text) RETURNS text RETURN $1;
    CREATE FUNCTION narrow(bytea) RETURNS text RETURN convert_from($1, current_setting('ase.encoding'));
    CREATE FUNCTION narrow(anyelement) RETURNS text LANGUAGE sql AS 'SELECT $1::text';
    CREATE FUNCTION bytes(text) RETURNS bytea RETURN convert_to($1, 'utf8');
    CREATE FUNCTION bytes(bytea) RETURNS bytea RETURN $1"""


def statements(batch: str) -> tuple[list[str], list[str]]:
    """Its statements, with a numbered hole for each name and constant; and those."""
    held: list[str] = []

    def hold(found: re.Match[str]) -> str:
        held.append(found[0])
        return f"\0{len(held) - 1}\0"

    return [part.strip() for part in re.split(STARTS, TOKEN.sub(hold, batch)) if part.strip()], held


def filled(sql: str, held: list[str]) -> str:
    def fill(hole: re.Match[str]) -> str:
        text = held[int(hole[1])]
        return f'"{text[1:-1]}"' if text[0] == "[" else text if text[0] == "'" else f"'\\x{text[2:]}'::bytea"

    return HOLE.sub(fill, sql)


def conversions(sql: str, domain: Callable[[str], str]) -> str:
    while found := list(re.finditer(rf"(?i)CONVERT\(({PATTERN}), ", sql))[-1:]:
        end, depth, ty = found[0].end(), 1, Type.parse(found[0][1])
        while depth:
            depth += {"(": 1, ")": -1}.get(sql[end], 0)
            end += 1
        value = re.sub(r", \d+$", "", sql[found[0].end() : end - 1])
        if ty.name == "image":
            # The server gives the text of such a result as UTF-16.
            sql = f"{sql[: found[0].start()]}(CASE WHEN true THEN {value} END)::{domain('unitext')}{sql[end:]}"
            continue
        is_text = "char" in ty.name or "text" in ty.name
        function = "wide" if ty.is_wide else "narrow" if is_text else "bytes" if ty.is_binary else ""
        # In this form the result's column is named for the domain.
        sql = (
            f"{sql[: found[0].start()]}(CASE WHEN true THEN {function}({value}) END)::{domain(found[0][1])}{sql[end:]}"
        )
    return sql


def translated(sql: str, domain: Callable[[str], str]) -> str:
    """`domain` names the domain for a type."""

    def column(found: re.Match[str]) -> str:
        if " IDENTITY" in found[6]:
            return f"{found[1]} int GENERATED BY DEFAULT AS IDENTITY"
        return f"{found[1]} {domain(found[2])}{found[6]}{'' if 'NULL' in found[6] else ' NOT NULL'}"

    if re.match("CREATE TABLE|ALTER TABLE", sql):
        sql = re.sub(rf"(?i)((?:\(|, |ADD |MODIFY ){NAME}) ({PATTERN})([^,()]*)", column, sql)
    for pattern, replacement in [
        (r" LOCK (DATAROWS|ALLPAGES)", ""),
        (r"CREATE TABLE #", "CREATE TEMP TABLE #"),
        (r"#(\w+)", r"temporary_\1"),
        (rf"MODIFY ({NAME}) (.*) NOT NULL", r"ALTER \1 TYPE \2, ALTER \1 SET NOT NULL"),
        (rf"MODIFY ({NAME}) (.*) NULL", r"ALTER \1 TYPE \2, ALTER \1 DROP NOT NULL"),
        (r"CREATE INDEX \w+", "CREATE INDEX"),
        (r"(?s)SELECT TOP (\d+) (.*)", r"SELECT \2 LIMIT \1"),
        (rf"UPDATE ({NAME}) (SET .*) FROM \0\d+\0\.\0\d+\0 t,", r"UPDATE \1 t \2 FROM"),
        (
            rf"(?s)DELETE TOP 1 ({NAME}) (FROM .*)",
            r"DELETE FROM \1 WHERE ctid = (SELECT t.ctid \2 LIMIT 1)",
        ),
        (rf"DELETE {NAME} FROM ({NAME} t),", r"DELETE FROM \1 USING"),
        (r"^SAVE TRANSACTION", "SAVEPOINT"),
        (r"^ROLLBACK TRANSACTION (\w+)", r"ROLLBACK TO \1"),
        (r"identity\(bigint\)", "row_number() OVER ()"),
        (r"count_big", "count"),
        (r"sign\(([^)]*)\)", r"sign(\1)::int"),
        (r"master\.dbo\.", ""),
        (r"@@maxpagesize", "2048"),
        (r"@@servername", "inet_server_port()"),
        (r"@@boottime", "pg_postmaster_start_time()"),
        (r"@@error", "0"),
        (r"@@spid", "pg_backend_pid() % 30000"),
    ]:
        sql = re.sub(pattern, replacement, sql)
    return conversions(sql, domain)
