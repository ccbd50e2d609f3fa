//! The catalog, from the pragmas.

use intact_core::Result;
use intact_core::dialect::sqlite::column_type;
use intact_core::domain::Domain;
use intact_core::schema::{Column, Entry, EntryKind, Filled, OWN_PREFIX, Table, TableName};

use super::Client;
use crate::sql::Connection;
pub(super) use crate::sql::literal;

pub(super) fn list(client: &mut Client) -> Result<Vec<Entry>> {
    let entry = |[name, kind]: [String; 2]| {
        let kind = if kind == "table" { EntryKind::Table } else { EntryKind::View };
        (!name.starts_with(OWN_PREFIX) && !name.starts_with("sqlite_"))
            .then(|| Entry { name: TableName::new(None, &name), kind })
    };
    let rows = client.rows("SELECT name, type FROM pragma_table_list WHERE schema = 'main'")?;
    Ok(rows.into_iter().filter_map(entry).collect())
}

/// The table, and whether it is an ordinary one.
pub(super) fn describe(client: &mut Client, name: &TableName) -> Result<Option<(Table, bool)>> {
    let quoted = literal(&name.name);
    let Some([kind, strict]) = client.rows(&format!("SELECT type, strict FROM pragma_table_list({quoted})"))?.pop()
    else {
        return Ok(None);
    };
    let has_key_index = client.any(&format!("SELECT 1 FROM pragma_index_list({quoted}) WHERE origin = 'pk'"))?;
    let mut table = Table::new(name.clone());
    let mut key = Vec::new();
    let query = format!(
        "SELECT name, type, \"notnull\", dflt_value IS NOT NULL, pk, hidden FROM pragma_table_xinfo({quoted}) WHERE hidden <> 1"
    );
    for [name, declared, not_null, has_default, place, hidden] in client.rows(&query)? {
        // Outside a STRICT table, ANY would have numeric affinity.
        let declared = if strict == "1" && declared.eq_ignore_ascii_case("any") { "" } else { &declared };
        let mut column = Column::new(&name, column_type(declared), not_null == "0");
        column.filled = match (hidden.as_str(), has_default.as_str()) {
            ("0", "0") => Filled::Never,
            ("0", _) => Filled::ByDefault,
            _ => Filled::Always,
        };
        if place != "0" {
            key.push((place.parse::<u32>().unwrap_or(0), name));
            // A key with no index of its own is the rowid, the one column that is sure to hold integers.
            if !has_key_index && kind == "table" {
                (column.ty.domain, column.nullable, column.filled) = (Domain::signed(64), false, Filled::ByDefault);
            }
        }
        table.columns.push(column);
    }
    key.sort();
    table.key = key.into_iter().map(|(_, name)| name).collect();
    Ok(Some((table, kind == "table")))
}
