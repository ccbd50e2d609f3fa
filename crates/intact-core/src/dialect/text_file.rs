//! CSV and JSON files. They declare no types, so a type here is the form that a value takes in the file.

use super::parquet::is_file_name;
use super::{Candidate, Dialect, Engine, Medium, NameKind, Profile, unknown_type};
use crate::Result;
use crate::domain::{
    Charset, DecimalDomain, Domain, IntDomain, IntForm, JsonForm, TemporalDomain, TemporalKind, TextDomain, TextForm,
    ZonedDomain,
};
use crate::plan::Mapping;
use crate::schema::ColumnType;

pub(super) const CSV: Profile = Profile::new("csv", Medium::TextFiles, |_| Box::new(TextFile::new(Engine::Csv)));
pub(super) const JSON: Profile = Profile::new("json", Medium::TextFiles, |_| Box::new(TextFile::new(Engine::Json)));
pub(super) const JSONL: Profile = Profile::new("jsonl", Medium::TextFiles, |_| Box::new(TextFile::new(Engine::Jsonl)));

#[derive(Clone, Debug)]
pub struct TextFile {
    pub engine: Engine,
    /// What the file's encoding can hold.
    pub charset: Charset,
    /// No text may start as a spreadsheet's formula does.
    pub spreadsheet: bool,
}

const UNLIMITED: u64 = u64::MAX;
const NAMES: [(&str, &str); 9] = [
    ("boolean", "bool"),
    ("number", "integer int bigint decimal numeric"),
    ("text", "string varchar"),
    ("bytes", "binary"),
    ("json", ""),
    ("date", ""),
    ("time", ""),
    ("timestamp", "datetime"),
    ("timestamp with offset", "timestamptz datetimeoffset"),
];

fn name_of(domain: &Domain) -> &'static str {
    match domain {
        Domain::Bool => "boolean",
        Domain::Int(IntDomain { form: IntForm::Bits(_), .. }) => "text",
        Domain::Int(_) | Domain::Decimal(_) | Domain::Float(_) => "number",
        Domain::Binary(_) | Domain::Spatial(_) => "bytes",
        Domain::Json(_) | Domain::List(_) => "json",
        Domain::Temporal(time) => match time.kind {
            TemporalKind::Date => "date",
            TemporalKind::Time => "time",
            TemporalKind::Timestamp => "timestamp",
            TemporalKind::Instant => "timestamp with offset",
        },
        Domain::Zoned(_) => "timestamp with offset",
        _ => "text",
    }
}

impl TextFile {
    pub fn new(engine: Engine) -> Self {
        Self { engine, charset: Charset::Unicode, spreadsheet: false }
    }

    fn offer(&self, name: &str) -> ColumnType {
        let time = |kind| TemporalDomain { infinity: true, ..TemporalDomain::new(kind, 9, -(1 << 100), 1 << 100) };
        let domain = match name {
            "boolean" => Domain::Bool,
            "number" => Domain::Decimal(DecimalDomain { nan: true, infinity: true, ..Default::default() }),
            "bytes" => Domain::binary(UNLIMITED),
            "json" => Domain::Json(JsonForm::Verbatim),
            "date" => Domain::Temporal(time(TemporalKind::Date)),
            "time" => Domain::Temporal(time(TemporalKind::Time)),
            "timestamp" => Domain::Temporal(time(TemporalKind::Timestamp)),
            "timestamp with offset" => {
                Domain::Zoned(ZonedDomain { instant: time(TemporalKind::Instant), max_offset: 24 * 60, regions: true })
            }
            _ => {
                let form = if self.spreadsheet { TextForm::NoFormula } else { TextForm::Free };
                Domain::Text(TextDomain { charset: self.charset.clone(), form, ..TextDomain::unbounded(UNLIMITED) })
            }
        };
        ColumnType::new(name, domain)
    }
}

impl Dialect for TextFile {
    fn engine(&self) -> Engine {
        self.engine
    }

    fn parse_type(&self, text: &str) -> Result<ColumnType> {
        let wanted = text.trim().to_lowercase();
        let found = NAMES
            .iter()
            .find(|(name, others)| *name == wanted || others.split_whitespace().any(|other| other == wanted));
        let known = || format!("its types are {}", NAMES.map(|(name, _)| name).join(", "));
        found.map(|(name, _)| self.offer(name)).ok_or_else(|| unknown_type(text, self.engine).with_help(known()))
    }

    fn exact(&self, domain: &Domain, _key: bool) -> ColumnType {
        // In CSV, JSON is text like any other.
        self.offer(Some(name_of(domain)).filter(|name| *name != "json" || self.engine != Engine::Csv).unwrap_or("text"))
    }

    fn only_mapping(&self) -> Option<Mapping> {
        Some(Mapping::Exact)
    }

    fn has_only_text(&self) -> bool {
        self.engine == Engine::Csv
    }

    fn adopt(&self, _ty: &ColumnType) -> Result<Option<ColumnType>, String> {
        Ok(None)
    }

    fn receiving(&self, ty: &ColumnType, source: &Domain) -> Result<Domain, String> {
        if let (Domain::Int(IntDomain { form: IntForm::Bits(width), .. }), "text") = (source, ty.name.as_str()) {
            return Ok(Domain::Text(TextDomain::bits(Some((*width).into()), true)));
        }
        let as_it_is = ty.name == name_of(source.claimed()) && !["text", "json"].contains(&ty.name.as_str());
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

    fn accepts_name(&self, name: &str, kind: NameKind) -> bool {
        match kind {
            NameKind::Column => {
                !name.is_empty() && (!self.spreadsheet || !crate::convert::starts_formula(name.as_bytes()))
            }
            _ => is_file_name(name),
        }
    }

    fn name_key(&self, name: &str, kind: NameKind) -> String {
        if kind == NameKind::Column { name.to_owned() } else { name.to_lowercase() }
    }
}
