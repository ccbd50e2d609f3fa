//! Replaying changes: few large steps as statements, and many small ones as a loop on the server.

use std::collections::HashMap;

use intact_core::Result;
use intact_core::dialect::SqlDialect;
use intact_core::dialect::postgres::literal;
use intact_core::plan::{Load, ROW_NUMBER};
use intact_core::schema::TableName;

use super::client::Client;
use super::grants::SUSPEND_FOREIGN_KEYS;
use super::target::PostgresTarget;
use crate::follow::{Act, Step};
use crate::sql::{Connection, Form, Replay, Replays, SqlEngine};

/// A statement costs about as much as this many rows do in a loop.
const ROWS_WORTH_A_STATEMENT: usize = 50;
/// Up to this many steps, a loop is not worth compiling.
const FEW_STEPS: usize = 4;

/// A slot moves on once a commit returns, so that must outlast a crash. A stage has no statistics, and its few rows
/// should always be looked up in the table's index.
const SESSION: &str = "SELECT set_config('synchronous_commit', 'local', false) \
    WHERE current_setting('synchronous_commit') = 'off'; \
    SET enable_hashjoin = off; SET enable_mergejoin = off; SET enable_seqscan = off; SET enable_memoize = off; \
    SET plan_cache_mode = force_generic_plan";

fn insert_sql(target: &PostgresTarget, load: &Load, rows: &str) -> String {
    let (table, columns) =
        (target.dialect().qualified(&load.name), target.dialect().name_list(&mut load.column_names()));
    format!("INSERT INTO {table} ({columns}) OVERRIDING SYSTEM VALUE {rows}")
}

/// The condition that picks one of the rows that are alike.
fn one_row(form: &Form<'_, PostgresTarget>, from: &str, range: &str) -> String {
    let (table, same) = (form.table(), form.matching("u"));
    format!("(t.tableoid, t.ctid) = (SELECT u.tableoid, u.ctid FROM {table} u{from} WHERE {range} AND {same} LIMIT 1)")
}

/// What the loop does for one row of such a step.
fn loop_body(replay: &Replay<'_, PostgresTarget>, step: &Step) -> String {
    let [keys, rows] = [step.keys, step.rows].map(|slice| slice.map(|slice| format!("_intact_row_{}", slice.lot)));
    let form = replay.form(step, keys.as_deref().unwrap_or_default(), rows.as_deref().unwrap_or_default());
    let fetches = [step.keys, step.rows].into_iter().flatten();
    let fetches: String =
        fetches.map(|slice| format!("FETCH _intact_lot_{0} INTO _intact_row_{0}; ", slice.lot)).collect();
    let table = form.table();
    let picked = || if form.load.key.is_empty() { one_row(&form, "", "true") } else { form.matching("t") };
    let insert = || insert_sql(replay.engine, form.load, &format!("VALUES ({})", form.values()));
    let update = || format!("UPDATE {table} t SET {} WHERE {}", form.assignments(""), picked());
    let statement = match step.act {
        Act::Clear => return format!("DELETE FROM {table};"),
        Act::Discard => return format!("{fetches}DELETE FROM {table} t WHERE {};", picked()),
        Act::Delete => format!("DELETE FROM {table} t WHERE {};", picked()),
        Act::Update => format!("{};", update()),
        Act::Insert => format!("{};", insert()),
        Act::Upsert => format!("{}; IF NOT FOUND THEN {}; END IF;", update(), insert()),
    };
    // Smaller scripts follow, and say which row it is.
    format!("{fetches}{statement} IF NOT FOUND THEN RAISE 'a row is missing'; END IF;")
}

impl Replays for PostgresTarget {
    const EMPTY: &str = "TRUNCATE";

    fn prepare_to_replay(&self, client: &mut Client) -> Result<()> {
        client.execute(SESSION).map(drop)
    }

    fn suspend_foreign_keys(&self, client: &mut Client, tables: &[&TableName]) -> Result<()> {
        let tables = tables.iter().map(|table| format!("to_regclass({})", literal(&self.dialect().qualified(table))));
        let tables = Vec::from_iter(tables).join(", ");
        let tied = format!(
            "SELECT FROM pg_constraint WHERE contype = 'f' AND ARRAY[conrelid, confrelid] && ARRAY[{tables}]::oid[]"
        );
        if !client.any(&tied)? {
            return Ok(());
        }
        client.execute(SUSPEND_FOREIGN_KEYS).map(drop).map_err(|error| {
            error
                .context("its tables have foreign keys, which a sync must switch off for its own session")
                .with_more_help(self.grants.to_suspend_foreign_keys())
        })
    }

