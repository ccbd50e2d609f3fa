//! Kafka and Pub/Sub, whose messages are JSON. A type here is the form that a value takes in a message.

use serde_json::{Map, Value, json};

use super::profile::Setting;
use super::{Candidate, Dialect, Engine, Kind, Medium, NameKind, Profile, Schemas, unknown_type};
use crate::Result;
use crate::domain::{DecimalDomain, Domain, JsonForm, TextDomain};
use crate::plan::{Load, LoadColumn, Mapping};
use crate::schema::{ColumnType, TableName};

const OPTIONS: &[&str] = &["message=envelope", "message=flat"];
pub(super) const KAFKA: Profile =
    Profile { options: OPTIONS, ..Profile::new("kafka", Medium::OneWay, |setting| configured(Engine::Kafka, setting)) };
pub(super) const PUBSUB: Profile = Profile {
    options: OPTIONS,
    ..Profile::new("pubsub", Medium::OneWay, |setting| configured(Engine::Pubsub, setting))
};

#[derive(Clone, Copy, Debug)]
pub struct Events {
    pub engine: Engine,
    /// A message is just the row, without the envelope.
    pub is_flat: bool,
}

const BOOLEAN: &str = "boolean";
const NUMBER: &str = "number";
const STRING: &str = "string";
const BASE64: &str = "string (base64)";
pub const ISO_8601: &str = "string (ISO 8601)";
const JSON: &str = "json";

/// The limit is on a whole message, and is the broker's to set.
const UNLIMITED: u64 = u64::MAX;

fn configured(engine: Engine, setting: Setting) -> Box<dyn Dialect> {
    Box::new(Events { engine, is_flat: setting == Some(1) })
}

fn offer(name: &str) -> ColumnType {
    let domain = match name {
        BOOLEAN => Domain::Bool,
        NUMBER => Domain::Decimal(DecimalDomain { nan: true, infinity: true, ..Default::default() }),
        BASE64 => Domain::binary(UNLIMITED),
        JSON => Domain::Json(JsonForm::Verbatim),
        _ => Domain::Text(TextDomain::unbounded(UNLIMITED)),
    };
    ColumnType::new(name, domain)
}

/// A schema is a prefix.
pub fn topic(table: &TableName) -> String {
    table.schema.as_ref().map_or_else(|| table.name.clone(), |prefix| format!("{prefix}.{}", table.name))
}

fn value_schema(column: &LoadColumn) -> Value {
    let mut schema = match (&column.domain, column.ty.name.as_str()) {
        (_, BOOLEAN) => json!({"type": "boolean"}),
        (Domain::Int(_), NUMBER) => json!({"type": "integer"}),
        (Domain::Decimal(own), NUMBER) if !own.nan && !own.infinity => json!({"type": "number"}),
        (_, NUMBER) => json!({"anyOf": [{"type": "number"}, {"enum": ["NaN", "Infinity", "-Infinity"]}]}),
        (_, BASE64) => json!({"type": "string", "contentEncoding": "base64"}),
        (_, JSON) => json!({}),
        _ => json!({"type": "string"}),
    };
    if column.nullable {
        schema = json!({"anyOf": [schema, {"type": "null"}]});
    }
    schema["description"] = column.ty.name.as_str().into();
    schema
}

fn object_schema<'a>(columns: impl Iterator<Item = &'a LoadColumn>) -> Value {
    let properties = Map::from_iter(columns.map(|column| (column.name.clone(), value_schema(column))));
    let names = Vec::from_iter(properties.keys());
    json!({"type": "object", "required": names, "properties": properties, "additionalProperties": false})
}

fn envelope_schema(before: &str) -> Value {
    let or_null = |name: &str| json!({"anyOf": [{"$ref": format!("#/$defs/{name}")}, {"type": "null"}]});
    let text = json!({"type": "string"});
    let source = json!({"type": "object", "required": ["table", "snapshot", "position", "id"], "properties": {
        "schema": {"type": ["string", "null"]}, "table": text, "snapshot": {"type": "boolean"}, "position": text, "id": text}});
    json!({"type": "object", "required": ["before", "after", "source", "op", "ts_ms"], "properties": {
        "before": or_null(before), "after": or_null("row"), "source": source,
        "op": {"enum": ["r", "c", "u", "d", "t"]}, "ts_ms": {"type": "integer"}}})
}

impl Dialect for Events {
    fn engine(&self) -> Engine {
        self.engine
    }

