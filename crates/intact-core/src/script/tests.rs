use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::schema::Column;

pub(crate) fn read(dialect: &str, text: &str) -> Result<Script> {
    let mut reader = ScriptReader::new(dialect.parse()?)?;
    reader.read(File { name: "s.sql".to_owned(), text: text.into() }, &mut |_, _| Ok(None))?;
    Ok(reader.finish())
}

/// Each table as `name(column type, ...)`, with `*` on a key column and `?` on one that takes NULL.
fn tables(dialect: &str, text: &str) -> Result<String> {
    let script = read(dialect, text)?;
    let mut shown = Vec::new();
    for entry in script.entries.iter().filter(|entry| entry.kind == EntryKind::Table) {
        let table = script.table(&entry.name)?;
        let column = |column: &Column| {
            let mark = if table.key.contains(&column.name) {
                "*"
            } else if column.nullable {
                "?"
            } else {
                ""
            };
            let collation = column.ty.attributes.collation.iter().map(|name| format!(" {name}")).collect::<String>();
            format!("{}{mark} {}{collation}", column.name, column.ty.name)
        };
        let name =
            if table.name.schema == script.default_schema { table.name.name.clone() } else { table.name.to_string() };
        shown.push(format!("{name}({})", table.columns.iter().map(column).collect::<Vec<_>>().join(", ")));
    }
    Ok(shown.join(" "))
}

