"""fakesnow's server, with one change."""

from fakesnow import info_schema
from fakesnow.server import app

__all__ = ["app"]
note_comment = info_schema.insert_table_comment_sql


def note_users_comment(catalog: str, schema: str, table: str, comment: str) -> str:
    """To note that of a MERGE's own table would keep the MERGE out of any transaction."""
    return "SELECT 1" if table.lower() == "merge_candidates" else note_comment(catalog, schema, table, comment)


info_schema.insert_table_comment_sql = note_users_comment
