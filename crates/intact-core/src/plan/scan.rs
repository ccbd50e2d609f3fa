//! What trying a column on its real values adds to the plan.

use serde::Serialize;

use super::remedy::Remedies;
use super::{Fidelity, Load, LoadColumn, Planned, Remedy, SourceTables};
use crate::convert::{Conversion, Risk};
use crate::dialect::Dialect;
use crate::domain::{Charset, DecimalDomain, Domain, IntDomain, IntForm, TemporalDomain, TextDomain};
use crate::value::calendar::{self, Style};
use crate::value::number::{self, Number};
use crate::value::{self, Cell};

/// What a column's values did when they were tried.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Scan {
    /// The rows that were read.
    pub rows: u64,
    /// The values that would stop a copy.
    pub unfit: u64,
    /// The values that an accepted loss would change.
    pub changed: u64,
    /// The first few of either.
    pub examples: Vec<Example>,
    /// The narrowest cast that holds every value, if any is unfit or changed.
    pub cast: Option<Remedy>,
    /// The codes of the checks that only the target can make, and that were not tried.
    pub untried: Vec<&'static str>,
}

/// One value that does not arrive as it is.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[non_exhaustive]
pub struct Example {
    /// Its row's key, or without one the row's first value.
    pub key: String,
    /// As the source has it.
    pub value: String,
    /// The finding's code, if it is unfit; `None` if it would be changed.
    pub code: Option<&'static str>,
}

impl Example {
    #[doc(hidden)]
    pub fn new(key: String, value: String, risk: Option<Risk>) -> Self {
        Self { key, value, code: risk.map(Risk::code) }
    }
}

/// How far a column's values reach.
#[derive(Clone, Debug, Default)]
pub struct Reach {
    /// Of integers and times.
    range: Option<(i128, i128)>,
    /// The digits before and after the point; for a time, those of its second's fraction.
    whole: i64,
    scale: i64,
    chars: u64,
    has_nul: bool,
    /// A value has no measure: it is NaN, infinite or no date, or of another kind.
    is_odd: bool,
}

impl Reach {
    pub fn add(&mut self, domain: &Domain, cell: Cell<'_>, scratch: &mut Vec<u8>) {
        let mut own = Self::default();
        match (domain, cell) {
            (Domain::Int(_), Cell::Int(int)) => own.range = Some((int, int)),
            (Domain::Temporal(_), Cell::Int(nanos)) if value::is_finite(nanos) && !calendar::is_irregular(nanos) => {
                (own.range, own.scale) = (Some((nanos, nanos)), calendar::precision(nanos).into());
            }
            (Domain::Decimal(_), _) => {
                scratch.clear();
                value::write_text(domain, cell, Style::Iso, scratch);
                let number = Number::parse(scratch).filter(|_| number::parse_special(scratch).is_none());
                own.whole = number.and_then(|number| number.highest()).map_or(0, |highest| highest + 1);
                (own.scale, own.is_odd) = (-number.and_then(|number| number.lowest()).unwrap_or(0), number.is_none());
            }
            (Domain::Text(_), Cell::Bytes(text)) => {
                (own.chars, own.has_nul) =
                    (text.iter().filter(|byte| **byte & 0xc0 != 0x80).count() as u64, text.contains(&0));
            }
            (Domain::Binary(_), Cell::Bytes(bytes)) => own.chars = bytes.len() as u64,
            _ => own.is_odd = true,
        }
        self.merge(&own);
    }

    pub fn merge(&mut self, other: &Self) {
        self.range =
            self.range.zip(other.range).map(|(a, b)| (a.0.min(b.0), a.1.max(b.1))).or(self.range).or(other.range);
        (self.whole, self.scale, self.chars) =
            (self.whole.max(other.whole), self.scale.max(other.scale), self.chars.max(other.chars));
        (self.has_nul, self.is_odd) = (self.has_nul || other.has_nul, self.is_odd || other.is_odd);
    }

    /// The narrowest domain of the source's kind that holds the values.
    fn domain(&self, source: &Domain) -> Option<Domain> {
        Some(match (source, self.range) {
            _ if self.is_odd => return None,
            (Domain::Int(_), Some((min, max))) => Domain::Int(IntDomain { min, max, form: IntForm::Plain }),
            (Domain::Temporal(time), Some((min, max))) => Domain::Temporal(TemporalDomain {
                min,
                max,
                precision: self.scale.try_into().ok()?,
                infinity: false,
                irregular: false,
                ..*time
            }),
            (Domain::Decimal(_), _) => Domain::Decimal(DecimalDomain::new(
                (self.whole + self.scale).max(1).try_into().ok()?,
                self.scale.try_into().ok()?,
            )),
            (Domain::Text(text), _) => Domain::Text(TextDomain {
                nul: self.has_nul,
                padded: text.padded,
                charset: Charset::Unicode,
                ..TextDomain::varying(self.chars.max(1))
            }),
            (Domain::Binary(_), _) => Domain::binary(self.chars.max(1)),
            _ => return None,
        })
    }
}

impl LoadColumn {
    /// Whether any of its values can fail to arrive as it is.
    pub fn is_worth_trying(&self) -> bool {
        self.findings.iter().any(|finding| finding.fidelity >= Fidelity::Checked)
    }
}

impl Planned {
    /// For each target, a load for each source table. They may lack refused columns, and are for reading only.
    pub fn loads_to_try(&self) -> &[Vec<Load>] {
        &self.loads
    }

    /// Puts a column's scan into the plan, with the cast that its values call for.
    pub fn add_scan(
        &mut self,
        (target, table, column): (usize, usize, usize),
        source: &SourceTables,
        dialect: &dyn Dialect,
        (mut scan, reach): (Scan, Reach),
    ) {
        let (load, is_key) =
            (&self.loads[target][table].columns[column], self.loads[target][table].key.contains(&column));
        let (own, remedies) =
            (&source.tables[table].columns[load.source], Remedies::of(source, table, self.loads.len() > 1));
        let values =
            reach.domain(&own.ty.domain).filter(|_| own.traits.written.is_none() && own.traits.declared.is_none());
        let narrowest = values.and_then(|values| {
            let ty = dialect.exact(&values, is_key);
            let risks = Conversion::between(&values, &dialect.receiving(&ty, &values).ok()?)?;
            (risks.risks().is_empty() && ty.name != load.ty.name)
                .then(|| remedies.cast(&own.name, &ty.name, format!("hold every value as {}", ty.name)))
        });
        let codes: Vec<&str> = scan.examples.iter().filter_map(|example| example.code).collect();
        let findings = load.findings.iter().filter(|finding| {
            codes.contains(&finding.code) || (codes.is_empty() && finding.fidelity == Fidelity::Lossy)
        });
        let plain = findings
            .flat_map(|finding| &finding.remedies)
            .find(|remedy| remedy.flag.as_ref().is_some_and(|flag| flag.starts_with("--cast ")));
        scan.cast = narrowest
            .or(plain.cloned())
            .filter(|_| scan.unfit + scan.changed > 0 && codes.iter().all(|code| *code != Risk::Null.code()));
        scan.untried = load
            .conversion
            .risks()
            .iter()
            .filter(|risk| matches!(risk, Risk::Server(_)))
            .map(|risk| risk.code())
            .collect();
        if let Some(plan) =
            self.plan.targets[target].tables[table].columns.iter_mut().find(|plan| plan.source == own.name)
        {
            plan.scan = Some(scan);
        }
    }
}
