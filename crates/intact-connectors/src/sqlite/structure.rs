//! The catalog's indexes, foreign keys, numbering and defaults.

use crate::sql::StructureQueries;

pub(super) const QUERIES: StructureQueries<'static> = StructureQueries {
    indexes: "
        SELECT NULL, t.name, iif(i.origin = 'u', t.name || '_unique_' || i.seq, i.name), c.name, CASE
            WHEN i.partial THEN 'it is partial' WHEN c.name IS NULL THEN 'it is on an expression'
            WHEN upper(c.coll) <> 'BINARY' THEN 'it has a collation of its own' END, i.\"unique\", c.\"desc\"
        FROM sqlite_schema t, pragma_index_list(t.name) i, pragma_index_xinfo(i.name) c
        WHERE t.type = 'table' AND t.rootpage AND i.origin <> 'pk' AND c.key ORDER BY i.name, c.seqno",
    // A key names its parent in any letter case, and may leave the parent's columns out.
    foreign_keys: "
        SELECT NULL, t.name, t.name || '_foreign_' || k.id, k.\"from\",
          iif(t.sql LIKE '%INITIALLY%DEFERRED%', 'it may be deferred, which the catalog does not show', NULL),
          NULL, coalesce(p.name, k.\"table\"),
          (SELECT name FROM pragma_table_info(p.name) WHERE iif(k.\"to\" IS NULL, pk = k.seq + 1, name = k.\"to\" COLLATE NOCASE)),
          k.on_delete, k.on_update, NULL
        FROM sqlite_schema t, pragma_foreign_key_list(t.name) k
          LEFT JOIN sqlite_schema p ON p.type = 'table' AND p.name = k.\"table\" COLLATE NOCASE
        WHERE t.type = 'table' AND t.rootpage ORDER BY t.name, k.id, k.seq",
    columns: &["
        SELECT NULL, t.name, c.name, c.name, NULL, iif(c.dflt_value IS NULL, 'identity', 'sql'), coalesce(c.dflt_value, 0), 1
        FROM sqlite_schema t, pragma_table_info(t.name) c
        WHERE t.type = 'table' AND t.rootpage AND (c.dflt_value IS NOT NULL
          OR c.pk AND NOT EXISTS (SELECT 1 FROM pragma_index_list(t.name) WHERE origin = 'pk'))"],
    code: "SELECT 'trigger ' || name FROM sqlite_schema WHERE type = 'trigger' ORDER BY name",
};