    fn parse_type(&self, text: &str) -> Result<ColumnType> {
        let text = text.trim();
        let is_meant =
            |name: &&str| [text.to_owned(), format!("string ({text})")].iter().any(|it| it.eq_ignore_ascii_case(name));
        let name = [BOOLEAN, NUMBER, STRING, BASE64, ISO_8601, JSON].into_iter().find(is_meant);
        name.map(offer).ok_or_else(|| unknown_type(text, self.engine))
    }

    fn exact(&self, domain: &Domain, _key: bool) -> ColumnType {
        offer(match domain {
            Domain::Bool => BOOLEAN,
            Domain::Int(_) | Domain::Decimal(_) | Domain::Float(_) => NUMBER,
            Domain::Temporal(_) | Domain::Zoned(_) => ISO_8601,
            // A hierarchyid is a CLR value, and those travel as their bytes.
            Domain::Binary(_) | Domain::Spatial(_) | Domain::Hierarchy => BASE64,
            // A document goes as its text, since JSON's own null would otherwise be taken for SQL's.
            Domain::List(_) => JSON,
            _ => STRING,
        })
    }

    /// The kind counts only where it makes text of a number.
    fn general(&self, kind: Kind, domain: &Domain, key: bool) -> Option<ColumnType> {
        let number = matches!(domain, Domain::Decimal(_) | Domain::Float(_));
        Some(if kind == Kind::Text && number { offer(STRING) } else { self.exact(domain, key) })
    }

    fn only_mapping(&self) -> Option<Mapping> {
        Some(Mapping::General)
    }

    fn respells_times(&self) -> bool {
        true
    }

    fn adopt(&self, _ty: &ColumnType) -> Result<Option<ColumnType>, String> {
        Ok(None)
    }

    fn receiving(&self, ty: &ColumnType, source: &Domain) -> Result<Domain, String> {
        if ty.name == ISO_8601 && !matches!(source, Domain::Temporal(_) | Domain::Zoned(_)) {
            return Err("only a date or a time has this form".to_owned());
        }
        let as_it_is =
            ty.name == NUMBER && matches!(source.claimed(), Domain::Int(_) | Domain::Decimal(_) | Domain::Float(_));
        Ok(if as_it_is { source.claimed() } else { &ty.domain }.clone())
    }

    fn fit_table(&self, _columns: &mut [Candidate<'_>]) -> Result<(), String> {
        Ok(())
    }

    fn requires_key(&self) -> bool {
        false
    }

    fn replaces_whole(&self) -> bool {
        true
    }

    fn schemas(&self) -> Schemas {
        Schemas::One
    }

    fn without_key(&self, _follows: bool) -> Option<&'static str> {
        Some(
            "it has no key, so neither have its messages: they may arrive out of order, cannot be compacted, and after \
             a fault in a copy may come again under other ids",
        )
    }

    fn message_schema(&self, load: &Load) -> Option<Value> {
        let mut schema = json!({"$schema": "https://json-schema.org/draft/2020-12/schema", "title": topic(&load.name)});
        let mut body = match self.is_flat {
            true => json!({"$ref": "#/$defs/row"}),
            false => envelope_schema(if load.key.is_empty() { "row" } else { "key" }),
        };
        schema.as_object_mut()?.append(body.as_object_mut()?);
        schema["$defs"]["row"] = object_schema(load.columns.iter());
        if !load.key.is_empty() {
            schema["$defs"]["key"] = object_schema(load.key.iter().map(|column| &load.columns[*column]));
        }
        Some(schema)
    }

    fn accepts_table(&self, schema: Option<&str>, name: &str) -> bool {
        self.accepts_name(&topic(&TableName::new(schema, name)), NameKind::Table)
    }

    fn accepts_name(&self, name: &str, kind: NameKind) -> bool {
        let made_of = |marks: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c));
        let is_topic = match self.engine {
            Engine::Kafka => {
                (1..=249).contains(&name.len())
                    && made_of("._-")
                    && !matches!(name, "." | "..")
                    && !name.starts_with("__")
            }
            _ => {
                let starts_well = name.starts_with(|c: char| c.is_ascii_alphabetic()) && !name.starts_with("goog");
                (3..=255).contains(&name.len()) && made_of("._-~+%") && starts_well
            }
        };
        kind == NameKind::Column || is_topic
    }

    /// Kafka turns down a topic that differs from another only by a dot for an underscore.
    fn name_key(&self, name: &str, kind: NameKind) -> String {
        if self.engine == Engine::Kafka && kind != NameKind::Column { name.replace('.', "_") } else { name.to_owned() }
    }
}