    fn make_scratch(&self, client: &mut Client, name: TableName, load: &Load) -> Result<TableName> {
        let name = TableName::new(Some("pg_temp"), &name.name);
        client.execute(&self.dialect().create_table(&name, load, false)).map(|_| name)
    }

    fn insert(&self, client: &mut Client, load: &Load, select: &str) -> Result<u64> {
        client.execute(&insert_sql(self, load, select))
    }

    fn update_sql(&self, form: &Form<'_, Self>, from: &str, on: &str) -> String {
        format!("UPDATE {} t SET {} FROM {from} WHERE {on}", form.table(), form.assignments(""))
    }

    fn delete_sql(&self, form: &Form<'_, Self>, from: &str, range: &str) -> String {
        match form.load.key.is_empty() {
            true => format!("DELETE FROM {} t WHERE {}", form.table(), one_row(form, &format!(", {from}"), range)),
            false => format!("DELETE FROM {} t USING {from} WHERE {range} AND {}", form.table(), form.matching("t")),
        }
    }

    fn run_together(&self, client: &mut Client, replay: &Replay<'_, Self>) -> Result<bool> {
        let steps = &replay.script.steps;
        let rows: usize = steps.iter().map(|step| step.count).sum();
        if steps.len() <= FEW_STEPS || rows / steps.len() >= ROWS_WORTH_A_STATEMENT {
            return Ok(false);
        }
        let (mut forms, mut cases, mut order) = (HashMap::new(), String::new(), Vec::with_capacity(2 * rows));
        for step in steps {
            let (count, lots) = (forms.len(), [step.keys, step.rows].map(|slice| slice.map(|slice| slice.lot)));
            let form = forms.entry((step.table, step.act, lots)).or_insert_with(|| {
                cases += &format!("WHEN {count} THEN {}\n", loop_body(replay, step));
                format!("{count},")
            });
            (0..step.count).for_each(|_| order.extend_from_slice(form.as_bytes()));
        }
        order.pop();
        let (mut variables, mut opening, mut closing) = (String::new(), String::new(), String::new());
        for (lot, stage) in replay.stages.iter().enumerate() {
            let (name, first) = (self.dialect().qualified(&stage.name), stage.first);
            let query = format!("SELECT * FROM {name} WHERE {ROW_NUMBER} >= {first} ORDER BY {ROW_NUMBER}");
            variables += &format!("_intact_lot_{lot} NO SCROLL CURSOR FOR {query}; _intact_row_{lot} record;\n");
            opening += &format!("OPEN _intact_lot_{lot}; ");
            closing += &format!("CLOSE _intact_lot_{lot}; ");
        }
        let order = String::from_utf8_lossy(&order);
        let block = format!(
            "DECLARE {variables} _intact_form int; BEGIN {opening} \
             FOREACH _intact_form IN ARRAY '{{{order}}}'::int[] LOOP CASE _intact_form {cases} END CASE; END LOOP; \
             {closing} END"
        );
        client.execute(&format!("DO {}", literal(&block))).map(|_| true)
    }

    fn advance(&self, client: &mut Client, table: &TableName, column: &str, last: i128) -> Result<bool> {
        let (table, name) = (self.dialect().qualified(table), self.dialect().quote(column));
        let (home, column) = (literal(&table), literal(column));
        // A column need not own the sequence that its default draws from.
        let drawn = format!(
            "SELECT refobjid FROM pg_attrdef d JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum) \
             JOIN pg_depend ON classid = 'pg_attrdef'::regclass AND objid = d.oid AND refclassid = 'pg_class'::regclass \
             WHERE adrelid = {home}::regclass AND attname = {column}"
        );
        client.any(&format!(
            "WITH own AS MATERIALIZED (SELECT seqrelid, seqmin FROM pg_sequence \
               WHERE seqrelid IN ({drawn} UNION SELECT pg_get_serial_sequence({home}, {column})::regclass::oid)) \
             SELECT CASE WHEN n >= seqmin THEN setval(seqrelid, n) END FROM own, LATERAL (SELECT \
             greatest(max({name})::bigint, {last}, pg_sequence_last_value(seqrelid)) AS n FROM {table}) highest"
        ))
    }
}
