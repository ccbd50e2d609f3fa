//! What a column's type in the target means for its values: its findings, and what a load writes to it.

use super::column::ColumnPlanner;
use super::generator::Surroundings;
use super::refusal::{Refusal, WayOn};
use super::{Clause, ColumnPlan, Fidelity, Finding, LoadColumn};
use crate::convert::{Conversion, Risk, Rule, ServerRisk};
use crate::dialect;
use crate::domain::{Domain, JsonForm, TemporalKind};
use crate::notation::Notation;
use crate::schema::ColumnType;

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
