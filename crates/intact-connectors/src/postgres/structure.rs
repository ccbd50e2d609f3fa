//! The catalog's indexes, foreign keys, numbering and defaults.

use crate::sql::StructureQueries;

pub(super) const QUERIES: StructureQueries<'static> = StructureQueries {
    indexes: "
        SELECT n.nspname, t.relname, c.relname, a.attname, CASE
            WHEN NOT i.indisvalid THEN 'it is not valid'
            WHEN m.amname <> 'btree' THEN 'it is a ' || m.amname || ' index'
            WHEN i.indexprs IS NOT NULL THEN 'it is on an expression'
            WHEN i.indpred IS NOT NULL THEN 'it is partial'
            WHEN i.indisexclusion OR NOT i.indimmediate THEN 'it is an exclusion or a deferrable constraint'
            WHEN to_jsonb(i) ->> 'indnullsnotdistinct' = 'true' THEN 'it takes NULLs for equal'
            WHEN i.indnatts > i.indnkeyatts THEN 'it includes other columns'
            WHEN NOT o.opcdefault OR i.indcollation[p] <> a.attcollation OR i.indoption[p] IN (1, 2)
              THEN 'it has an order of its own' END,
          i.indisunique::int, i.indoption[p] & 1
        FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid JOIN pg_class t ON t.oid = i.indrelid
          JOIN pg_namespace n ON n.oid = t.relnamespace JOIN pg_am m ON m.oid = c.relam
          CROSS JOIN generate_series(0, i.indnkeyatts - 1) p JOIN pg_opclass o ON o.oid = i.indclass[p]
          LEFT JOIN pg_attribute a ON a.attrelid = t.oid AND a.attnum = i.indkey[p]
        WHERE NOT i.indisprimary AND n.nspname NOT IN ('pg_catalog', 'pg_toast') ORDER BY c.oid, p",
    foreign_keys: "
        WITH action(code, words) AS (VALUES ('c', 'CASCADE'), ('n', 'SET NULL'), ('d', 'SET DEFAULT'), ('r', 'RESTRICT'))
        SELECT n.nspname, t.relname, k.conname, a.attname, CASE
            WHEN NOT k.convalidated THEN 'it is not validated'
            WHEN to_jsonb(k) ->> 'confdelsetcols' IS NOT NULL THEN 'it sets only some of its columns'
            WHEN to_jsonb(k) ->> 'conperiod' = 'true' THEN 'it is on a period' END,
          pn.nspname, pt.relname, pa.attname,
          (SELECT words FROM action WHERE code = k.confdeltype::text),
          (SELECT words FROM action WHERE code = k.confupdtype::text),
          concat_ws(' ', CASE WHEN k.confmatchtype = 'f' THEN 'MATCH FULL' END,
            CASE WHEN k.condeferrable THEN 'DEFERRABLE' END, CASE WHEN k.condeferred THEN 'INITIALLY DEFERRED' END)
        FROM pg_constraint k JOIN pg_class t ON t.oid = k.conrelid JOIN pg_namespace n ON n.oid = t.relnamespace
          JOIN pg_class pt ON pt.oid = k.confrelid JOIN pg_namespace pn ON pn.oid = pt.relnamespace
          CROSS JOIN generate_subscripts(k.conkey, 1) p
          JOIN pg_attribute a ON a.attrelid = t.oid AND a.attnum = k.conkey[p]
          JOIN pg_attribute pa ON pa.attrelid = pt.oid AND pa.attnum = k.confkey[p]
        WHERE k.contype = 'f' AND k.conparentid = 0 ORDER BY k.oid, p",
    columns: &["
        WITH drawn AS (
          SELECT d.adrelid AS home, d.adnum AS place, x.refobjid AS sequence FROM pg_attrdef d
            JOIN pg_class c ON c.oid = d.adrelid AND NOT c.relispartition
            JOIN pg_depend x ON x.classid = 'pg_attrdef'::regclass AND x.objid = d.oid
              AND x.refclassid = 'pg_class'::regclass
          WHERE pg_get_expr(d.adbin, d.adrelid) = format('nextval(%L::regclass)', x.refobjid::regclass)
          UNION ALL SELECT refobjid, refobjsubid, objid FROM pg_depend
          WHERE classid = 'pg_class'::regclass AND deptype = 'i' AND refobjsubid > 0),
        numbered AS (SELECT *, count(*) OVER (PARTITION BY sequence) AS users FROM drawn JOIN pg_sequence ON seqrelid = sequence)
        SELECT n.nspname, t.relname, a.attname, a.attname, CASE
            WHEN s.users > 1 THEN 'other columns draw from its sequence'
            WHEN s.seqcycle THEN 'its sequence cycles'
            WHEN NOT has_sequence_privilege(s.sequence, 'SELECT, USAGE') THEN 'this user may not read its sequence' END,
          CASE WHEN s.sequence IS NULL THEN 'sql' ELSE 'identity' END,
          CASE WHEN s.sequence IS NULL THEN pg_get_expr(d.adbin, d.adrelid)
            WHEN has_sequence_privilege(s.sequence, 'SELECT, USAGE')
              THEN coalesce(pg_sequence_last_value(s.sequence), s.seqstart::numeric - s.seqincrement)::text ELSE '0' END,
          s.seqincrement
        FROM pg_attribute a JOIN pg_class t ON t.oid = a.attrelid JOIN pg_namespace n ON n.oid = t.relnamespace
          LEFT JOIN pg_attrdef d ON d.adrelid = t.oid AND d.adnum = a.attnum
          LEFT JOIN numbered s ON s.home = t.oid AND s.place = a.attnum
        WHERE a.attgenerated = '' AND t.relpersistence <> 't' AND (d.oid IS NOT NULL OR s.sequence IS NOT NULL)"],
    code: "
        SELECT 'trigger ' || tgname || ' on ' || tgrelid::regclass FROM pg_trigger WHERE NOT tgisinternal
        UNION ALL SELECT 'routine ' || p.oid::regproc FROM pg_proc p JOIN pg_namespace n ON n.oid = p.pronamespace
        WHERE n.nspname NOT IN ('pg_catalog', 'information_schema') AND NOT EXISTS (
          SELECT FROM pg_depend WHERE classid = 'pg_proc'::regclass AND objid = p.oid AND deptype IN ('e', 'i'))
        ORDER BY 1",
};
