//! Drift: the changes that let an existing column take a source's that is no longer like it.

use std::mem::discriminant;

use super::column::ColumnPlanner;
use super::{Alteration, Change, ChangeKind};
use crate::convert::{Conversion, Risk};
use crate::domain::Domain;
use crate::drift::{Drift, any_text};
use crate::schema::ColumnType;
use crate::value::calendar::midnight;

/// Whether the type keeps the domain's values as what they are. Far dates are left to the checks, since no timestamp
/// reaches as far as every date does.
fn holds(ty: &ColumnType, values: &Domain) -> bool {
    let own = ty.domain.claimed();
    let is_alike = match (own, values) {
        (Domain::Temporal(own), Domain::Temporal(values)) => own.kind == values.kind,
        (Domain::Decimal(_), Domain::Int(_)) => true,
        _ => discriminant(own) == discriminant(values),
    };
    let is_harmless = |risk: &Risk| match own {
        Domain::Text(text) => {
            *risk == Risk::Nul || *risk == Risk::Length && text.max_chars.is_none() && text.max_bytes >= 1_000_000_000
        }
        Domain::Temporal(time) => {
            *risk == Risk::Range && time.min <= midnight(1, 1, 1) && time.max >= midnight(9999, 12, 31)
        }
        _ => false,
    };
    is_alike && Conversion::between(values, own).is_some_and(|conversion| conversion.risks().iter().all(is_harmless))
}

impl ColumnPlanner<'_> {
    /// Whether the existing column takes every value as it is, so that nothing has drifted.
    fn suits(&self, existing: &ColumnType, planned: &ColumnType) -> bool {
        let is_safe = || self.convert_to(existing).is_ok_and(|(_, conversion)| conversion.risks().is_empty());
        match &self.source.traits.written {
            // No file shows that its text is of a type like these, so they are taken at their word.
            Some(written)
                if matches!(written.roomy(), Domain::Text(_))
                    && !crate::schema::Written::can_infer(existing.domain.claimed()) =>
            {
                true
            }
            Some(_) => is_safe(),
            None if self.dialect.canonical(existing) == self.dialect.canonical(planned)
                && existing.domain == planned.domain =>
            {
                true
            }
            // Bytes would take text, and no longer be told from it.
            None if matches!(
                (planned.domain.claimed(), existing.domain.claimed()),
                (Domain::Text(_), Domain::Binary(_))
            ) =>
            {
                false
            }
            None => self.takes_as_it_is(existing, planned) && is_safe(),
        }
    }

    /// The type that the existing column must have; `None` if it stays as it is. `is_key` is for any key that it is in.
    pub fn drifted(&self, existing: &ColumnType, planned: &ColumnType, is_key: bool) -> Option<ColumnType> {
        if self.suits(existing, planned) {
            return None;
        }
        let meant = self.passage().meant().unwrap_or_else(|| self.source.ty.domain.claimed().clone());
        // The ranking goes by what the values are, though the target may keep such values as text.
        let by_meaning = self.choices.drift == Drift::Rank
            && self.own.cast.is_none()
            && matches!(
                (planned.domain.claimed(), existing.domain.claimed()),
                (Domain::Text(_), Domain::Float(_) | Domain::Json(_))
            );
        let tight = self
            .source
            .traits
            .written
            .as_ref()
            .and_then(|written| written.holds.first())
            .filter(|_| self.own.cast.is_none() && self.source.traits.declared.is_none());
        let held = self.source.traits.written.iter().flat_map(|written| &written.holds);
        let float = held.filter(|_| self.own.cast.is_none()).find(|held| matches!(held, Domain::Float(_)));
        let new = match tight {
            Some(tight)
                if discriminant(tight) == discriminant(&meant)
                    && matches!(existing.domain.claimed(), Domain::Decimal(_)) =>
            {
                tight
            }
            _ if let Some(float) = float.filter(|_| matches!(existing.domain.claimed(), Domain::Float(_))) => float,
            _ if by_meaning => &meant,
            _ => planned.domain.claimed(),
        };
        let winner = self.choices.drift.winner(new, existing.domain.claimed());
        if holds(existing, &winner)
            || matches!((&winner, &existing.domain), (Domain::Json(_), Domain::Json(_)) if self.choices.drift == Drift::Rank && !matches!(meant, Domain::Json(_)))
        {
            return None;
        }
        let nearest = self.dialect.exact(&winner, is_key);
        let is_ranked = matches!((&winner, nearest.domain.claimed()), (Domain::Float(_), Domain::Float(_)));
        let mut ty = match () {
            () if holds(planned, &winner) && planned.needs.is_empty() => planned.clone(),
            () if holds(&nearest, &winner) || is_ranked => nearest,
            () => self.dialect.exact(&any_text(), is_key),
        };
        // Its collation decides how its rows compare, and so which of them are one key.
        if let (Domain::Text(old), Domain::Text(_)) = (&existing.domain, &ty.domain)
            && self.dialect.keeps_collation(old)
        {
            ty.attributes = existing.attributes.clone();
        }
        (ty.name != existing.name || ty.attributes != existing.attributes).then_some(ty)
    }
}

impl Alteration {
    /// For the plan.
    pub(super) fn changes(&self) -> impl Iterator<Item = Change> {
        let change = |kind| Change {
            column: self.name.clone(),
            kind,
            from: self.from.as_ref().map(|from| from.name.clone()),
            to: self.to.name.clone(),
        };
        let kinds = [
            (self.from.is_none(), ChangeKind::Add),
            (self.retypes(), ChangeKind::Retype),
            (self.allows_null, ChangeKind::AllowNull),
        ];
        kinds.into_iter().filter(|(is_made, _)| *is_made).map(move |(_, kind)| change(kind))
    }

    pub fn retypes(&self) -> bool {
        self.from.as_ref().is_some_and(|from| *from != self.to)
    }

    /// Whether an old value may have more digits than its new float keeps.
    pub fn may_round(&self) -> bool {
        let from = self.from.as_ref().map(|from| from.domain.claimed());
        let conversion = from.and_then(|from| Conversion::between(from, self.to.domain.claimed()));
        matches!(from, Some(Domain::Int(_) | Domain::Decimal(_)))
            && conversion.is_some_and(|it| it.risks().contains(&Risk::FloatDigits))
    }
}
