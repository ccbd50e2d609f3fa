//! The encoding of a collation's `char` and `varchar` values.

use mssql_tds::datatypes::sql_string::{EncodingType, ResolvedEncoding};
use mssql_tds::token::tokens::SqlCollation;

/// The languages of SQL Server's collations, by code page. The first of each row is one that the driver knows. It takes
/// any that it does not know for Windows-1252.
const LANGUAGES: [&[u32]; 14] = [
    &[
        0x0409, 0x0406, 0x0407, 0x040a, 0x040b, 0x040c, 0x040f, 0x0414, 0x0417, 0x042e, 0x0437, 0x043b, 0x0452, 0x0462,
        0x047a, 0x047c, 0x047e, 0x0483, 0x083b, 0x085f, 0x0c0a,
    ],
    &[0x0405, 0x040e, 0x0415, 0x0418, 0x041a, 0x041b, 0x041c, 0x0424, 0x0442, 0x081a, 0x141a],
    &[0x0419, 0x0422, 0x042f, 0x043f, 0x0444, 0x046d, 0x0485, 0x082c, 0x0c1a, 0x201a],
    &[0x0408],
    &[0x041f, 0x042c, 0x0443],
    &[0x040d],
    &[0x0401, 0x0420, 0x0429, 0x0480, 0x048c],
    &[0x0425, 0x0426, 0x0427, 0x0827],
    &[0x042a],
    &[0x041e],
    &[0x0411],
    &[0x0804],
    &[0x0412],
    &[0x0404, 0x0c04, 0x1404],
];

/// `None` for a language that has no code page.
pub(super) fn of(collation: SqlCollation) -> Option<ResolvedEncoding> {
    if collation.utf8() {
        return EncodingType::Utf8.resolved_encoding();
    }
    // A `SQL_` collation's sort order names its code page. Otherwise the low bits are the language.
    let info = match collation.sort_id {
        0 => *LANGUAGES.iter().find(|alike| alike.contains(&(collation.info & 0xffff)))?.first()?,
        _ => collation.info,
    };
    EncodingType::LcidBased(SqlCollation { info, ..collation }).resolved_encoding()
}