/// Each script with its dialect and what it leaves.
const SCRIPTS: &[(&str, &str, &str)] = &[
    (
        "sqlserver",
        r#":setvar Area "Sales"
        USE [Shop]
        GO
        /* CREATE TABLE gone (a int) /* nested */ */
        IF OBJECT_ID(N'dbo.T', N'U') IS NOT NULL DROP TABLE dbo.T
        CREATE TYPE dbo.Code FROM nchar(3) NOT NULL
        IF NOT EXISTS (SELECT * FROM sys.tables WHERE name = 'T')
        BEGIN
        CREATE TABLE [$(Area)].[a]]b] (
            [Id] [int] IDENTITY(1,1) NOT FOR REPLICATION NOT NULL,
            Code dbo.Code, At datetime2 CONSTRAINT d DEFAULT (sysdatetime()), Old int, Version timestamp,
            CONSTRAINT pk PRIMARY KEY CLUSTERED ([id] ASC) WITH (PAD_INDEX = OFF) ON [PRIMARY],
        ) ON [PRIMARY] TEXTIMAGE_ON [PRIMARY]
        END
        go 2
        ALTER TABLE Sales.[A]]B] ADD Name varchar(9) COLLATE Greek_CI_AS NULL, Price money NOT NULL DEFAULT 0
        ALTER TABLE Sales.[a]]b] DROP CONSTRAINT d, COLUMN Old
        ALTER TABLE Sales.[a]]b] ALTER COLUMN At date NOT NULL
        EXEC sp_rename 'Sales.[a]]b].Price', 'Cost', 'COLUMN'
        GRANT CREATE TABLE TO someone
        SELECT * INTO #t FROM sys.tables
        EXEC dbo.sp_executesql @statement = N'CREATE TABLE made (a char DEFAULT ''x'')'
        GO
        CREATE PROCEDURE p AS CREATE TABLE #t (a int) DROP TABLE made
        GO"#,
        "Sales.a]b(Id* int, Code nchar(3), At date, Version rowversion, Name? varchar(9) Greek_CI_AS, Cost money) \
         made(a? char(1))",
    ),
    (
        "sqlserver",
        "CREATE FUNCTION dbo.pad(@n int) RETURNS varchar(8) AS BEGIN RETURN '' END
        GO
        CREATE TABLE c (q smallint NOT NULL, p money, n numeric(5,2), h hierarchyid, s nvarchar(10),
          a AS isnull(p * (1.0 - n) * q, 0.0), b AS 'No' + dbo.pad(q), l AS h.GetLevel(), t AS p + q PERSISTED NOT NULL,
          k AS CASE WHEN q > 0 THEN s ELSE N'none at all' END, v AS CONVERT([date], s), u AS mystery(s))",
        "c(q smallint, p? money, n? numeric(5,2), h? hierarchyid, s? nvarchar(10), a? decimal(32,6), b? varchar(10), \
         l? smallint, t money, k? nvarchar(11), v? date, u? nvarchar(max))",
    ),
    (
        "sybase",
        "exec sp_addtype 'Flag', 'tinyint', nonull
        go
        setuser 'ops'
        go
        create table t (id numeric(9,0) identity, f Flag, n unsigned  bigint null, s univarchar(5) default \"x\",
          constraint k primary key clustered (id) on 'default') lock datarows with identity_gap = 1 on 'default'
        go
        alter table t add extra bigtime null
        alter table t modify s univarchar(9) null
        go",
        "ops.t(id* numeric(9,0), f tinyint, n? unsigned bigint, s? univarchar(9), extra? bigtime)",
    ),
    (
        "oracle",
        r#"REM it's a script
        SET ECHO OFF
        DEFINE owner = shop
        BEGIN EXECUTE IMMEDIATE 'DROP TABLE t'; EXCEPTION WHEN OTHERS THEN NULL; END;
        /
        CREATE TYPE point AS OBJECT (x NUMBER(3), y NUMBER(3), MEMBER FUNCTION far(a NUMBER, b NUMBER) RETURN NUMBER);
        /
        CREATE TYPE place OID '82A4' AS OBJECT (name VARCHAR2(9 CHAR), at point);
        /
        CREATE TYPE phones AS VARRAY(5) OF VARCHAR2(25);
        /
        CREATE TABLE &owner..t ("Id" INTEGER NOT NULL ENABLE, home place, calls phones, gone DATE,
          took INTERVAL DAY (3) TO SECOND (2) DEFAULT INTERVAL '1' DAY, twice AS ("Id" * 2),
          note VARCHAR2(20) DEFAULT q'[it's; here]' CONSTRAINT n NOT NULL)
          SEGMENT CREATION IMMEDIATE STORAGE(INITIAL 65536) TABLESPACE "USERS"
        ALTER TABLE t ADD (CONSTRAINT pk PRIMARY KEY ("Id") USING INDEX PCTFREE 10 ENABLE);
        ALTER TABLE shop.t MODIFY (note NULL) ADD (seen TIMESTAMP(3) WITH TIME ZONE);
        ALTER TABLE t SET UNUSED (gone);
        CREATE OR REPLACE PROCEDURE p IS BEGIN EXECUTE IMMEDIATE 'DROP TABLE t'; END;
        /"#,
        "T(Id* INTEGER, HOME? PLACE, HOME_NAME? VARCHAR2(9 CHAR), HOME_AT_X? NUMBER(3), HOME_AT_Y? NUMBER(3), \
         CALLS? PHONES, TOOK? INTERVAL DAY(3) TO SECOND(2), TWICE? NUMBER, NOTE? VARCHAR2(20), \
         SEEN? TIMESTAMP(3) WITH TIME ZONE)",
    ),
    (
        "postgres",
        r#"\restrict abc
        CREATE TYPE public.mood AS ENUM ('ok');
        CREATE FUNCTION f() RETURNS void AS $x$ BEGIN DROP TABLE t; END; $x$ LANGUAGE plpgsql;
        CREATE TABLE t (id bigserial, "Mood" mood[] DEFAULT '{}'::mood[] NOT NULL, s varchar(3) COLLATE pg_catalog."C",
          at timestamp(2) with time zone DEFAULT now() AT TIME ZONE 'utc') PARTITION BY RANGE (id);
        CREATE TABLE t1 PARTITION OF t FOR VALUES FROM (0) TO (9);
        COPY t (s) FROM stdin;
it's; DROP TABLE t;
\.
        ALTER TABLE t ADD CONSTRAINT k PRIMARY KEY (id), ALTER s TYPE text USING s::text, OWNER TO me;
        DO $$ BEGIN IF NOT EXISTS (SELECT 1) THEN CREATE TABLE app.u (a int); END IF; END $$;
        SET search_path = app;
        CREATE TABLE kid (b date) INHERITS (u);
        ALTER TABLE u ADD COLUMN c text DEFAULT E'\'' || '';
        DROP TABLE u CASCADE;
        CREATE TABLE v (LIKE public.t1);
        ALTER TABLE v RENAME s TO z;"#,
        "t(id* bigint, Mood mood[], s? text, at? timestamp(2) with time zone) \
         app.v(id bigint, Mood mood[], z? text, at? timestamp(2) with time zone)",
    ),
    (
        "mysql",
        r"# it's a dump
        /*!40101 SET NAMES utf8 */;
        CREATE DATABASE shop CHARACTER SET latin1;
        USE shop
        CREATE TABLE `t` (id SERIAL, e ENUM('a\'b', 'C ') NOT NULL COMMENT 'x;y', n NVARCHAR(3), b TEXT(300) BINARY,
          at TIMESTAMP NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP, g POINT /*!80003 SRID 4326 */,
          KEY i (n(2)), PRIMARY KEY USING BTREE (id)) ENGINE=InnoDB;
        DELIMITER $$
        CREATE DEFINER=`a`@`b` PROCEDURE p() BEGIN SELECT 1; DROP TABLE t; END$$
        DELIMITER ;
        ALTER TABLE t CHANGE n m CHAR(2) CHARSET utf8mb4 FIRST, DROP KEY i, DROP at;
        RENAME TABLE t TO u;",
        "u(m? char(2) utf8mb4_0900_ai_ci, id* bigint unsigned, e enum('a''b','C') latin1_swedish_ci, b? text latin1_bin, g? point)",
    ),
    (
        "sqlite",
        ".mode list
        CREATE TABLE IF NOT EXISTS 't' (id INTEGER PRIMARY KEY AUTOINCREMENT, [a b] UNSIGNED BIG INT, c, d DECIMAL(9, 2) NOT NULL);
        CREATE TABLE sqlite_sequence(name,seq);
        CREATE TRIGGER x AFTER INSERT ON t BEGIN SELECT 1; END;
        CREATE VIRTUAL TABLE f USING fts5(a);",
        "t(id* INTEGER, a b? UNSIGNED BIG INT, c? , d DECIMAL(9, 2))",
    ),
    (
        "snowflake",
        "create or replace schema SHOP.SALES;
        create or replace TRANSIENT TABLE T cluster by (ID)( // it's clustered
          ID NUMBER(38,0) NOT NULL autoincrement start 1 increment 1 noorder,
          NAME VARCHAR(5) WITH MASKING POLICY P COMMENT 'it\\'s', TAGS ARRAY, AT TIMESTAMP_LTZ(9), primary key (ID));
        create table U clone T;
        alter table U drop column NAME, TAGS;",
        "SALES.T(ID* NUMBER(38,0), NAME? VARCHAR(5), TAGS? ARRAY, AT? TIMESTAMP_LTZ(9)) SALES.U(ID* NUMBER(38,0), AT? TIMESTAMP_LTZ(9))",
    ),
];

