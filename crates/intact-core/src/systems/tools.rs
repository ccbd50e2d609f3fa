//! The type systems of other integration tools. Each is a table against one engine, its hub.

use crate::dialect::Engine;

/// How SSIS connects, where that changes a type.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Provider {
    /// OLE DB.
    #[default]
    Oledb,
    /// ADO.NET.
    Adonet,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Tool {
    SsisVariable { before_2012: bool },
    SsisBuffer,
    Oledb,
    Adonet,
    Adf,
    Langstack,
    Boomi,
}

pub(super) const TOOLS: [(&str, Tool); 7] = [
    ("ssis-variable", Tool::SsisVariable { before_2012: false }),
    ("ssis-buffer", Tool::SsisBuffer),
    ("oledb", Tool::Oledb),
    ("adonet", Tool::Adonet),
    ("adf", Tool::Adf),
    ("langstack", Tool::Langstack),
    ("boomi", Tool::Boomi),
];

pub(super) const NONE: &str = "none";

/// SQL Server's types, each as an SSIS variable, in an SSIS buffer, and as an OLE DB and an ADO.NET parameter.
/// After a `/` comes the type under ADO.NET, where that is another.
const SSIS: [(&str, [&str; 4]); 27] = [
    ("bigint", ["Int64", "DT_I8", "LARGE_INTEGER", "Int64"]),
    ("int", ["Int32", "DT_I4", "LONG", "Int32"]),
    ("smallint", ["Int16", "DT_I2", "SHORT", "Int16"]),
    ("tinyint", ["Byte", "DT_UI1", "BYTE", "Byte"]),
    ("bit", ["Boolean", "DT_BOOL", "VARIANT_BOOL", "Boolean"]),
    ("decimal numeric", ["Decimal", "DT_NUMERIC", "NUMERIC", "Decimal"]),
    ("money smallmoney", ["Object", "DT_CY/DT_NUMERIC", "CURRENCY", "Currency"]),
    ("float", ["Double", "DT_R8", "FLOAT", "Double"]),
    ("real", ["Single", "DT_R4", "FLOAT", "Single"]),
    ("char", ["String", "DT_STR", "VARCHAR", "StringFixedLength"]),
    ("nchar", ["String", "DT_WSTR", "NVARCHAR", "StringFixedLength"]),
    ("varchar", ["String", "DT_STR", "VARCHAR", "String"]),
    ("nvarchar", ["String", "DT_WSTR", "NVARCHAR", "String"]),
    ("varchar(max) text", ["Object", "DT_TEXT", NONE, NONE]),
    ("nvarchar(max)", ["Object", "DT_NTEXT", NONE, NONE]),
    ("ntext", ["String", "DT_NTEXT", NONE, "String"]),
    ("binary varbinary rowversion", ["Object", "DT_BYTES", NONE, "Binary"]),
    ("varbinary(max) image", ["Object", "DT_IMAGE", NONE, "Binary"]),
    ("date", ["Object", "DT_DBDATE", "DBDATE", "Date"]),
    ("time", ["Object", "DT_DBTIME2", "DBTIME2", "Time"]),
    ("datetime smalldatetime", ["DateTime", "DT_DBTIMESTAMP", "DATE", "DateTime"]),
    ("datetime2", ["Object", "DT_DBTIMESTAMP2", "DBTIME2", "DateTime2"]),
    ("datetimeoffset", ["Object", "DT_DBTIMESTAMPOFFSET", "DBTIMESTAMPOFFSET", "DateTimeOffset"]),
    ("uniqueidentifier", ["String/Object", "DT_GUID", "GUID", "Guid"]),
    ("sql_variant", ["Object", "DT_WSTR/DT_NTEXT", "depends on the value", "Object"]),
    ("xml", ["Object", "DT_NTEXT", "NVARCHAR", "String"]),
    ("table", ["Object", NONE, NONE, NONE]),
];

/// A tool's type, the hub's types that it maps to and from, those that only map to it, and those that only come of it.
type Pairs = [(&'static str, &'static str, &'static str, &'static str)];

