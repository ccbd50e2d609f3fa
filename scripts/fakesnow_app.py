"""fakesnow's server, with two changes."""

from typing import Any

from fakesnow import info_schema
from fakesnow.instance import FakeSnow
from fakesnow.server import app

__all__ = ["app"]
note_comment, connect = info_schema.insert_table_comment_sql, FakeSnow.connect


def note_users_comment(catalog: str, schema: str, table: str, comment: str) -> str:
    """To note that of a MERGE's own table would keep the MERGE out of any transaction."""
    return "SELECT 1" if table.lower() == "merge_candidates" else note_comment(catalog, schema, table, comment)


def connect_to_public(server: FakeSnow, database: str | None = None, schema: str | None = None, **more: Any) -> Any:
    """As Snowflake does for a login that names no schema."""
    return connect(server, database, schema or "PUBLIC", **more)


info_schema.insert_table_comment_sql = note_users_comment
FakeSnow.connect = connect_to_public  # type: ignore[method-assign, assignment]
