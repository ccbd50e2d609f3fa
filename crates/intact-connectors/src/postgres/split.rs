//! Where a table is cut. Ranges of pages are the quickest to read, but only ranges of a key outlast a write.

use intact_core::Result;
use intact_core::dialect::SqlDialect;
use intact_core::dialect::postgres::{Postgres, literal};
use intact_core::domain::Domain;
use intact_core::schema::{Column, Table};

use super::catalog::Facts;
use super::client::Client;
use crate::source::{Bound, Cuts, Grain, Lasting, Part, Split};
use crate::sql::{self, Connection};

const PAGE_BYTES: u64 = 8192;
/// Below this, reading by the key would fetch pages over and over.
const LEAST_CORRELATION: f64 = 0.9;
const SAMPLED_PAGES_PER_PART: u64 = 12;
/// Few parts must be the more even, since a worker that ends early finds no other.
const LEAST_SAMPLED_PAGES: u64 = 192;

/// The start of the primary key, if its text names each value.
fn range_column(table: &Table) -> Option<&Column> {
    let column = table.columns.iter().find(|column| Some(&column.name) == table.key.first())?;
    let is_plain = matches!(
        column.ty.domain,
        Domain::Int(_) | Domain::Decimal(_) | Domain::Text(_) | Domain::Uuid | Domain::Temporal(_)
    );
    (is_plain && column.ty.needs.is_empty() && column.ty.name != "money").then_some(column)
}

fn key_basis(column: &Column) -> String {
    format!("key {}", serde_json::json!([column.name, column.ty.name, column.ty.attributes.collation]))
}

/// Cuts a table whose own rows are `from`, under the snapshot whose oldest running transaction is `horizon`.
pub(super) fn split(
    client: &mut Client,
    table: &Table,
    facts: &Facts,
    from: &str,
    horizon: &str,
    grain: Grain,
) -> Result<Split> {
    let pages = || facts.leaves.iter().map(|(_, pages, _)| *pages);
    let (total, longest, rows) = (pages().sum::<u64>(), pages().max().unwrap_or(0), facts.rows());
    let parts = grain.parts(total * PAGE_BYTES + facts.toast_bytes);
    if let Some(column) = range_column(table).filter(|_| parts > 1 && grain.lasting != Lasting::No) {
        let key = Postgres::default().quote(&column.name);
        let sampled = (parts * SAMPLED_PAGES_PER_PART).max(LEAST_SAMPLED_PAGES).min(total);
        // Pages at even steps, in every partition. As many at random would leave parts a quarter apart in size.
        let steps = (sampled * longest).div_ceil(total.max(1));
        let start = |after: u8| format!("pg_catalog.format('(%s,0)', step.page + {after})::tid");
        let on_page = format!("own.ctid >= {} AND own.ctid < {}", start(0), start(1));
        let least = if grain.lasting == Lasting::Yes { 0.0 } else { LEAST_CORRELATION };
        let bounds = client.rows(&format!(
            "WITH sample AS (SELECT key, row_number() OVER (ORDER BY leaf, spot) AS place \
               FROM (SELECT (2 * n - 1) * {longest} / (2 * {steps}) AS page FROM generate_series(1::int8, {steps}) n) step, \
               LATERAL (SELECT {key}, tableoid, ctid FROM {from} own WHERE {on_page} OFFSET 0) found(key, leaf, spot)), \
             ranked AS (SELECT key, place, row_number() OVER (ORDER BY key) AS rank, \
               ntile({parts}) OVER (ORDER BY key) AS part FROM sample), \
             starts AS (SELECT DISTINCT ON (part) part, key FROM ranked WHERE part > 1 ORDER BY part, rank) \
             SELECT pg_catalog.format('%s', key) FROM starts \
             WHERE (SELECT abs(corr(place, rank)) FROM ranked) >= {least} ORDER BY part"
        ))?;
        let mut bounds: Vec<Bound> = bounds.into_iter().map(|[key]| Bound::Key(key)).collect();
        bounds.dedup();
        // A key whose start has few values would leave most of the table to one reader.
        if !bounds.is_empty() && (grain.lasting == Lasting::Yes || bounds.len() as u64 + 1 == parts) {
            return Ok(Split { cuts: Cuts { bounds, basis: key_basis(column) }, rows });
        }
    }
    let basis = format!("pages {} {horizon}", facts.files);
    Ok(Split::evenly(0, longest.into(), parts, rows).resting_on(basis))
}

pub(super) fn still_holds(
    client: &mut Client,
    table: &Table,
    facts: &Facts,
    from: &str,
    earlier: &Cuts,
) -> Result<bool> {
    let Some(horizon) = earlier.basis.strip_prefix(&format!("pages {} ", facts.files)) else {
        return Ok(range_column(table).is_some_and(|column| key_basis(column) == earlier.basis));
    };
    Ok(!written_since(client, from, &format!("<= age({}::xid8::xid)", literal(horizon)))?)
}

/// Whether the age of any row passes a test. A transaction that is younger has a lower one.
pub(super) fn written_since(client: &mut Client, from: &str, test: &str) -> Result<bool> {
    client.any(&format!("SELECT FROM {from} WHERE age(xmin) {test}"))
}

pub(super) fn filter(table: &Table, part: Part<'_>) -> Result<String> {
    match (part.from.or(part.to), range_column(table)) {
        (Some(Bound::Key(_)), Some(column)) => {
            sql::part_filter(part, &Postgres::default().quote(&column.name), |bound| {
                if let Bound::Key(key) = bound { Some(literal(key)) } else { None }
            })
        }
        _ => sql::part_filter(part, "ctid", |bound| Some(format!("'({},0)'", sql::integer(bound)?))),
    }
}