const ADF: &Pairs = &[
    ("Boolean", "bit", "", ""),
    ("Byte", "", "", "tinyint"),
    ("Int16", "smallint", "tinyint", ""),
    ("Int32", "int", "", ""),
    ("Int64", "bigint", "", ""),
    ("SByte", "", "", "smallint"),
    ("UInt16", "", "", "int"),
    ("UInt32", "", "", "bigint"),
    ("UInt64", "", "", "decimal(20,0)"),
    ("Decimal", "decimal numeric money smallmoney", "", ""),
    ("Single", "real", "", ""),
    ("Double", "float", "", ""),
    ("String", "char varchar text nchar nvarchar ntext xml", "", ""),
    ("Byte[]", "binary varbinary image", "rowversion", ""),
    ("DateTime", "date smalldatetime datetime datetime2", "", ""),
    ("DateTimeOffset", "datetimeoffset", "", ""),
    ("TimeSpan", "time", "", ""),
    ("Guid", "uniqueidentifier", "", ""),
    ("Object", "sql_variant", "", ""),
];

const LANGSTACK: &Pairs = &[
    ("character", "char varchar nvarchar", "", ""),
    ("string", "varchar nvarchar uniqueidentifier", "rowversion", ""),
    ("GUID", "uniqueidentifier", "", ""),
    ("boolean", "bit", "", ""),
    ("integer", "int bigint", "", ""),
    ("numerical", "decimal numeric smallmoney money float real", "int bigint", ""),
    ("DateTime", "datetime date datetime2 smalldatetime", "", ""),
    ("timestamp", "int bigint float real numeric decimal date smalldatetime datetime datetime2", "", ""),
    ("JSON", "varchar nvarchar", "", ""),
    ("List<JSON>", "varchar nvarchar", "", ""),
];

const BOOMI: &Pairs = &[
    ("STRING", "", "", "STRING"),
    ("INTEGER", "NUMBER", "", ""),
    ("FLOAT", "FLOAT", "", ""),
    ("BOOLEAN", "BOOLEAN", "", ""),
    ("TIMESTAMP", "", "TIMESTAMP_NTZ DATE", "TIMESTAMP"),
    ("RECORD", "VARIANT", "", ""),
    ("VARIANT", "VARIANT", "", ""),
    ("OBJECT", "VARIANT", "", ""),
];

/// The systems, the hub's types and the tool's types that a note is about, and the note. An empty list stands for any.
const NOTES: [(&str, &str, &str, &str); 22] = [
    (
        "oledb",
        "datetime",
        "",
        "DATE keeps whole seconds, so it cuts a datetime; DBTIMESTAMP fails in the Execute SQL Task, and ADO.NET has neither problem",
    ),
    (
        "oledb",
        "smalldatetime",
        "",
        "DATE keeps whole seconds, which is safe for a smalldatetime; DBTIMESTAMP fails in the Execute SQL Task",
    ),
    (
        "oledb",
        "datetime2",
        "",
        "DBTIME2 is a time of day: the published table gives it for datetime2, but it has no date part",
    ),
    ("oledb", "decimal numeric", "", "DECIMAL is listed too, but fails; NUMERIC works"),
    ("oledb", "real", "", "DOUBLE works as well"),
    (
        "ssis-variable",
        "uniqueidentifier",
        "String",
        "a GUID in a String variable is written in braces; ADO.NET returns one only into an Object",
    ),
    (
        "ssis-variable",
        "uniqueidentifier",
        "Object",
        "ADO.NET returns a GUID only into an Object; under OLE DB a String takes it, in braces",
    ),
    ("ssis-variable", "decimal numeric", "Object", "there is no Decimal variable before SSIS 2012"),
    ("ssis-buffer", "sql_variant", "", "sql_variant has no buffer type of its own"),
    (
        "ssis-buffer",
        "sql_variant",
        "DT_WSTR",
        "OLE DB sizes the DT_WSTR from sample rows, so it can truncate later ones",
    ),
    (
        "oledb adonet",
        "varchar(max) nvarchar(max) text",
        "",
        "MAX text types cannot be parameters under either provider",
    ),
    ("ssis-variable ssis-buffer oledb adonet", "table", "", "table is not supported at all"),
    ("oledb adonet", "xml", "", "xml travels as a string; ADO.NET also has a type of its own for it, Xml"),
    ("ssis-variable", "", "Object", "an Object takes any value, but cannot be logged or inspected without code"),
    ("adf", "decimal numeric", "", "a Decimal has 28 digits at most; cast wider values to text"),
    (
        "adf",
        "tinyint",
        "",
        "tinyint is an Int16 from SQL Server and Managed Instance, and a Byte from Azure SQL Database",
    ),
    ("adf", "xml", "", "older editions call it Xml"),
    ("langstack", "rowversion", "", "a rowversion can be read, but never written"),
    ("langstack", "int bigint decimal numeric", "", "an identity column can be read, but never written"),
    ("langstack", "", "timestamp", "between a timestamp and a number, the unit is Unix seconds"),
    ("boomi", "NUMBER", "", "an INTEGER has no decimals, so check what a NUMBER with a scale becomes"),
    ("boomi", "DATE", "", "a date gains a time of day"),
];