#[test]
fn each_dialect_is_followed_to_its_last_statement() {
    for (dialect, script, expected) in SCRIPTS {
        assert_eq!(tables(dialect, script).unwrap(), *expected, "{dialect}");
        assert_eq!(tables(dialect, &script.replace('\n', "\r\n")).unwrap(), tables(dialect, script).unwrap());
    }
}

#[test]
fn no_statement_hides_the_one_after_it() {
    for (dialect, statements, expected) in [
        ("sqlserver", "alter table t nocheck constraint x, y alter table t add c bit", "a? int, b? int, c? bit"),
        (
            "sqlserver",
            "delete from Audit alter table t add c money default $0.50 fetch next from x",
            "a? int, b? int, c? money",
        ),
        ("sqlserver", "exec [sys].[sp_rename] @newname = 'c', @objname = 'db..t.b', @objtype = null", "a? int, c? int"),
        ("sqlserver", "begin try print 1 end try begin catch drop table t end catch", "a? int, b? int"),
        ("sybase", "exec sp_addtype id, varchar(6) alter table t add c id drop b", "a int, c varchar(6)"),
        ("postgres", "create temp table t (x int); alter table t add y int; drop table t;", "a? integer, b? integer"),
        (
            "postgres",
            "alter table t add primary key (a); alter table t add primary key (b), drop constraint t_pkey;",
            "a integer, b* integer",
        ),
        ("postgres", "alter table t drop b;\n-- migrate:down\ndrop table t;", "a? integer"),
        ("mysql", "drop table if exists T; alter table t order by a, b; alter table t drop b;", "a? int"),
        (
            "snowflake",
            "create task k as begin delete from t; drop table t; end; alter table t drop b;",
            "A? NUMBER(38,0)",
        ),
        ("oracle", "alter table t add constraint k primary key (a) add (c date) drop (b);", "A* INT, C? DATE"),
        (
            "oracle",
            "alter table t truncate partition x, y; alter table t add overflow date;",
            "A? INT, B? INT, OVERFLOW? DATE",
        ),
        (
            "oracle",
            "alter session set nls_length_semantics = char; alter table t modify b char(2);",
            "A? INT, B? CHAR(2 CHAR)",
        ),
        ("oracle", "create package p wrapped\n/* '\n/\nalter table t drop column b;", "A? INT"),
    ] {
        let found = tables(dialect, &format!("create table t (a int, b int);\n{statements}")).unwrap();
        assert_eq!(found[2..found.len() - 1], *expected, "{statements}");
    }
}

