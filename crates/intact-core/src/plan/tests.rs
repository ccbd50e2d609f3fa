use super::*;
use crate::convert::Rule;
use crate::dialect::offline;
use crate::schema::{Column, Entry, EntryKind, Table};
use crate::selector::Selector;

/// Plans a table `t` of the named and typed columns, of which the first `key` are its key.
fn plan(from: &str, to: &str, columns: &[(String, &str)], key: usize, choices: &Choices) -> TablePlan {
    let (source, target) = (offline(from).unwrap().unwrap(), offline(to).unwrap().unwrap());
    let mut table = Table::new(TableName::new(None, "t"));
    let column =
        |(at, (name, ty)): (usize, &(String, &str))| Column::new(name, source.parse_type(ty).unwrap(), at >= key);
    table.columns = columns.iter().enumerate().map(column).collect();
    table.key = columns[..key].iter().map(|(name, _)| name.clone()).collect();
    let entries = vec![Entry { name: table.name.clone(), kind: EntryKind::Table }];
    let tables = SourceTables::new(source.engine(), None, entries, vec![table], &Selection::default()).unwrap();
    let mut planned = Planned::new(tables.report(String::new(), String::new(), &Selection::default()));
    let run = Run { targets: vec![target.engine()], ..Run::default() };
    let planner = TargetPlanner::new(&tables, &*target, None, choices, &run).unwrap();
    planner.finish(String::new(), None, &mut planned).unwrap();
    let table = planned.plan().targets[0].tables[0].clone();
    assert_eq!(planned.approve().is_none(), table.is_refused());
    table
}

fn numbered<'a>(types: &[&'a str]) -> Vec<(String, &'a str)> {
    types.iter().enumerate().map(|(at, ty)| (format!("c{at}"), *ty)).collect()
}

fn types(table: &TablePlan) -> Vec<&str> {
    table.columns.iter().map(|column| column.target_type.as_deref().unwrap_or("refused")).collect()
}

/// Each line is `source | source type | target | target type | fidelity`, with `key` last for a key column.
fn check(mapping: Mapping, cases: &str) {
    for case in cases.lines().filter(|line| !line.trim().is_empty()) {
        let parts: Vec<&str> = case.split('|').map(str::trim).collect();
        let table = plan(
            parts[0],
            parts[2],
            &numbered(&[parts[1]]),
            parts.len() - 5,
            &Choices { mapping, ..Choices::default() },
        );
        let fidelity = format!("{:?}", table.columns[0].fidelity).to_lowercase();
        assert_eq!([types(&table)[0], &fidelity], parts[3..5], "{case}");
    }
}

#[test]
fn exact_takes_the_narrowest_type_that_holds_every_value() {
    check(
        Mapping::Exact,
        "mysql    | varchar(50)      | postgres    | character varying(50)        | checked
         mysql    | decimal(30,12)   | postgres    | numeric(30,12)               | exact
         mysql    | decimal(65,30)   | postgres    | numeric(65,30)               | exact
         mysql    | bigint unsigned  | postgres    | numeric(20,0)                | exact
         mysql    | int unsigned     | postgres    | bigint                       | exact
         mysql    | tinyint(1)       | postgres    | smallint                     | exact
         mysql    | date             | postgres    | date                         | checked
         mysql    | time             | postgres    | interval                     | exact
         mysql    | timestamp(3)     | postgres    | timestamp(3) with time zone  | checked
         mysql    | json             | postgres    | json                         | exact
         mysql    | bit(12)          | postgres    | bit(12)                      | exact
         mysql    | point            | postgres    | bytea                        | exact
         mysql    | enum('a','bcd')  | postgres    | character varying(3)         | exact
         mysql    | mediumint unsigned | mysql     | mediumint unsigned           | exact
         mysql    | decimal(65,0)    | parquet     | DECIMAL(65,0)                | exact
         mysql    | time(3)          | parquet     | STRING                       | text
         mysql    | decimal(12,2)    | sqlite      | TEXT                         | text
         postgres | numeric(12,2)    | mysql       | decimal(12,2)                | checked
         postgres | numeric(70,40)   | mysql       | decimal(60,30)               | checked
         postgres | numeric          | mysql       | decimal(65,30)               | checked
         postgres | uuid             | mysql       | char(36)                     | text
         postgres | timestamptz      | mysql       | datetime(6)                  | checked
         postgres | double precision | mysql       | double                       | checked
         postgres | jsonb            | mysql       | longtext                     | text
         postgres | int[]            | mysql       | longtext                     | text
         postgres | char(300)        | mysql       | varchar(300)                 | exact
         postgres | text             | mysql       | varchar(768)                 | checked | key
         postgres | bytea            | mysql       | varbinary(3072)              | checked | key
         postgres | numeric(5,-2)    | postgres@14 | numeric(7,0)                 | exact
         postgres | tsvector         | postgres    | tsvector                     | exact
         postgres | numeric          | parquet     | STRING                       | text
         postgres | numeric(77,2)    | parquet     | STRING                       | text
         postgres | text[]           | parquet     | LIST<STRING>                 | checked
         postgres | double precision | sqlite      | REAL                         | checked
         sqlite   | NUMERIC(10,2)    | mysql       | decimal(10,2)                | checked
         sqlite   | NVARCHAR(70)     | sqlite      | NVARCHAR(70)                 | exact
         parquet  | TIMESTAMP(NANOS) | postgres    | timestamp(6) without time zone | checked",
    );
}