fn has(list: &str, name: &str) -> bool {
    list.split(' ').any(|item| item.eq_ignore_ascii_case(name))
}

impl Tool {
    pub fn hub(self) -> Engine {
        if self == Self::Boomi { Engine::Snowflake } else { Engine::SqlServer }
    }

    fn name(self) -> &'static str {
        let is_this = |tool: &Self| std::mem::discriminant(tool) == std::mem::discriminant(&self);
        TOOLS.iter().find(|(_, tool)| is_this(tool)).map_or("", |(name, _)| name)
    }

    /// Each of the hub's types with one of the tool's, for the way to the tool or for the way back.
    fn pairs(self, provider: Provider, to_tool: bool) -> Vec<(&'static str, &'static str)> {
        let listed = |pairs: &Pairs| {
            let each = pairs.iter().flat_map(|&(own, both, to, from)| {
                both.split_whitespace()
                    .chain(if to_tool { to } else { from }.split_whitespace())
                    .map(move |hub| (hub, own))
            });
            each.collect()
        };
        let column = match self {
            Self::Adf => return listed(ADF),
            Self::Langstack => return listed(LANGSTACK),
            Self::Boomi => return listed(BOOMI),
            Self::SsisVariable { .. } => 0,
            Self::SsisBuffer => 1,
            Self::Oledb => 2,
            Self::Adonet => 3,
        };
        let own = |types: [&'static str; 4]| match types[column].split_once('/') {
            Some((oledb, adonet)) => {
                if provider == Provider::Oledb {
                    oledb
                } else {
                    adonet
                }
            }
            None if types[column] == "Decimal" && self == (Self::SsisVariable { before_2012: true }) => "Object",
            None => types[column],
        };
        SSIS.iter().flat_map(|(hubs, types)| hubs.split(' ').map(|hub| (hub, own(*types)))).collect()
    }

    /// The name under which the tables list one of the hub's types.
    pub fn listed_as(self, hub_type: &str) -> String {
        let base = hub_type.split('(').next().unwrap_or_default();
        let tells_max = !matches!(self, Self::Adf | Self::Langstack);
        if tells_max && hub_type.ends_with("(max)") { hub_type } else { base }.to_owned()
    }

    /// The tool's types for one of the hub's. `source` is the engine that the column is really in.
    pub fn types_for(self, listed: &str, source: Engine, provider: Provider) -> Vec<&'static str> {
        let pairs = self.pairs(provider, true);
        let found: Vec<_> =
            pairs.into_iter().filter(|(hub, _)| hub.eq_ignore_ascii_case(listed)).map(|(_, own)| own).collect();
        match (self, found.is_empty()) {
            (Self::Adf, _) if listed == "tinyint" && source == Engine::AzureSql => vec!["Byte"],
            (Self::Boomi, true) => vec!["STRING"],
            (_, true) => vec![NONE],
            _ => found,
        }
    }

    /// The hub's types for one of the tool's, each with the tool's own spelling.
    pub fn hub_types(self, own: &str, provider: Provider) -> Vec<(&'static str, &'static str)> {
        let mut pairs = self.pairs(provider, false);
        match self {
            Self::Oledb => pairs.extend([
                ("real", "DOUBLE"),
                ("float", "DOUBLE"),
                ("decimal", "DECIMAL"),
                ("datetime", "DBTIMESTAMP"),
            ]),
            Self::Adonet => pairs.push(("xml", "Xml")),
            _ => {}
        }
        pairs.retain(|(_, name)| *name != NONE && (own.is_empty() || name.eq_ignore_ascii_case(own)));
        pairs
    }

    pub fn notes(self, listed: &str, own: &str) -> impl Iterator<Item = &'static str> {
        let applies = move |list: &str, name: &str| list.is_empty() || has(list, name);
        let notes = NOTES.iter().filter(move |(tools, hubs, owns, _)| {
            has(tools, self.name()) && applies(hubs, listed) && applies(owns, own)
        });
        notes.map(|(.., note)| *note)
    }
}
