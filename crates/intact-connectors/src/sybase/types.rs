//! A type, from the numbers by which the catalog and the protocol know it.

use intact_core::dialect::sybase::Sybase;
use intact_core::schema::ColumnType;

/// `code` is how it is stored; the codes of one type differ by whether it takes NULL. `bytes` is its size.
pub(super) fn of(code: i32, user_type: i32, bytes: i32, [precision, scale]: [i32; 2]) -> Option<ColumnType> {
    let sized = |base: &str, unit: i32| format!("{base}({})", (bytes / unit).clamp(1, 16_384 / unit));
    let name = match (user_type, code, bytes) {
        (80, ..) => "timestamp",
        (34, ..) | (_, 135, _) => &sized("unichar", 2),
        (35, ..) | (_, 155, _) => &sized("univarchar", 2),
        (36, ..) | (_, 174, _) => "unitext",
        // The library gives `varchar` and `varbinary` the codes of the padded types.
        (2 | 18 | 25 | 42, ..) | (_, 39 | 175, _) => &sized("varchar", 1),
        (4, ..) | (_, 37 | 225, _) => &sized("varbinary", 1),
        (_, 47, _) => &sized("char", 1),
        (_, 45, _) => &sized("binary", 1),
        (_, 35, _) => "text",
        (_, 34, _) => "image",
        (_, 50, _) => "bit",
        (_, 48 | 64, _) | (_, 38 | 68, 1) => "tinyint",
        (_, 52, _) | (_, 38, 2) => "smallint",
        (_, 56, _) | (_, 38, 4) => "int",
        (_, 38 | 127 | 191, _) => "bigint",
        (_, 65..=68, 2) => "unsigned smallint",
        (_, 65..=68, 4) => "unsigned int",
        (_, 65..=68, _) => "unsigned bigint",
        (_, 55 | 106, _) => &format!("decimal({precision},{scale})"),
        (_, 63 | 108, _) => &format!("numeric({precision},{scale})"),
        (_, 59 | 62 | 109, 4) => "real",
        (_, 62 | 109, _) => "float",
        (_, 110 | 122, 4) => "smallmoney",
        (_, 60 | 110, _) => "money",
        (_, 58 | 111, 4) => "smalldatetime",
        (_, 61 | 111, _) => "datetime",
        (_, 49 | 123, _) => "date",
        (_, 51 | 147, _) => "time",
        (_, 187 | 189, _) => "bigdatetime",
        (_, 188 | 190, _) => "bigtime",
        _ => return None,
    };
    Sybase::widest().resolve(name)
}
