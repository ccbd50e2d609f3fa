//! One column: which type it gets, and what that means for its values.

use super::generator::Surroundings;
use super::refusal::{Refusal, WayOn};
use super::remedy::Remedies;
use super::route::{Route, variant_refusal};
use super::{Choices, Clause, ColumnPlan, Fidelity, Finding, LoadColumn, Mapping, Purpose, Run};
use crate::convert::{Conversion, Passage, Risk, Rule, ServerRisk};
use crate::dialect::{self, Dialect, Engine, Kind};
use crate::domain::{DecimalDomain, Domain, JsonForm, TemporalKind, TextDomain};
use crate::drift::Drift;
use crate::notation::Notation;
use crate::schema::{Column, ColumnType, Table, Withheld, Written};

/// What the user said about one column.
#[derive(Clone, Debug, Default)]
pub(super) struct ColumnChoices {
    pub cast: Option<ColumnType>,
    pub accepts: Vec<Rule>,
    pub name: Option<String>,
    pub values_only: bool,
    pub notation: Notation,
}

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

/// The target column, as it will be or as it is.
pub(super) struct Landing {
    pub name: String,
    /// Or why there is no type for it.
    pub ty: Result<ColumnType, Refusal>,
    /// What the table's limits leave for the server to find.
    pub risk: Option<ServerRisk>,
    /// Set if the column exists and is not written, since the server fills it.
    pub left_to_server: Option<Finding>,
    /// Set if the column exists.
    pub nullable: Option<bool>,
    /// Its type is what won against the source's, and so takes values of another kind as text or as JSON.
    pub is_drifted: bool,
    /// Its type changes to one that may not hold the values that it has.
    pub old_rows_checked: bool,
}

