//! What a column's definition has beside its type: an expression, a default, or sparse storage.

use std::collections::HashMap;

use super::column::ColumnPlanner;
use super::refusal::{Refusal, WayOn};
use super::route::Route;
use super::{Clause, Fidelity, Finding};
use crate::dialect::SqlDialect;
use crate::dialect::postgres::Postgres;
use crate::dialect::tsql::TSql;
use crate::domain::Domain;
use crate::schema::{DefaultValue, Generator, Piece, Role, TableName};

/// The target's names for what a column's definition can refer to.
pub(super) struct Surroundings<'a> {
    /// The table's columns, by their names in the source.
    pub columns: HashMap<&'a str, String>,
    pub sequences: &'a HashMap<TableName, TableName>,
}

fn refuse(reason: impl Into<String>) -> Refusal {
    Refusal { code: "generator", reason: reason.into(), way_on: WayOn::ValuesOnly }
}

impl ColumnPlanner<'_> {
    fn generator(&self, on: Route) -> Option<&Generator> {
        self.source.traits.generator.as_ref().filter(|_| self.route == on && !self.own.values_only)
    }

    /// Whether the target works the column's values out for itself, so that none is written.
    pub fn is_derived(&self) -> bool {
        let computed = matches!(self.generator(Route::SqlServerToTSql), Some(Generator::Computed { .. }));
        self.source.traits.role == Role::ColumnSet
            || (computed && !self.key && self.own.cast.is_none() && !self.reads_changed_column)
    }

    pub fn is_sparse(&self) -> bool {
        let never = ["text", "ntext", "image", "geography", "geometry"];
        let allowed = self.own.cast.as_ref().is_none_or(|cast| !never.contains(&cast.name.as_str()));
        self.source.traits.sparse && self.route == Route::SqlServerToTSql && allowed
    }

    /// What follows the name of a column that [is derived](Self::is_derived).
    pub fn derived_sql(&self, around: &Surroundings<'_>) -> String {
        let Some(Generator::Computed { expression, .. }) = &self.source.traits.generator else {
            return "xml COLUMN_SET FOR ALL_SPARSE_COLUMNS".to_owned();
        };
        let spell = |piece: &Piece| match piece {
            Piece::Sql(sql) => sql.clone(),
            Piece::Column(name) => TSql::widest().quote(around.columns.get(name.as_str()).unwrap_or(name)),
        };
        format!("AS {}", expression.iter().map(spell).collect::<String>())
    }

    /// `domain` is `None` if the column has no type yet.
    pub fn clause(&self, domain: Option<&Domain>, around: &Surroundings<'_>) -> Result<Option<Clause>, Refusal> {
        let mut default = match self.generator(Route::OracleToPostgres) {
            Some(Generator::Identity) => {
                return Err(refuse("it is an identity column, whose generator is not carried"));
            }
            Some(Generator::Virtual) => return Err(refuse("it is a virtual column, whose expression is not carried")),
            Some(Generator::DefaultOnNull) => return Err(refuse("PostgreSQL has no DEFAULT ON NULL")),
            Some(Generator::Default(default)) => default.clone(),
            _ => return Ok(self.is_sparse().then_some(Clause::Sparse)),
        };
        if let DefaultValue::Next(sequence) = &mut default {
            sequence.name = around.sequences.get(&sequence.name).unwrap_or(&sequence.name).clone();
        }
        let natural = self.dialect.exact(&self.source.ty.domain, false).domain;
        let sql = Postgres::default().default_sql(&default, domain.unwrap_or(&natural)).map_err(refuse)?;
        let sequence = if let DefaultValue::Next(sequence) = default { Some(*sequence) } else { None };
        Ok(Some(Clause::Default { sql, sequence }))
    }

    /// What the user should know of how the column gets its values.
    pub fn generator_notes(&self) -> Vec<Finding> {
        let note = |code, reason: &str, remedies| Finding::new(code, Fidelity::Exact, reason, remedies);
        let values_only = || vec![self.remedies.values_only(&self.source.name)];
        let mut notes = Vec::new();
        match (&self.source.traits.generator, self.generator(Route::OracleToPostgres)) {
            (Some(Generator::Computed { functions, .. }), _) if self.is_derived() && !functions.is_empty() => {
                let reason =
                    format!("its expression calls {}, which the target must have first", functions.join(" and "));
                notes.push(note("needs-function", &reason, values_only()));
            }
            (Some(Generator::Computed { .. } | Generator::Persisted | Generator::Virtual), _) if !self.is_derived() => {
                notes.push(note("computed", "the source computes it, and the target gets its values", Vec::new()));
            }
            (_, Some(Generator::Default(DefaultValue::Next(sequence)))) if sequence.next.is_none() => {
                let name = &sequence.name;
                let reason =
                    format!("the sequence {name} is not declared, so it continues past the rows that are copied");
                notes.push(note("sequence-unknown", &reason, values_only()));
            }
            _ => {}
        }
        let ty = self.own.cast.as_ref().unwrap_or(&self.source.ty);
        if self.route == Route::SqlServerToTSql
            && matches!(ty.domain, Domain::Text(_))
            && ty.attributes.collation.is_none()
            && !self.is_derived()
            && self.own.cast.is_none()
        {
            let reason = "the script names no collation for it, so the target database's must be the source database's";
            notes.push(note("collation-unknown", reason, Vec::new()));
        }
        if self.source.traits.encrypted && self.source.traits.withheld.is_none() {
            let reason =
                "it is Always Encrypted in the source, and not in the target; an export of it must be decrypted";
            notes.push(note("encrypted", reason, Vec::new()));
        }
        notes
    }
}