#[test]
fn general_has_one_type_for_each_kind_and_classic_follows_it_on_these_routes() {
    let cases = "mysql    | tinyint unsigned  | mysql    | tinyint unsigned  | exact
                 mysql    | tinyint           | mysql    | smallint          | exact
                 mysql    | smallint unsigned | postgres | integer           | exact
                 mysql    | bigint unsigned   | postgres | numeric(20)       | exact
                 mysql    | date              | postgres | timestamp         | checked
                 mysql    | varchar(50)       | postgres | text              | checked
                 mysql    | varchar(300)      | mysql    | varchar(255)      | checked | key
                 mysql    | varbinary(50)     | mysql    | varbinary(255)    | exact   | key
                 postgres | numeric(38,0)     | mysql    | decimal(38,10)    | checked
                 postgres | interval          | mysql    | time(6)           | checked
                 postgres | timestamptz       | postgres | timestamptz       | exact
                 postgres | inet              | postgres | text              | text
                 postgres | varchar(50)       | sqlite   | VARCHAR(50)       | exact
                 parquet  | TIMESTAMP(NANOS)  | postgres | timestamp         | lossy
                 parquet  | TIMESTAMP(NANOS)  | postgres | timestamp         | checked | key";
    check(Mapping::General, cases);
    check(Mapping::Classic, cases);
}

#[test]
fn a_tables_types_are_fitted_together() {
    let fitted = |columns: &[&str], key| {
        types(&plan("postgres", "mysql", &numbered(columns), key, &Choices::default())).join(" ")
    };
    assert_eq!(fitted(&["varchar(9000)", "varchar(8000)", "varchar(10)"], 0), "text varchar(8000) varchar(10)");
    assert_eq!(fitted(&["text", "bigint", "varchar(10)", "text"], 4), "varchar(378) bigint varchar(10) varchar(378)");
    assert!(plan("postgres", "mysql", &numbered(&["int"; 1018]), 0, &Choices::default()).is_refused());
}

#[test]
fn a_loss_or_an_unordered_type_in_a_key_is_refused_with_ways_on() {
    let column = || Selector::column("t.c0").unwrap();
    let rounded =
        Choices { casts: vec![(column(), "int".into())], accepts: vec![(column(), Rule::Round)], ..Choices::default() };
    let unordered = Choices { casts: vec![(column(), "json".into())], ..Choices::default() };
    for (choices, code) in [(rounded, "lossy-key"), (unordered, "key-not-indexable")] {
        let table = plan("postgres", "postgres", &numbered(&["numeric"]), 1, &choices);
        let finding = &table.columns[0].findings[0];
        let flags: Vec<&str> = finding.remedies.iter().filter_map(|remedy| remedy.flag.as_deref()).collect();
        assert_eq!((types(&table)[0], finding.code), ("refused", code));
        assert_eq!(flags, ["--cast t.c0=numeric", "--cast 't.c0=character varying(147457)'", "--skip-table t"]);
    }
}

#[test]
fn names_stay_distinct_and_stable() {
    let named = |to, names, sources: &[String]| {
        let columns: Vec<_> = sources.iter().map(|name| (name.clone(), "int")).collect();
        let table = plan("mysql", to, &columns, 0, &Choices { names, ..Choices::default() });
        table.columns.into_iter().map(|column| column.target).collect::<Vec<_>>()
    };
    let long =
        named("postgres", Names::Keep, &["a".repeat(63) + "1", "a".repeat(63) + "2", "é".repeat(32), "xmin".into()]);
    assert!(long.iter().all(|name| name.len() <= 63) && long[0] != long[1] && long[2].starts_with(&"é".repeat(27)));
    assert_eq!(long[3], "xmin_b90b4d21");
    let snake = named("mysql", Names::Snake, &["userId", "user_id", "HTTPStatus 2", "Größe"].map(String::from));
    assert_eq!(snake, ["user_id_11f967df", "user_id", "http_status_2", "größe"]);
}

#[test]
fn a_bare_type_name_picks_that_type_or_else_every_size_of_it() {
    let cast = |from: &str, columns: &[&str]| {
        let choices = Choices { cast_types: vec![(from.into(), "text".into())], ..Choices::default() };
        types(&plan("postgres", "postgres", &numbered(columns), 0, &choices)).join(" ")
    };
    assert_eq!(cast("numeric", &["numeric", "numeric(5,2)"]), "text numeric(5,2)");
    assert_eq!(cast("NUMERIC(*, 2)", &["numeric", "numeric(5,2)"]), "numeric text");
    assert_eq!(cast("char", &["char(10)", "int"]), "text integer");
    assert_eq!(cast("char(3)", &["char(10)"]), "character(10)");
}
