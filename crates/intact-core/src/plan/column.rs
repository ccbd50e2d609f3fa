//! One column: which type it gets, and what that means for its values.

use super::remedy::{self, Remedies};
use super::{Choices, ColumnPlan, Fidelity, Finding, LoadColumn, Mapping, Remedy};
use crate::convert::{Conversion, Risk, Rule, ServerRisk};
use crate::dialect::{self, Dialect, Engine, Kind};
use crate::domain::{Domain, GIGABYTE, TemporalKind, TextDomain};
use crate::schema::{Column, ColumnType};

/// What the user said about one column.
#[derive(Clone, Debug, Default)]
pub(super) struct ColumnChoices {
    pub cast: Option<ColumnType>,
    pub accepts: Vec<Rule>,
    pub name: Option<String>,
}

pub(super) struct ColumnPlanner<'a> {
    pub dialect: &'a dyn Dialect,
    pub choices: &'a Choices,
    pub own: &'a ColumnChoices,
    pub remedies: &'a Remedies,
    pub source_engine: Engine,
    pub source: &'a Column,
    pub key: bool,
}

/// The target column, as it will be or as it is.
pub(super) struct Landing {
    pub name: String,
    /// Or why there is no type for it.
    pub ty: Result<ColumnType, String>,
    /// Set if the column exists.
    pub nullable: Option<bool>,
}

