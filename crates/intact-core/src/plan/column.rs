//! One column: which type it gets, and how its values are converted to that.

use super::column_choices::ColumnChoices;
use super::refusal::{Refusal, WayOn};
use super::remedy::Remedies;
use super::route::{Route, variant_refusal};
use super::{Choices, Mapping, Purpose, Run};
use crate::convert::{Conversion, Passage, Risk, Rule};
use crate::dialect::{self, Dialect, Engine, Kind};
use crate::domain::{DecimalDomain, Domain, JsonForm, TextDomain};
use crate::drift::Drift;
use crate::schema::{Column, ColumnType, Table, Withheld, Written};

pub(super) struct ColumnPlanner<'a> {
    pub dialect: &'a dyn Dialect,
    pub choices: &'a Choices,
    pub own: &'a ColumnChoices,
    pub remedies: &'a Remedies,
    pub plain: &'a [ColumnType; 2],
    pub run: &'a Run,
    pub route: Route,
    pub source_engine: Engine,
    pub table: &'a Table,
    pub source: &'a Column,
    /// The column's index in its table.
    pub index: usize,
    pub key: bool,
    /// Its expression reads a column that is cast or left out, so the target could not work it out alike.
    pub reads_changed_column: bool,
}

impl ColumnPlanner<'_> {
    fn restored(&self) -> Option<(Engine, ColumnType)> {
        self.source.origin.as_ref().and_then(|origin| Some((origin.engine, dialect::restore(origin)?)))
    }

    /// The type that the column would have in a new table.
    pub fn choose_type(&self) -> Result<ColumnType, Refusal> {
        match (self.source.traits.withheld, &self.own.cast) {
            (Some(Withheld::Masked), _) => {
                let reason = "it is masked, and this user would get the masks in place of its values".to_owned();
                return Err(Refusal { code: "masked", reason, way_on: WayOn::Unmask });
            }
            (Some(Withheld::Encrypted), None) => {
                return Err(Refusal::of_type(
                    "encrypted",
                    "it is Always Encrypted, so the server has only its ciphertext",
                ));
            }
            _ => {}
        }
        // No cast gives a variant its base types back.
        if let Some(cast) = self.own.cast.as_ref().filter(|cast| cast.name != "sql_variant" || **cast != self.source.ty)
        {
            return Ok(cast.clone());
        }
        if let Some(ty) = self.by_meaning() {
            return Ok(ty);
        }
        let fixed = self.route.fixed_type(&self.source.ty, self.key, self.dialect).transpose()?;
        let may_refuse = self.route != Route::General || self.choices.mapping == Mapping::Exact;
        if let Some(refusal) =
            may_refuse.then(|| variant_refusal(self.route, self.run, self.table, self.source)).flatten()
        {
            return Err(refusal);
        }
        let by_rule = || self.by_rule().map_err(|reason| Refusal::of_type("type-missing", reason));
        fixed.or(self.own.cast.clone()).map_or_else(by_rule, Ok)
    }

    pub fn passage(&self) -> Passage<'_> {
        Passage {
            column: self.source,
            own: &self.own.notation,
            shared: &self.choices.notation,
            is_cast: self.own.cast.is_some(),
        }
    }

    /// The type for a text file's column, for one whose type is declared, or for one that a file gets by a format.
    fn by_meaning(&self) -> Option<ColumnType> {
        let (passage, engine) = (self.passage(), self.dialect.engine());
        let (meant, text) = (passage.meant(), || self.dialect.exact(&Written::any_text(), self.key));
        if engine.is_text_file() {
            let (values, writing) = (meant.as_ref().unwrap_or(self.source.ty.domain.claimed()), passage.writing());
            let is_time = matches!(values, Domain::Temporal(_) | Domain::Zoned(_));
            // JSON has numbers and booleans of its own, and a file's dates need no new spelling.
            let is_spelled = (self.dialect.has_only_text() || is_time || writing.format.is_some())
                && writing.spelling(values, false) != Ok(None);
            let is_as_written = is_time
                && self.source.traits.declared.as_ref().is_none_or(|it| it.types.is_empty())
                && self.source.traits.written.as_ref().is_some_and(|it| !it.is_spelled);
            match (is_time, writing.unit()) {
                (true, Some(_)) => return Some(self.dialect.exact(&Domain::signed(64), false)),
                _ if is_spelled || is_as_written => return Some(text()),
                _ => {}
            }
        }
        let meant = meant?;
        let general = self.dialect.general(Kind::of(&meant), &meant, self.key).filter(|_| self.route == Route::General);
        let ty = general.unwrap_or_else(|| self.dialect.exact(&meant, self.key));
        // The file is known to have values that such a type would not take, and nobody asked for it.
        let is_inferred = self.source.traits.declared.as_ref().is_none_or(|declared| declared.types.is_empty());
        let is_unfit = || {
            !self
                .convert_to(&ty)
                .is_ok_and(|(_, conversion)| conversion.risks().iter().all(|risk| self.allowed(*risk).is_some()))
        };
        Some(if is_inferred && !matches!(meant, Domain::Text(_) | Domain::Json(_)) && is_unfit() { text() } else { ty })
    }

    /// The rule by which the user or a translator lets a loss pass.
    pub fn allowed(&self, risk: Risk) -> Option<Rule> {
        let allows_loss =
            !self.key && self.source.traits.declared.as_ref().is_some_and(|declared| declared.allows_loss);
        risk.settled_by(&self.own.accepts).or(risk.in_data_factory().filter(|_| allows_loss))
    }

    /// Whether an existing column may keep its type where a new one would get another.
    pub fn takes_as_it_is(&self, existing: &ColumnType, planned: &ColumnType) -> bool {
        let traits = &self.source.traits;
        let adapts = self.own.cast.is_none() && (traits.written.is_some() || traits.declared.is_some());
        adapts
            || self.run.purpose == Purpose::Verifying
            || self.dialect.accepts_existing(existing, planned, self.source_engine)
    }

    /// Whether the column keeps its type, on its own engine.
    pub fn stays(&self, ty: &ColumnType) -> bool {
        *ty == self.source.ty && self.dialect.engine().family() == self.source_engine.family()
    }

    /// The type on a route that is not fixed.
    fn by_rule(&self) -> Result<ColumnType, String> {
        let restored = self.restored();
        let (engine, declared) = restored.as_ref().map_or((self.source_engine, &self.source.ty), |(e, ty)| (*e, ty));
        // Values that went into a file as text or bytes may come out again as what they were.
        let reachable = |ty: &ColumnType| restored.is_none() || self.convert_to(ty).is_ok();
        // A stream spells a time anew, and what only claims to be one may be any text.
        let is_doubtful_time = self.dialect.respells_times()
            && matches!(declared.domain.claimed(), Domain::Temporal(_) | Domain::Zoned(_));
        let shape = if is_doubtful_time { &declared.domain } else { declared.domain.claimed() };
        if self.route == Route::General
            && let Some(general) =
                self.dialect.general(Kind::of_type(engine, declared), shape, self.key).filter(reachable)
        {
            return Ok(general);
        }
        let adopted = match self.dialect.engine().family() {
            own if own == self.source_engine.family() => self.dialect.adopt(&self.source.ty)?,
            own if own == engine.family() => self.dialect.adopt(declared).unwrap_or_default(),
            _ => None,
        };
        let nearest = || Some(self.dialect.exact(shape, self.key)).filter(reachable);
        let ty = adopted.filter(reachable).or_else(nearest);
        Ok(ty.unwrap_or_else(|| self.dialect.exact(&self.source.ty.domain, self.key)))
    }

    pub fn convert_to(&self, ty: &ColumnType) -> Result<(Domain, Conversion), String> {
        let (source, passage) = (&self.source.ty, self.passage());
        // To an engine that goes by what it is given, a file's text may stand for a number, or a value of any class.
        let was = self.restored().map(|(_, was)| was.domain.claimed().clone());
        let given = was.filter(|was| {
            matches!((was, &source.domain), (Domain::Decimal(_) | Domain::Dynamic(None), Domain::Text(_)))
        });
        let meant = passage.meant();
        let given = given.or(match (&meant, &ty.domain) {
            (Some(Domain::Text(_)), Domain::Dynamic(Some(claimed)))
                if matches!(**claimed, Domain::Bool | Domain::Binary(_)) =>
            {
                Some((**claimed).clone())
            }
            (Some(Domain::Decimal(decimal)), _) if self.source.traits.written.is_some() => {
                Some(Domain::Decimal(DecimalDomain { digits: None, ..*decimal }))
            }
            _ => meant.clone(),
        });
        let mut domain = self.dialect.receiving(ty, given.as_ref().unwrap_or(&source.domain))?;
        if matches!((&given, &ty.domain, &domain), (Some(Domain::Bool), Domain::Dynamic(_), Domain::Int(_)))
            && ty.domain.claimed() == &Domain::Bool
            && meant != given
        {
            domain = Domain::Bool;
        }
        if self.dialect.takes_own_values_unchanged() && self.stays(ty) {
            domain = source.domain.clone();
        }
        let no_meaning = || format!("values of {} have no meaning as {}", source.name, ty.name);
        // Who casts a mixed column to text wants each value's own text, and no literal.
        if self.own.cast.is_some() && matches!((&source.domain, &domain), (Domain::Dynamic(None), Domain::Text(_))) {
            let plain = Domain::Dynamic(Some(Box::new(Domain::signed(64))));
            return Conversion::between(&plain, &domain).map(|conversion| (domain, conversion)).ok_or_else(no_meaning);
        }
        let is_plain = meant.is_none() && self.source.traits.declared.is_none() && self.choices.notation.is_empty();
        let home = || self.dialect.exact(meant.as_ref().unwrap_or(source.domain.claimed()), self.key);
        let is_home = self.own.cast.is_none() && (is_plain || home().name == ty.name);
        let conversion = passage.to(&domain, is_home).map_err(|why| if why.is_empty() { no_meaning() } else { why })?;
        Ok((domain, conversion))
    }

    /// As [`convert_to`](Self::convert_to), for a column that has drifted to text or to JSON.
    pub fn convert_drifted(&self, ty: &ColumnType) -> Result<(Domain, Conversion), String> {
        let (source, passage) = (&self.source.ty.domain, self.passage());
        let values = passage.meant().unwrap_or_else(|| source.claimed().clone());
        let chain = |by: &Domain, step: &dyn Fn(Conversion) -> Conversion, given: &Domain| {
            let domain = self.dialect.receiving(ty, given)?;
            let last =
                Conversion::between(given, &domain).ok_or_else(|| format!("{} cannot take its values", ty.name))?;
            Ok((domain, step(passage.to(by, true)?).then(last)))
        };
        let is_json_file = self.source.traits.written.as_ref().is_some_and(|written| written.is_json);
        match (&values, ty.domain.claimed()) {
            (Domain::Json(_), _) => self.convert_to(ty),
            (_, Domain::Json(_)) if self.choices.drift == Drift::Rank && !is_json_file => {
                chain(&values, &|first| first.into_json(&values), &Domain::Json(JsonForm::Rendered))
            }
            (Domain::Binary(_) | Domain::Spatial(_), Domain::Text(_)) => chain(
                &values,
                &|first| first.into_text(&values),
                &Domain::Text(TextDomain { nul: false, ..values.as_text() }),
            ),
            _ => self.convert_to(ty),
        }
    }
}
