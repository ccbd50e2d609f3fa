//! Kafka and Pub/Sub, whose messages are JSON. A type here is the form that a value takes in a message.

use super::{Candidate, Dialect, Engine, Kind, NameKind, unknown_type};
use crate::Result;
use crate::domain::{DecimalDomain, Domain, JsonForm, TextDomain};
use crate::schema::ColumnType;

#[derive(Clone, Copy, Debug)]
pub struct Events(pub Engine);

const BOOLEAN: &str = "boolean";
const NUMBER: &str = "number";
const STRING: &str = "string";
const BASE64: &str = "string (base64)";
const ISO_8601: &str = "string (ISO 8601)";
const JSON: &str = "json";

/// The limit is on a whole message, and is the broker's to set.
const UNLIMITED: u64 = u64::MAX;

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

impl Dialect for Events {
    fn engine(&self) -> Engine {
        self.0
    }

    fn parse_type(&self, text: &str) -> Result<ColumnType> {
        let text = text.trim();
        let is_meant =
            |name: &&str| [text.to_owned(), format!("string ({text})")].iter().any(|it| it.eq_ignore_ascii_case(name));
        let name = [BOOLEAN, NUMBER, STRING, BASE64, ISO_8601, JSON].into_iter().find(is_meant);
        name.map(offer).ok_or_else(|| unknown_type(text, self.0))
    }

    fn exact(&self, domain: &Domain, _key: bool) -> ColumnType {
        offer(match domain {
            Domain::Bool => BOOLEAN,
            Domain::Int(_) | Domain::Decimal(_) | Domain::Float(_) => NUMBER,
            Domain::Temporal(_) | Domain::Zoned(_) => ISO_8601,
            // A hierarchyid is a CLR value, and those travel as their bytes.
            Domain::Binary(_) | Domain::Spatial(_) | Domain::Hierarchy => BASE64,
            Domain::Json(_) | Domain::List(_) => JSON,
            _ => STRING,
        })
    }

    /// The kind counts only where it makes text of a number.
    fn general(&self, kind: Kind, domain: &Domain, key: bool) -> Option<ColumnType> {
        let number = matches!(domain, Domain::Decimal(_) | Domain::Float(_));
        Some(if kind == Kind::Text && number { offer(STRING) } else { self.exact(domain, key) })
    }

    fn adopt(&self, _ty: &ColumnType) -> Result<Option<ColumnType>, String> {
        Ok(None)
    }

    fn receiving(&self, ty: &ColumnType, source: &Domain) -> Result<Domain, String> {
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

    fn accepts_name(&self, name: &str, kind: NameKind) -> bool {
        let made_of = |marks: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c));
        let is_topic = match self.0 {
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
        if self.0 == Engine::Kafka && kind != NameKind::Column { name.replace('.', "_") } else { name.to_owned() }
    }
}