impl ColumnPlanner<'_> {
    /// Every route between today's engines is outside the fixed ones, where `classic` means `exact`.
    fn is_general(&self) -> bool {
        self.choices.mapping != Mapping::Exact
    }

    fn restored(&self) -> Option<(Engine, ColumnType)> {
        self.source.origin.as_ref().and_then(|origin| Some((origin.engine, dialect::restore(origin)?)))
    }

    /// The type that the column would have in a new table.
    pub fn choose_type(&self) -> Result<ColumnType, String> {
        if let Some(cast) = &self.own.cast {
            return Ok(cast.clone());
        }
        let restored = self.restored();
        let (engine, declared) = restored.as_ref().map_or((self.source_engine, &self.source.ty), |(e, ty)| (*e, ty));
        // Values that went into a file as text or bytes may come out again as what they were.
        let reachable = |ty: &ColumnType| restored.is_none() || self.convert_to(ty).is_ok();
        let shape = declared.domain.claimed();
        if self.is_general()
            && let Some(general) = self.dialect.general(Kind::of(shape), self.key).filter(reachable)
        {
            return Ok(general);
        }
        let adopted = match self.dialect.engine() {
            own if own == self.source_engine => self.dialect.adopt(&self.source.ty)?,
            own if own == engine => self.dialect.adopt(declared).unwrap_or_default(),
            _ => None,
        };
        let nearest = || Some(self.dialect.exact(shape, self.key)).filter(reachable);
        let ty = adopted.filter(reachable).or_else(nearest);
        Ok(ty.unwrap_or_else(|| self.dialect.exact(&self.source.ty.domain, self.key)))
    }

    pub fn convert_to(&self, ty: &ColumnType) -> Result<(Domain, Conversion), String> {
        let source = &self.source.ty;
        // To an engine that goes by what it is given, a file's text may stand for a number, or a value of any class.
        let was = self.restored().map(|(_, was)| was.domain.claimed().clone());
        let given = was.filter(|was| {
            matches!((was, &source.domain), (Domain::Decimal(_) | Domain::Dynamic(None), Domain::Text(_)))
        });
        let domain = self.dialect.receiving(ty, given.as_ref().unwrap_or(&source.domain))?;
        // Who casts a mixed column to text wants each value's own text, and no literal.
        let plain = Domain::Dynamic(Some(Box::new(Domain::signed(64))));
        let cast_to_text =
            self.own.cast.is_some() && matches!((&source.domain, &domain), (Domain::Dynamic(None), Domain::Text(_)));
        let conversion = Conversion::between(if cast_to_text { &plain } else { &source.domain }, &domain)
            .ok_or_else(|| format!("values of {} have no meaning as {}", source.name, ty.name))?;
        Ok((domain, conversion))
    }

    pub fn judge(&self, landing: Landing) -> (ColumnPlan, Option<LoadColumn>) {
        let mut plan = ColumnPlan {
            source: self.source.name.clone(),
            source_type: self.source.ty.name.clone(),
            target: landing.name.clone(),
            target_type: None,
            collation: None,
            nullable: landing.nullable.unwrap_or(self.source.nullable && !self.key),
            key: self.key,
            fidelity: Fidelity::Refused,
            findings: Vec::new(),
        };
        let load = self.load(landing, plan.nullable);
        match &load {
            Ok(load) => {
                plan.target_type = Some(load.ty.name.clone());
                plan.collation.clone_from(&load.ty.attributes.collation);
                plan.nullable = load.nullable;
                plan.findings.clone_from(&load.findings);
            }
            Err((code, reason)) => plan.findings.push(self.refusal(code, reason)),
        }
        if plan.target != self.choices.names.apply(&plan.source) && self.own.name.is_none() {
            let reason = format!("it is named `{}` in the target", plan.target);
            plan.findings.push(Finding::new("renamed", Fidelity::Exact, reason, Vec::new()));
        }
        plan.fidelity = plan.findings.iter().map(|finding| finding.fidelity).max().unwrap_or(Fidelity::Exact);
        (plan, load.ok())
    }

    fn load(&self, landing: Landing, mut nullable: bool) -> Result<LoadColumn, (&'static str, String)> {
        let ty = landing.ty.map_err(|reason| ("type-missing", reason))?;
        let (domain, mut conversion) = self.convert_to(&ty).map_err(|reason| ("no-conversion", reason))?;
        if self.key && landing.nullable.is_none() && !self.dialect.can_index(&ty) {
            return Err(("key-not-indexable", format!("{} cannot be in a key", ty.name)));
        }
        if let Some(risk) = self.dialect.server_risk(&ty, self.key).filter(|_| ty != self.source.ty) {
            conversion.add_risk(Risk::Server(risk));
        }

        let mut offered = self.own.accepts.clone();
        offered.retain(|rule| *rule != Rule::Null || landing.nullable != Some(false));
        if self.is_general() && !self.key && matches!(self.source.ty.domain.claimed(), Domain::Temporal(_)) {
            offered.extend([Rule::Round, Rule::Utc]);
        }
        for risk in conversion.rare_risks().to_vec() {
            if risk.settled_by(&self.own.accepts).is_some_and(|rule| rule != Rule::Null) {
                conversion.add_risk(risk);
            }
        }
        let mut accepted: Vec<Rule> = conversion.risks().iter().filter_map(|risk| risk.settled_by(&offered)).collect();
        // A rounded value can still be out of range.
        accepted.extend(offered.iter().filter(|rule| **rule == Rule::Null && !accepted.is_empty()).collect::<Vec<_>>());
        if self.key && !accepted.is_empty() {
            return Err(("lossy-key", "a loss in a key could make two keys one".to_owned()));
        }
        if !self.choices.strict {
            nullable |= accepted.contains(&Rule::Null);
            conversion.accept(&accepted);
        }
        if self.source.nullable && (!nullable || self.key) {
            conversion.forbid_null();
        }

        let mut findings = self.form_findings(&domain, &conversion);
        findings
            .extend(conversion.risks().iter().map(|risk| self.risk_finding(*risk, &accepted, &ty, landing.nullable)));
        let declared =
            || (self.source_engine != Engine::Parquet).then(|| self.source.ty.declaration(self.source_engine));
        // A declaration that claims nothing stands for literals, so a column that was typed by its values records none.
        let mixed = |ty: &ColumnType| ty.domain == Domain::Dynamic(None);
        let declared =
            || declared().filter(|own| dialect::restore(own).is_some_and(|ty| mixed(&ty) == mixed(&self.source.ty)));
        let origin = self.source.origin.clone().or_else(declared).filter(|_| self.own.cast.is_none());
        let rare_findings = conversion
            .rare_risks()
            .iter()
            .map(|risk| self.risk_finding(*risk, &accepted, &ty, landing.nullable))
            .collect();
        Ok(LoadColumn { name: landing.name, ty, domain, nullable, conversion, origin, findings, rare_findings })
    }

    /// How values look in the target, where that is not how they look in the source.
    fn form_findings(&self, domain: &Domain, conversion: &Conversion) -> Vec<Finding> {
        let instant = |domain: &Domain| matches!(domain, Domain::Temporal(time) if time.kind == TemporalKind::Instant);
        let source = &self.source.ty.domain;
        let (code, fidelity, reason) = match (source, domain) {
            (Domain::Dynamic(None), _) if conversion.is_textual() && self.own.cast.is_none() => (
                "as-literal",
                Fidelity::Text,
                "the column mixes types, so each value is kept as an SQL literal: 1, 1.0, '1', x'31'",
            ),
            (Domain::Json(_), Domain::Json(_)) | (Domain::List(_), _) if conversion.is_textual() => {
                ("as-json", Fidelity::Text, "values are kept as JSON text")
            }
            _ if conversion.is_textual() => ("as-text", Fidelity::Text, "values are kept as text"),
            (Domain::Spatial(_), Domain::Binary(_)) => {
                ("as-bytes", Fidelity::Exact, "values are kept as bytes: the SRID in four, then WKB")
            }
            (Domain::Temporal(_), Domain::Temporal(_)) if instant(source) != instant(domain) => {
                ("in-utc", Fidelity::Exact, "dates and times are in UTC")
            }
            _ => return Vec::new(),
        };
        vec![Finding::new(code, fidelity, reason, Vec::new())]
    }

    fn risk_finding(&self, risk: Risk, accepted: &[Rule], ty: &ColumnType, exists_nullable: Option<bool>) -> Finding {
        let column = &self.source.name;
        let cause = risk.reason(&ty.name);
        // A cast does not change a column that exists.
        let mut remedies = Vec::from_iter(self.safer_cast(Some(risk), Some(ty)).filter(|_| exists_nullable.is_none()));
        let Some(rule) = risk.settled_by(accepted) else {
            let usable = |rule: &&Rule| !self.key && (**rule != Rule::Null || exists_nullable != Some(false));
            remedies.extend(risk.rules().iter().filter(usable).map(|rule| self.remedies.accept(column, *rule)));
            return Finding::new(risk.code(), Fidelity::Checked, cause, remedies);
        };
        let effect = match rule {
            _ if self.choices.strict => "stops the run, which is strict",
            Rule::Round => "is rounded",
            Rule::Utc => "is moved to UTC",
            Rule::Truncate => "is cut",
            Rule::Null => "becomes NULL",
            Rule::Replace => "has those characters replaced",
        };
        Finding::new(risk.code(), Fidelity::Lossy, format!("{cause}; such a value {effect}"), remedies)
    }

    /// A cast to text or bytes that is free of the risk.
    fn safer_cast(&self, risk: Option<Risk>, current: Option<&ColumnType>) -> Option<Remedy> {
        let source = &self.source.ty.domain;
        let text = Domain::Text(TextDomain::unbounded(GIGABYTE));
        let bounded = Domain::Text(TextDomain { padded: false, ..source.as_text() });
        let avoids = |ty: &ColumnType| {
            let unavoidable = risk == Some(Risk::StorageClass) && !matches!(source.claimed(), Domain::Text(_));
            (!self.key || self.dialect.can_index(ty))
                && current.is_none_or(|current| current.name != ty.name)
                && self
                    .convert_to(ty)
                    .is_ok_and(|(_, to)| unavoidable || risk.is_none_or(|risk| !to.risks().contains(&risk)))
        };
        let candidates = [if self.key { bounded } else { text }, Domain::binary(GIGABYTE)];
        let ty = candidates.iter().map(|domain| self.dialect.exact(domain, self.key)).find(avoids)?;
        let helps = !matches!(risk, Some(Risk::Null | Risk::Server(ServerRisk::KeySize | ServerRisk::KeyMerge)));
        helps.then(|| self.remedies.cast(&self.source.name, &ty.name, format!("keep the values as {}", ty.name)))
    }

    fn refusal(&self, code: &'static str, reason: &str) -> Finding {
        let mut remedies = Vec::new();
        if code == "lossy-key" {
            remedies.push(remedy::by_hand(
                "accept no loss for this column, so that a key which does not fit stops the run",
            ));
        }
        remedies.extend(self.safer_cast(None, None));
        remedies.extend((!self.key).then(|| self.remedies.skip_column(&self.source.name)));
        remedies.push(self.remedies.skip_table());
        Finding::new(code, Fidelity::Refused, reason, remedies)
    }
}