#[test]
fn what_cannot_be_understood_is_named_with_its_place() {
    for (dialect, script, expected) in [
        ("sqlserver", "CREATE TABLE t (\n  a int\n  b int)", "line 3, column 3: table dbo.t: expected a comma"),
        ("sqlserver", "CREATE TABLE t (a int, PRIMARY KEY (a) b int)", "column 40: table dbo.t: expected a comma"),
        ("sqlserver", "CREATE TABLE t (a dbo.Name)", "column 19: table dbo.t: `dbo.Name` is not a type of sqlserver"),
        ("sqlserver", "CREATE TABLE t (a varchar(8001))", "its size is out of range"),
        ("sqlserver", "SELECT 1 AS a INTO t", "column 20: table dbo.t: a query gives it its columns"),
        ("sqlserver", "CREATE TABLE t (a int, A int)", "column 24: table dbo.t: the column A is declared twice"),
        (
            "postgres",
            "CREATE TABLE t (a int);\nSELECT 'é",
            "line 2, column 8: a string starts here, and is never closed",
        ),
        ("postgres", "CREATE TABLE t (a int); /* x", "column 25: a comment starts here"),
        ("postgres", "CREATE TABLE t (a int", "column 16: table public.t: this bracket is never closed"),
        ("postgres", "CREATE TABLE t (a int, PRIMARY KEY (b))", "its key has b, which is no column"),
        ("postgres", "CREATE TABLE t (a int); CREATE TABLE t (b int)", "is created a second time"),
        ("postgres", "CREATE TABLE t (a int); ALTER TABLE t FROB a", "column 39: table public.t: expected an action"),
        (
            "postgres",
            "CREATE TABLE t (a int); ALTER TABLE u ADD b int",
            "table public.u: it is altered, and the script never",
        ),
        (
            "sqlserver",
            "CREATE TABLE t (a int, UNIQUE (a) ON [PRIMARY] b dbo.Flag)",
            "column 48: table dbo.t: expected a comma",
        ),
        ("sqlserver", "CREATE TABLE t (a int), b int)", "expected no more columns"),
        ("sqlserver", "CREATE TABEL t (a int)", "column 8: expected `TABLE`"),
        ("sqlserver", "USE a CREATE TABLE t (a int) USE b DROP TABLE t CREATE TABLE t (a int)", "two databases"),
        ("mysql", "CREATE TABLE t (a int PRIMARY KEY, b int, PRIMARY KEY (b))", "a second primary key"),
        ("mysql", "CREATE TABLE t (a int) SELECT 1 AS b", "a query gives it more columns"),
        ("oracle", "CREATE TYPE o AS OBJECT (a o);\nCREATE TABLE t (a o)", "holds itself"),
        (
            "oracle",
            &format!("CREATE TABLE t (a NUMBER DEFAULT {})", "(".repeat(2000)),
            "brackets nest more than 1000 deep",
        ),
    ] {
        let message = tables(dialect, script).unwrap_err().to_string();
        assert!(message.starts_with("s.sql, line ") && message.contains(expected), "{script}: {message}");
    }
}

#[test]
fn a_table_that_is_not_followed_is_noted() {
    let script = "CREATE TABLE t (a int)\nSET @s = 'CREATE TABLE ' + @n\nGO\n:r more.sql\nCREATE PROC p AS CREATE TABLE u (a int)";
    let notes = read("sqlserver", script).unwrap().notes;
    let places: Vec<&str> = notes.iter().map(|note| note.split(':').next().unwrap()).collect();
    assert_eq!(places, ["s.sql, line 2, column 10", "s.sql, line 4, column 1", "s.sql, line 5, column 31"]);
}

/// A script with a piece cut out, and with a piece of any script or some marks put in its place.
fn damaged() -> impl Strategy<Value = String> {
    let piece = |script: &str, from: prop::sample::Index, length: usize| {
        let from = script.floor_char_boundary(from.index(script.len()));
        from..script.floor_char_boundary(from + length)
    };
    let script = || prop::sample::select(SCRIPTS).prop_map(|(_, script, _)| script);
    let borrowed = (script(), any::<prop::sample::Index>(), 0..40usize)
        .prop_map(move |(script, from, length)| script[piece(script, from, length)].to_owned());
    let edit =
        (any::<prop::sample::Index>(), 0..12usize, prop_oneof![borrowed, r#"[()'"`\[\]$&@:;,./*\\é \nqeg0-]{0,4}"#]);
    (script(), prop::collection::vec(edit, 1..4)).prop_map(move |(script, edits)| {
        edits.into_iter().fold(script.to_owned(), |mut script, (from, length, with)| {
            script.replace_range(piece(&script, from, length), &with);
            script
        })
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_damaged_script_gives_tables_or_a_place_in_every_dialect(script in damaged()) {
        for dialect in DIALECTS {
            if let Err(error) = tables(dialect.name(), &script) {
                prop_assert!(error.to_string().starts_with("s.sql, line "), "{error}");
            }
        }
    }
}
