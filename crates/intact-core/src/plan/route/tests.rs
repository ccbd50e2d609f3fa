//! What one column alone cannot show. The manual's mapping tables hold each type on each route.

use crate::dialect::{Engine, offline};
use crate::plan::{Apply, Capture, Choices, Names, Plan, Planned, Run, Selection, SourceTables, TargetPlanner};
use crate::script::tests::read;
use crate::selector::Selector;

fn plan(dialect: &str, text: &str, target: &str, choices: &Choices, run: Run) -> Plan {
    let (script, target) = (read(dialect, text).unwrap(), offline(target).unwrap().unwrap());
    let tables = script.entries.iter().map(|entry| script.table(&entry.name).unwrap()).collect();
    let (schema, selection) = (script.default_schema.clone(), Selection::default());
    let source = SourceTables::new(dialect.parse().unwrap(), schema, script.entries, tables, &selection).unwrap();
    let mut planned = Planned::new(source.report(String::new(), String::new(), &selection));
    let run = Run { targets: [vec![target.engine()], run.targets].concat(), ..run };
    let planner = TargetPlanner::new(&source, &*target, target.schemas().offline(None), choices, &run).unwrap();
    planner.finish(String::new(), None, &mut planned).unwrap();
    planned.plan().clone()
}

/// On one line, without its comments.
fn ddl(dialect: &str, text: &str, target: &str, choices: &Choices) -> String {
    let sql = plan(dialect, text, target, choices, Run::default()).to_sql().unwrap();
    sql.lines().filter(|line| !line.starts_with("--")).flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ")
}

/// Each column's type or `refused`, with its findings' codes.
fn columns(plan: &Plan) -> Vec<String> {
    let columns = plan.tables().flat_map(|table| &table.columns).map(|column| {
        let codes = column.findings.iter().map(|finding| finding.code);
        [column.target_type.as_deref().unwrap_or("refused")].into_iter().chain(codes).collect::<Vec<_>>().join(" ")
    });
    columns.collect()
}

fn planned(dialect: &str, text: &str, target: &str) -> Vec<String> {
    columns(&plan(dialect, text, target, &Choices::default(), Run::default()))
}

const WIDE: &str = "CREATE TABLE t (OrderId int PRIMARY KEY, Note varchar(9) COLLATE Greek_CI_AS SPARSE NULL,
    Twice AS OrderId * 2, Kept AS OrderId + 1 PERSISTED, Rest xml COLUMN_SET FOR ALL_SPARSE_COLUMNS)";

#[test]
fn computed_and_sparse_columns_are_declared_again_only_on_t_sql() {
    assert_eq!(
        ddl("sqlserver", WIDE, "azure-sql", &Choices { names: Names::Snake, ..Choices::default() }),
        "CREATE TABLE [dbo].[t] ( [order_id] int NOT NULL, [note] varchar(9) COLLATE Greek_CI_AS SPARSE NULL, \
         [twice] AS [order_id] * 2, [kept] int NULL, [rest] xml COLUMN_SET FOR ALL_SPARSE_COLUMNS, PRIMARY KEY ([order_id]) );"
    );
    assert_eq!(
        planned("sqlserver", WIDE, "postgres"),
        ["integer", "character varying(9) nul-character", "integer computed", "integer computed"]
    );
}

#[test]
fn a_computed_column_holds_its_values_if_asked_or_if_what_it_reads_is_cast() {
    let column = |name| Selector::column(name).unwrap();
    let cast = Choices { casts: vec![(column("t.OrderId"), "bigint".into())], ..Choices::default() };
    for choices in [cast, Choices { values_only: vec![column("t.Twice")], ..Choices::default() }] {
        assert!(ddl("sqlserver", WIDE, "sqlserver", &choices).contains("[Twice] int NULL"));
    }
}

