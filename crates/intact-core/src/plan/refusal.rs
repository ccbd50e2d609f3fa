//! Why a column is refused, and the casts that are offered for it and for its risks.

use super::column::ColumnPlanner;
use super::{Fidelity, Finding, Remedy, remedy};
use crate::convert::{Risk, ServerRisk};
use crate::dialect::{Candidate, Dialect};
use crate::domain::{Domain, GIGABYTE, TextDomain};
use crate::schema::ColumnType;

#[derive(Clone, Debug)]
pub(super) struct Refusal {
    pub code: &'static str,
    pub reason: String,
    pub way_on: WayOn,
}

/// What settles a refusal, short of leaving something out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum WayOn {
    Cast,
    NoLoss,
    ValuesOnly,
    Unmask,
    OtherCapture,
    OrderedApply,
}

impl Refusal {
    pub fn of_type(code: &'static str, reason: impl Into<String>) -> Self {
        Self { code, reason: reason.into(), way_on: WayOn::Cast }
    }

    pub fn not_indexable(ty: &ColumnType) -> Self {
        Self::of_type("key-not-indexable", format!("{} cannot be in a key", ty.name))
    }
}

/// The target's types for any text and for any bytes, outside a key.
pub(super) fn plain_types(dialect: &dyn Dialect) -> [ColumnType; 2] {
    [Domain::Text(TextDomain::unbounded(GIGABYTE)), Domain::binary(GIGABYTE)]
        .map(|domain| dialect.exact(&domain, false))
}

impl ColumnPlanner<'_> {
    pub fn refusal(&self, Refusal { code, reason, way_on }: Refusal) -> Finding {
        let column = &self.source.name;
        let mut remedies = match way_on {
            WayOn::Cast => self.casts_for_refusal(),
            WayOn::NoLoss => {
                let stop =
                    remedy::by_hand("accept no loss for this column, so that a key which does not fit stops the run");
                [vec![stop], self.casts_for_refusal()].concat()
            }
            WayOn::Unmask => vec![remedy::by_hand("grant this user UNMASK")],
            WayOn::ValuesOnly => vec![self.remedies.values_only(column)],
            WayOn::OtherCapture => {
                let by_log = [("reconstruction", "read changed rows whole"), ("direct-log", "read the log")];
                let by_log = by_log.iter().filter(|_| self.run.keeps_variants());
                let one_off = remedy::by_hand("make a one-off copy, without --capture");
                [one_off]
                    .into_iter()
                    .chain(by_log.map(|(mode, summary)| remedy::for_run("capture", mode, summary)))
                    .collect()
            }
            WayOn::OrderedApply => vec![remedy::for_run("apply", "ordered", "apply each change in order")],
        };
        remedies.extend((!self.key && way_on != WayOn::OtherCapture).then(|| self.remedies.skip_column(column)));
        remedies.push(self.remedies.skip_table());
        if code == "type-missing" && !self.key {
            remedies.push(remedy::by_hand("choose a target that has the type"));
        }
        Finding::new(code, Fidelity::Refused, reason, remedies)
    }

    /// The type that the target offers for a domain, as it would be in a table by itself.
    fn offered(&self, domain: &Domain) -> ColumnType {
        let mut ty = self.dialect.exact(domain, self.key);
        if self.key {
            let alone =
                Candidate { ty: &mut ty, source: domain, key: true, fixed: false, sparse: false, risk: &mut None };
            // If it cannot be fitted it stays as it is, and is then found unfit for a key.
            let _ = self.dialect.fit_table(&mut [alone]);
        }
        ty
    }

    /// The risks of a cast to `ty`, if the column could have that type.
    fn risks_as(&self, ty: &ColumnType) -> Option<Vec<Risk>> {
        let conversion = self.convert_to(ty).ok().filter(|_| !self.key || self.dialect.can_index(ty));
        conversion.map(|(_, conversion)| conversion.risks().to_vec())
    }

    /// Text, or else bytes.
    fn plain_types(&self) -> impl Iterator<Item = ColumnType> {
        let source = &self.source.ty.domain;
        let text =
            if self.key { TextDomain { padded: false, ..source.as_text() } } else { TextDomain::unbounded(GIGABYTE) };
        let has_text = !matches!(source, Domain::Binary(_));
        has_text.then_some(Domain::Text(text)).into_iter().chain([Domain::binary(GIGABYTE)]).map(|domain| {
            match (&domain, self.key) {
                (_, true) => self.offered(&domain),
                (Domain::Text(_), _) => self.plain[0].clone(),
                _ => self.plain[1].clone(),
            }
        })
    }

    fn keep_as(&self, ty: &ColumnType) -> Remedy {
        self.remedies.cast(&self.source.name, &ty.name, format!("keep the values as {}", ty.name))
    }

    /// The target's natural type and a plain one. The one that is sure to take every value comes first.
    fn casts_for_refusal(&self) -> Vec<Remedy> {
        let natural = self.offered(self.source.ty.domain.claimed());
        let plain = self.plain_types().find(|ty| self.risks_as(ty).is_some()).filter(|ty| ty.name != natural.name);
        let mut casts = Vec::from_iter(plain.iter().map(|ty| self.keep_as(ty)));
        match self.risks_as(&natural) {
            Some(risks) if risks.iter().any(|risk| matches!(risk, Risk::Fraction | Risk::Digits | Risk::Offset)) => {
                let summary = format!("check that each value fits {}", natural.name);
                casts.push(self.remedies.cast(&self.source.name, &natural.name, summary));
            }
            Some(_) => casts.insert(0, self.keep_as(&natural)),
            None => {}
        }
        casts
    }

    /// A cast to text or bytes that is free of the risk.
    pub fn safer_cast(&self, risk: Risk, current: &ColumnType) -> Option<Remedy> {
        if matches!(risk, Risk::Null | Risk::Server(ServerRisk::KeySize | ServerRisk::KeyMerge | ServerRisk::RowSize)) {
            return None;
        }
        let unavoidable = risk == Risk::StorageClass && !matches!(self.source.ty.domain.claimed(), Domain::Text(_));
        let avoids = |ty: &ColumnType| {
            ty.name != current.name && self.risks_as(ty).is_some_and(|risks| unavoidable || !risks.contains(&risk))
        };
        self.plain_types().find(avoids).map(|ty| self.keep_as(&ty))
    }
}
