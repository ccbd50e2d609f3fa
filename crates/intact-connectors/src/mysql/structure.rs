//! The catalog's indexes, foreign keys, numbering and defaults.

use intact_core::Result;
use intact_core::structure::Structure;

use super::client::Client;
use crate::sql::{Connection, StructureQueries};

const INDEXES: &str = "
    SELECT TABLE_SCHEMA, TABLE_NAME, INDEX_NAME, COLUMN_NAME, CASE
        WHEN INDEX_TYPE IN ('FULLTEXT', 'SPATIAL') THEN CONCAT('it is a ', LOWER(INDEX_TYPE), ' index')
        WHEN COLUMN_NAME IS NULL THEN 'it is on an expression'
        WHEN SUB_PART IS NOT NULL THEN 'it is on the start of a column' END,
      NON_UNIQUE = 0, COLLATION = 'D'
    FROM information_schema.STATISTICS WHERE TABLE_SCHEMA = DATABASE() AND INDEX_NAME <> 'PRIMARY'
    ORDER BY BINARY TABLE_NAME, INDEX_NAME, SEQ_IN_INDEX";

const FOREIGN_KEYS: &str = "
    SELECT k.TABLE_SCHEMA, k.TABLE_NAME, k.CONSTRAINT_NAME, k.COLUMN_NAME, NULL, k.REFERENCED_TABLE_SCHEMA,
      k.REFERENCED_TABLE_NAME, k.REFERENCED_COLUMN_NAME, r.DELETE_RULE, r.UPDATE_RULE, NULL
    FROM information_schema.KEY_COLUMN_USAGE k JOIN information_schema.REFERENTIAL_CONSTRAINTS r
      ON r.CONSTRAINT_NAME = k.CONSTRAINT_NAME AND r.TABLE_NAME = k.TABLE_NAME
    WHERE k.TABLE_SCHEMA = DATABASE() AND r.CONSTRAINT_SCHEMA = DATABASE() AND k.REFERENCED_TABLE_NAME IS NOT NULL
    ORDER BY BINARY k.TABLE_NAME, k.CONSTRAINT_NAME, k.ORDINAL_POSITION";

const CODE: &str = "
    SELECT CONCAT('trigger ', TRIGGER_NAME) FROM information_schema.TRIGGERS WHERE TRIGGER_SCHEMA = DATABASE()
    UNION ALL SELECT CONCAT('routine ', ROUTINE_NAME) FROM information_schema.ROUTINES WHERE ROUTINE_SCHEMA = DATABASE()
    UNION ALL SELECT CONCAT('ON UPDATE of ', TABLE_NAME, '.', COLUMN_NAME) FROM information_schema.COLUMNS
      WHERE TABLE_SCHEMA = DATABASE() AND EXTRA LIKE '%on update%'
    ORDER BY 1";

pub(super) fn read(client: &mut Client, is_mariadb: bool) -> Result<Structure> {
    // MariaDB gives each default as SQL, with backslashes for escapes. MySQL gives a literal bare.
    let (kind, unsure) = if is_mariadb {
        ("'sql'", "INSTR(COLUMN_DEFAULT, CHAR(92)) OR ")
    } else {
        ("IF(EXTRA LIKE 'DEFAULT_GENERATED%', 'sql', 'literal')", "")
    };
    if !is_mariadb {
        client.execute("SET information_schema_stats_expiry = 0")?;
    }
    let (column, own) = ("c.TABLE_SCHEMA, c.TABLE_NAME, COLUMN_NAME, COLUMN_NAME", "c.TABLE_SCHEMA = DATABASE()");
    let columns = format!(
        "SELECT {column}, NULL, 'identity', CONCAT(COALESCE(t.AUTO_INCREMENT, 1) - 1), 1 FROM information_schema.COLUMNS c
           JOIN information_schema.TABLES t ON BINARY t.TABLE_NAME = BINARY c.TABLE_NAME
         WHERE {own} AND t.TABLE_SCHEMA = DATABASE() AND EXTRA LIKE '%auto_increment%'"
    );
    // The catalog cannot spell a character past U+FFFF, nor more than six digits of a float.
    let defaults = format!(
        "SELECT {column}, IF({unsure}INSTR(COLUMN_DEFAULT, '?') OR (CHARACTER_SET_NAME IS NOT NULL AND COLUMN_DEFAULT LIKE '0x%')
           OR (DATA_TYPE = 'float' AND COLUMN_DEFAULT NOT IN ('0', 'NULL')),
           'the catalog may not spell it exactly', NULL), {kind}, COLUMN_DEFAULT, NULL
         FROM information_schema.COLUMNS c WHERE {own} AND COLUMN_DEFAULT IS NOT NULL"
    );
    StructureQueries { indexes: INDEXES, foreign_keys: FOREIGN_KEYS, columns: &[&columns, &defaults], code: CODE }
        .read(client)
}