#[test]
fn a_variant_is_carried_only_where_it_keeps_its_base_type() {
    let carried = |script, capture, apply, other: &[Engine]| {
        let run = Run { purpose: crate::plan::Purpose::Loading, targets: other.to_vec(), capture, apply };
        columns(&plan("sqlserver", script, "sqlserver", &Choices::default(), run))[0] == "sql_variant"
    };
    let (plain, log) = ("CREATE TABLE t (v sql_variant)", Some(Capture::DirectLog));
    assert!(carried(plain, None, Apply::Collapse, &[Engine::Parquet]));
    assert!(carried(plain, log, Apply::Ordered, &[Engine::AzureSql]));
    assert!(!carried(plain, log, Apply::Ordered, &[Engine::Kafka]));
    assert!(!carried(plain, Some(Capture::Reconstruction), Apply::Collapse, &[]));
    assert!(!carried(plain, Some(Capture::Polling), Apply::Ordered, &[]));
    for special in [
        "CREATE TYPE any FROM sql_variant CREATE TABLE t (v any)",
        "CREATE TABLE t (v AS CAST(1 AS sql_variant))",
        "CREATE TABLE t (v sql_variant, s int ENCRYPTED WITH (ENCRYPTION_TYPE = RANDOMIZED))",
    ] {
        assert!(!carried(special, None, Apply::Ordered, &[]), "{special}");
    }
}

#[test]
fn oracle_keeps_an_object_whole_and_every_other_target_flattens_it() {
    let script = "CREATE TYPE ns AS VARRAY(3) OF NUMBER; CREATE TYPE o AS OBJECT (a DATE, b ns);
        CREATE TABLE t (c o, c_a NUMBER(1), g SDO_GEOMETRY)";
    assert_eq!(
        ddl("oracle", script, "oracle", &Choices::default()),
        r#"CREATE TYPE NS AS VARRAY(3) OF NUMBER; / CREATE TYPE O AS OBJECT ("A" DATE, "B" NS); / CREATE TABLE "T" ( "C" O NULL, "C_A" NUMBER(1) NULL, "G" MDSYS.SDO_GEOMETRY NULL );"#
    );
    let flat = ddl("oracle", script, "sqlserver", &Choices::default());
    assert!(flat.contains(
        "( [C.A] datetime2(0) NULL, [C_B] nvarchar(max) NULL, [C_A] decimal(1,0) NULL, [G_SDO_GTYPE] varchar(172)"
    ));
    assert!(flat.contains("[G_SDO_POINT_Z] varchar(172) NULL, [G_SDO_ELEM_INFO] nvarchar(max) NULL"));
}

#[test]
fn every_refusal_of_a_column_is_listed_at_once() {
    let script = "CREATE TYPE n AS TABLE OF DATE; CREATE TABLE t (a INTEGER GENERATED ALWAYS AS IDENTITY, b n, c BFILE,
        d DATE DEFAULT '01-JAN-20', e NUMBER(2) DEFAULT 100)";
    assert_eq!(
        planned("oracle", script, "postgres"),
        [
            "refused type-missing generator",
            "refused type-missing",
            "refused type-missing",
            "refused generator",
            "refused generator"
        ]
    );
}

#[test]
fn a_table_is_fitted_to_each_engines_limits_on_keys_and_rows() {
    let keyed = "CREATE TABLE t (a text, b int, c bytea, PRIMARY KEY (a, b, c))";
    let ddl = |script, target| ddl("postgres", script, target, &Choices::default());
    assert!(
        ddl(keyed, "sqlserver")
            .contains("nvarchar(224) COLLATE Latin1_General_100_BIN2 NOT NULL, [b] int NOT NULL, [c] varbinary(448)")
    );
    assert!(ddl(keyed, "sybase").contains("univarchar(149) NOT NULL, [b] int NOT NULL, [c] varbinary(298)"));
    assert!(ddl(keyed, "oracle").contains(r#""a" VARCHAR2(4000) NOT NULL, "b" NUMBER(10) NOT NULL, "c" RAW(2000)"#));
    assert!(ddl("CREATE TABLE t (a varchar(300) PRIMARY KEY)", "sqlserver").contains("PRIMARY KEY NONCLUSTERED"));
    assert_eq!(
        planned("postgres", "CREATE TABLE t (a varchar(900) PRIMARY KEY)", "sqlserver"),
        ["nvarchar(1800) key-merge key-size"]
    );

    let fixed = "CREATE TABLE t (a NCHAR(2000), b NCHAR(1999), c NCHAR(100))";
    assert_eq!(planned("oracle", fixed, "sqlserver"), ["nvarchar(max)", "nchar(1999)", "nchar(100)"]);
    let wide = "CREATE TABLE t (a varchar(400), b varchar(300))";
    assert!(ddl(wide, "sybase").contains("[a] unitext NULL, [b] univarchar(600)"));
    assert!(ddl(wide, "sybase?page_size=4k").contains("[a] univarchar(800) NULL"));
}