impl Landing {
    pub fn new(name: String, ty: Result<ColumnType, Refusal>) -> Self {
        Self { name, ty, risk: None, left_to_server: None, nullable: None, is_drifted: false, old_rows_checked: false }
    }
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
    fn allowed(&self, risk: Risk) -> Option<Rule> {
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
    fn stays(&self, ty: &ColumnType) -> bool {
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
    fn convert_drifted(&self, ty: &ColumnType) -> Result<(Domain, Conversion), String> {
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

    /// The column's plan, and what a load writes to it. Every reason to refuse it is listed.
    pub fn judge(&self, landing: Landing, around: &Surroundings<'_>) -> (ColumnPlan, Option<LoadColumn>) {
        let mut plan = ColumnPlan {
            source: self.source.name.clone(),
            source_type: self.source.ty.name.clone(),
            target: landing.name.clone(),
            target_type: None,
            collation: None,
            default: None,
            derived: None,
            sparse: false,
            nullable: landing
                .nullable
                .unwrap_or((self.source.nullable || self.source.traits.written.is_some()) && !self.key),
            key: self.key,
            fidelity: Fidelity::Refused,
            findings: Vec::new(),
            scan: None,
        };
        if let (Some(finding), Ok(ty)) = (&landing.left_to_server, &landing.ty) {
            let (target_type, findings) = (Some(ty.name.clone()), vec![finding.clone()]);
            return (ColumnPlan { target_type, fidelity: finding.fidelity, findings, ..plan }, None);
        }
        let is_new = landing.nullable.is_none();
        let load = self.load(landing, plan.nullable);
        let clause = self.clause(load.as_ref().ok().map(|load| &load.domain), around);
        let derived = self.is_derived().then(|| self.derived_sql(around));
        let load = match (load, clause) {
            (Ok(load), Ok(clause)) => {
                plan.target_type = Some(load.ty.name.clone());
                plan.collation.clone_from(&load.ty.attributes.collation);
                plan.nullable = load.nullable;
                plan.findings
                    .extend(load.findings.iter().filter(|_| derived.is_none()).cloned().chain(self.generator_notes()));
                plan.derived = derived;
                let clause = clause.filter(|_| is_new);
                match &clause {
                    Some(Clause::Default { sql, .. }) => plan.default = Some(sql.clone()),
                    other => plan.sparse = other.is_some(),
                }
                plan.derived.is_none().then_some(LoadColumn { clause, ..load })
            }
            (load, clause) => {
                let refusals = [load.err(), clause.err()].into_iter().flatten();
                plan.findings.extend(refusals.map(|refusal| self.refusal(refusal)));
                None
            }
        };
        if plan.target != self.choices.names.apply(&plan.source) && self.own.name.is_none() {
            let reason = format!("it is named `{}` in the target", plan.target);
            plan.findings.push(Finding::new("renamed", Fidelity::Exact, reason, Vec::new()));
        }
        plan.findings.shrink_to_fit();
        plan.fidelity = plan.findings.iter().map(|finding| finding.fidelity).max().unwrap_or(Fidelity::Exact);
        (plan, load)
    }

    fn load(&self, landing: Landing, mut nullable: bool) -> Result<LoadColumn, Refusal> {
        let (ty, source) = (landing.ty?, &self.source.ty.domain);
        let conversion = if landing.is_drifted { self.convert_drifted(&ty) } else { self.convert_to(&ty) };
        let (domain, mut conversion) = conversion.map_err(|reason| Refusal::of_type("no-conversion", reason))?;
        if self.key && landing.nullable.is_none() && !self.dialect.can_index(&ty) {
            return Err(Refusal::not_indexable(&ty));
        }
        if self.stays(&ty) {
            conversion.clear_textual();
        } else {
            let risks = self.dialect.server_risk(&ty, source, self.key).into_iter().chain(landing.risk);
            risks.for_each(|risk| conversion.add_risk(Risk::Server(risk)));
        }

        let mut offered = self.own.accepts.clone();
        offered.retain(|rule| *rule != Rule::Null || landing.nullable != Some(false));
        if self.own.cast.is_none() && matches!(source.claimed(), Domain::Temporal(_) | Domain::Zoned(_)) {
            // Where a column only claims to hold times, its keys are told apart as text.
            offered.extend(
                self.route.unasked(self.key).iter().filter(|_| !self.key || matches!(source, Domain::Zoned(_))),
            );
        }
        for risk in conversion.rare_risks().to_vec() {
            if risk.settled_by(&self.own.accepts).is_some_and(|rule| rule != Rule::Null) {
                conversion.add_risk(risk);
            }
        }
        offered.push(Rule::Quote);
        let rule = |risk: &Risk| risk.settled_by(&offered).or(self.allowed(*risk).filter(|rule| *rule != Rule::Null));
        let mut accepted: Vec<Rule> = conversion.risks().iter().filter_map(rule).collect();
        // A rounded value can still be out of range.
        accepted.extend(offered.iter().filter(|rule| **rule == Rule::Null && !accepted.is_empty()).collect::<Vec<_>>());
        // The source tells times with offsets apart by their instants, which the move to UTC keeps.
        if self.key
            && accepted
                .iter()
                .any(|rule| *rule != Rule::Quote && (*rule != Rule::Utc || !matches!(source, Domain::Zoned(_))))
        {
            let reason = "a loss in a key could make two keys one".to_owned();
            return Err(Refusal { code: "lossy-key", reason, way_on: WayOn::NoLoss });
        }
        if !self.choices.strict {
            nullable |= accepted.contains(&Rule::Null);
            conversion.accept(&accepted);
        }
        nullable &= !(self.key && self.choices.if_exists == super::IfExists::Upsert);
        if self.source.nullable && (!nullable || self.key) {
            conversion.forbid_null();
        }

        let mut findings = self.form_findings(&domain, &conversion);
        findings
            .extend(conversion.risks().iter().map(|risk| self.risk_finding(*risk, &accepted, &ty, landing.nullable)));
        for risk in &self.source.traits.checked {
            let finding =
                Finding::new(risk.code(), Fidelity::Checked, risk.reason("the type that it is read as"), Vec::new());
            findings.extend(findings.iter().all(|own| own.reason != finding.reason).then_some(finding));
        }
        if landing.old_rows_checked {
            let reason = format!("{}, in the rows that are there too", Risk::FloatDigits.reason(&ty.name));
            findings.push(Finding::new(
                Risk::FloatDigits.code(),
                Fidelity::Checked,
                reason,
                vec![super::remedy::widen()],
            ));
        }
        let is_as_declared = self.passage().meant().is_none() && !landing.is_drifted;
        // A declaration that claims nothing stands for literals, so a column that was typed by its values records none.
        let mixed = |ty: &ColumnType| ty.domain == Domain::Dynamic(None);
        let declared = || {
            is_as_declared
                .then(|| self.source.ty.declaration(self.source_engine))
                .filter(|own| dialect::restore(own).is_some_and(|ty| mixed(&ty) == mixed(&self.source.ty)))
        };
        let origin =
            self.source.origin.clone().or_else(|| declared().map(Box::new)).filter(|_| self.own.cast.is_none());
        let rare_findings = conversion
            .rare_risks()
            .iter()
            .map(|risk| self.risk_finding(*risk, &accepted, &ty, landing.nullable))
            .collect();
        Ok(LoadColumn {
            source: self.index,
            name: landing.name,
            ty,
            domain,
            nullable,
            clause: None,
            conversion,
            choices: self.spelled_choices(&accepted),
            origin,
            findings,
            rare_findings,
        })
    }

    fn spelled_choices(&self, accepted: &[Rule]) -> String {
        let declared = self.source.traits.declared.iter().flat_map(|declared| [&declared.read, &declared.write]);
        let written = self.source.traits.written.iter().map(|written| &written.notation);
        let notations = [&self.own.notation, &self.choices.notation].into_iter().chain(declared).chain(written);
        let mut words: Vec<String> = accepted.iter().map(Rule::to_string).collect();
        words.extend(notations.map(Notation::spelled));
        words.join("|")
    }

    /// How values look in the target, where that is not how they look in the source.
    fn form_findings(&self, domain: &Domain, conversion: &Conversion) -> Vec<Finding> {
        let instant = |domain: &Domain| matches!(domain, Domain::Temporal(time) if time.kind == TemporalKind::Instant);
        let passage = self.passage();
        let meant = passage.meant();
        let source = meant.as_ref().unwrap_or(&self.source.ty.domain);
        let (code, fidelity, reason) = match (source, domain) {
            _ if passage.is_unix_time(domain) => {
                ("unix-time", Fidelity::Exact, "the number counts from 1970, in seconds unless its format names a unit")
            }
            (Domain::Text(_), Domain::Temporal(_)) if instant(domain) => {
                ("in-utc", Fidelity::Exact, "a time without an offset is taken to be in UTC")
            }
            (Domain::Dynamic(None), _) if conversion.is_textual() && self.own.cast.is_none() => (
                "as-literal",
                Fidelity::Text,
                "the column mixes types, so each value is kept as an SQL literal: 1, 1.0, '1', x'31'",
            ),
            (Domain::Json(JsonForm::Verbatim), Domain::Json(_))
                if self.dialect.engine().is_text_file() && meant.is_none() =>
            {
                (
                    "as-json",
                    Fidelity::Text,
                    "values are kept as JSON, without the blanks around one or its layout over several lines",
                )
            }
            (Domain::Variant, _) if conversion.is_textual() => {
                ("variant-as-text", Fidelity::Text, "values are kept as text, without their base types")
            }
            (Domain::Json(_), Domain::Json(_))
            | (Domain::List(_) | Domain::Json(JsonForm::Rendered | JsonForm::Numbers), _)
                if conversion.is_textual() =>
            {
                ("as-json", Fidelity::Text, "values are kept as JSON text")
            }
            _ if conversion.is_textual() => ("as-text", Fidelity::Text, "values are kept as text"),
            (Domain::Spatial(_), Domain::Binary(_)) => {
                ("as-bytes", Fidelity::Exact, "values are kept as bytes: the SRID in four, then WKB")
            }
            (Domain::Hierarchy, Domain::Binary(_)) => {
                ("as-bytes", Fidelity::Exact, "values are kept as SQL Server's bytes")
            }
            (Domain::Binary(_), Domain::Binary(_)) if self.source.ty.name.starts_with("geo") && source != domain => {
                ("as-bytes", Fidelity::Exact, "values are kept as SQL Server's bytes, which start with the SRID")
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
        let limit = match &ty.domain {
            _ if risk != Risk::Length || ty.name.contains('(') => None,
            Domain::Binary(binary) => Some(binary.max_bytes),
            Domain::Text(text) if text.max_chars.or(text.max_utf16).is_none() => Some(text.max_bytes),
            _ => None,
        };
        let cause = risk.reason(&ty.name) + &limit.map(|bytes| format!(" of {bytes} bytes")).unwrap_or_default();
        // A cast does not change a column that exists.
        let mut remedies = Vec::from_iter(exists_nullable.is_none().then(|| self.safer_cast(risk, ty)).flatten());
        let Some(rule) = risk.settled_by(accepted) else {
            let example = match ty.domain.claimed() {
                Domain::Temporal(time) if time.kind != TemporalKind::Time => Some("dd/MM/yyyy"),
                Domain::Int(_) | Domain::Decimal(_) | Domain::Float(_) => Some("#,##0.##"),
                Domain::Binary(_) => Some("base64"),
                other => (*other == Domain::Bool).then_some("Y/N"),
            };
            let is_unsaid = risk == Risk::Syntax
                && self.own.notation.format.is_none()
                && matches!(self.source.ty.domain, Domain::Text(_));
            remedies.extend(example.filter(|_| is_unsaid).map(|example| self.remedies.format(column, example)));
            let usable = |rule: &&Rule| !self.key && (**rule != Rule::Null || exists_nullable != Some(false));
            remedies.extend(risk.rules().iter().filter(usable).map(|rule| self.remedies.accept(column, *rule)));
            return Finding::new(risk.code(), Fidelity::Checked, cause, remedies);
        };
        let effect = match rule {
            _ if self.choices.strict => "stops the run, which is strict",
            Rule::Round => "is rounded",
            Rule::Utc if risk == Risk::Region => "keeps only its offset",
            Rule::Utc => "is moved to UTC",
            Rule::Truncate => "is cut",
            Rule::Null => "becomes NULL",
            Rule::Replace => "has those characters replaced",
            Rule::Quote => "gets a ' before it",
        };
        let is_translators = !self.own.accepts.contains(&rule) && self.allowed(risk) == Some(rule);
        let effect =
            [effect, if is_translators && !self.choices.strict { ", as allowDataTruncation allows" } else { "" }]
                .concat();
        Finding::new(risk.code(), Fidelity::Lossy, format!("{cause}; such a value {effect}"), remedies)
    }
}
