//! Byte vectors from [MS-TDS] and [MS-SSCLRT] for what no server at hand has, and sign-ins against Microsoft's mock.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

use intact_core::batch::Batch;
use intact_core::convert::{Conversion, Converter, Risk};
use intact_core::dialect::{Dialect, newest, tsql::TSql};
use intact_core::domain::Domain;
use intact_core::value::{self, Cell};
use intact_core::{Error, dialect::Engine};
use mssql_mock_tds::{MockTdsServer, create_test_identity};
use mssql_tds::datatypes::column_values::{SqlDateTime2, SqlDateTimeOffset, SqlTime};
use mssql_tds::datatypes::row_writer::RowWriter;
use mssql_tds::datatypes::sql_string::EncodingType;
use mssql_tds::datatypes::sql_vector::SqlVector;
use mssql_tds::datatypes::sqldatatypes::TdsDataType;
use mssql_tds::token::tokens::SqlCollation;

use super::Settings;
use super::catalog::{Kind, kind_of};
use super::client::{Client, Record};
use super::column::{self, Surroundings};
use super::decode::Decoder;
use super::encode::{Field, Framing};
use crate::Cancel;

fn domain(ty: &str) -> Domain {
    TSql::widest().parse_type(ty).unwrap().domain
}

fn collation(info: u32, sort_id: u8) -> SqlCollation {
    SqlCollation {
        info,
        lcid_language_id: (info & 0xf_ffff).cast_signed(),
        col_flags: (info >> 20).to_le_bytes()[0],
        sort_id,
    }
}

fn decoded(domain: &Domain, write: impl FnOnce(&mut Decoder<'_>)) -> Batch {
    let mut decoder = Decoder::new(Batch::new([domain]), vec![Some((0, domain))], collation(0x00d0_0409, 52));
    write(&mut decoder);
    assert_eq!(decoder.wrong, None);
    decoder.batch
}

/// What the driver hands over shows as `text`, and is sent on as `bytes`.
fn check(ty: &str, write: impl FnOnce(&mut Decoder<'_>), text: &str, (field, framing): (Field, Framing), bytes: &str) {
    let (domain, mut sent) = (domain(ty), Vec::new());
    let batch = decoded(&domain, write);
    assert_eq!(value::show(&domain, batch.columns[0].get(0)), text);
    let same = Conversion::between(&domain, &domain).unwrap();
    field.write(framing, Converter::new(&same).convert(&batch.columns[0]).unwrap().get(0), &mut sent).unwrap();
    assert_eq!(hex::encode(sent), bytes.replace(' ', ""), "{ty}");
}

fn last_moment() -> SqlDateTime2 {
    SqlDateTime2 { days: 3_652_058, time: SqlTime { time_nanoseconds: 863_999_999_999, scale: 7 } }
}

#[test]
fn all_seven_fractional_digits_are_kept() {
    let wire = |field| (field, Framing::Counted(1));
    let (time, moment) = (Field::Time { scale: 7 }, Field::DateTime2 { scale: 7 });
    check("time", |to| to.write_time(0, last_moment().time), "23:59:59.9999999", wire(time), "05 ffbf692ac9");
    check(
        "datetime2",
        |to| to.write_datetime2(0, last_moment()),
        "9999-12-31 23:59:59.9999999",
        wire(moment),
        "08 ffbf692ac9 dab937",
    );
    let zoned = SqlDateTimeOffset { datetime2: last_moment(), offset: -210 };
    let shown = "9999-12-31 20:29:59.9999999-03:30";
    check(
        "datetimeoffset",
        |to| to.write_datetimeoffset(0, zoned),
        shown,
        wire(Field::Offset { scale: 7 }),
        "0a ffbf692ac9 dab937 2eff",
    );
}

#[test]
fn clr_values_vectors_and_variants_keep_their_bytes() {
    let chunked = "feffffffffffffff 02000000 6c60 00000000";
    check(
        "hierarchyid",
        |to| to.write_bytes(0, [0x6c, 0x60][..].into()),
        "/2/5/",
        (Field::Hierarchy, Framing::Chunked),
        chunked,
    );
    check(
        "hierarchyid",
        |to| to.write_bytes(0, [][..].into()),
        "/",
        (Field::Hierarchy, Framing::Chunked),
        "feffffffffffffff 00000000",
    );
    let vector = |to: &mut Decoder<'_>| to.write_vector(0, SqlVector::try_from_f32(vec![0.1, -2.0]).unwrap());
    check(
        "vector(2)",
        vector,
        "[0.1,-2]",
        (Field::Vector, Framing::Counted(2)),
        "1000 a901 0200 00000000 cdcccc3d 000000c0",
    );
    let variant = (Field::Variant, Framing::Counted(4));
    let time = |to: &mut Decoder<'_>| {
        to.write_variant_base_type(0, TdsDataType::TimeN);
        to.write_time(0, last_moment().time);
    };
    check("sql_variant", time, "23:59:59.9999999", variant, "08000000 29 01 07 ffbf692ac9");
    let greek = |to: &mut Decoder<'_>| {
        to.write_variant_base_type(0, TdsDataType::BigChar);
        to.write_string(0, [0xe1][..].into(), EncodingType::LcidBased(collation(0x00d0_0408, 0)));
    };
    check("sql_variant", greek, "α", variant, "0a000000 af 07 0804d00000 0100 e1");
}

#[test]
fn each_code_page_is_read_and_written_without_a_question_mark() {
    for (collation, bytes, text, outside) in [
        (collation(0x00d0_0411, 0), "955c", "'表'", "¥"),
        (collation(0x00d0_0419, 0), "c6", "'Ж'", "é"),
        (collation(0x00d0_081a, 0), "e8", "'č'", "è"),
        (collation(0x00d2_0804, 0), "b1ed", "'表'", "😀"),
        (collation(0x00d0_0409, 42), "8e", "'Ä'", "€"),
    ] {
        let encoding = EncodingType::LcidBased(collation);
        let field = Field::Narrow(super::code_page::of(collation).unwrap());
        let read = |to: &mut Decoder<'_>| to.write_string(0, hex::decode(bytes).unwrap().into(), encoding);
        check("varchar(2)", read, text, (field, Framing::Counted(2)), &format!("{:02x}00{bytes}", bytes.len() / 2));
        assert!(field.write_body(Cell::Bytes(outside.as_bytes()), &mut Vec::new()).is_err(), "{outside}");
    }
}

#[test]
fn nul_and_half_a_surrogate_pair_reach_sql_server_and_stop_on_the_way_to_postgres() {
    for (units, text, risk) in
        [("7800 0000 7900", "'x\\0y'", Risk::Nul), ("00d8 7800 3dd8", "'\u{fffd}x\u{fffd}'", Risk::IllFormed)]
    {
        let read = |to: &mut Decoder<'_>| {
            to.write_string(0, hex::decode(units.replace(' ', "")).unwrap().into(), EncodingType::Utf16)
        };
        check("nvarchar(3)", read, text, (Field::Utf16, Framing::Counted(2)), &format!("0600{units}"));
        let source = domain("nvarchar(3)");
        let conversion = Conversion::between(&source, &newest(Engine::Postgres).exact(&source, false).domain).unwrap();
        assert_eq!(Converter::new(&conversion).convert(&decoded(&source, read).columns[0]).unwrap_err().risk, risk);
    }
}

/// A catalog's row, from `name=value` words. A word without a value is a flag that is set.
fn record(words: &str) -> Record {
    let pairs = words.split(' ').map(|word| word.split_once('=').unwrap_or((word, "1")));
    let (names, values): (Vec<_>, _) = pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).unzip();
    Record { names: names.into(), values }
}

#[test]
fn a_vector_takes_only_numbers_that_its_floats_hold() {
    let takes = |json: &str| Field::Vector.write_body(Cell::Bytes(json.as_bytes()), &mut Vec::new()).is_ok();
    assert!(takes("[0.1, -2.0e0, 3.4e38]"));
    assert!(!takes("[0.123456789012]") && !takes("[1e39]") && !takes("[NaN]"));
}

#[test]
fn the_catalog_is_read_for_what_babelfish_lacks() {
    assert_eq!(
        ["type=U is_edge", "type=U is_memory_optimized"].map(|row| kind_of(&record(row))),
        [Kind::Graph, Kind::MemoryOptimized]
    );
    assert!(column::trims(&record("system_type_id=167 max_length=5 is_ansi_padded=0")));
    let types = [
        ("231", "name=nvarchar"),
        ("257", "name=Name home=dbo is_user_defined"),
        ("128", "name=hierarchyid is_assembly_type"),
        ("258", "name=Point home=geo is_user_defined is_assembly_type"),
        ("165", "name=varbinary"),
        ("241", "name=xml"),
        ("42", "name=datetime2"),
        ("56", "name=int"),
    ];
    let types = &types.map(|(id, row)| (id.to_owned(), record(row))).into();
    let xml_schemas = &[("7".to_owned(), record("home=dbo name=Forms"))].into();
    for (row, expected) in [
        ("user_type_id=257 system_type_id=231 max_length=100 collation_name=Greek_CI_AS", "nvarchar(50) alias"),
        ("user_type_id=999 system_type_id=56", "int alias"),
        ("user_type_id=128 system_type_id=240", "hierarchyid"),
        ("user_type_id=258 system_type_id=240", "[geo].[Point]"),
        ("user_type_id=165 vector_dimensions=3 vector_base_type_desc=float16", "vector(3,float16)"),
        ("user_type_id=241 xml_collection_id=7 is_xml_document", "xml(DOCUMENT [dbo].[Forms])"),
        ("user_type_id=241 is_column_set", "xml ColumnSet filled"),
        ("user_type_id=42 scale=7 generated_always_type", "datetime2(7) filled"),
        ("user_type_id=56 encryption_type", "varbinary(max) Encrypted"),
        ("user_type_id=56 is_sparse is_masked", "int sparse Masked"),
    ] {
        let row = record(row);
        let column = column::described(&row, &Surroundings { types, xml_schemas, is_masked: row.is("is_masked") });
        let traits = format!("{:?} {:?}", column.traits.role, column.traits.withheld);
        let words = [
            (column.traits.alias_typed, "alias"),
            (column.traits.sparse, "sparse"),
            (traits.contains("ColumnSet"), "ColumnSet"),
            (column.filled == intact_core::schema::Filled::Always, "filled"),
            (traits.contains("Encrypted"), "Encrypted"),
            (traits.contains("Masked"), "Masked"),
        ];
        assert_eq!(
            words.iter().filter(|(is, _)| *is).fold(column.ty.name, |all, (_, word)| format!("{all} {word}")),
            expected
        );
    }
}

#[test]
fn urls_and_connection_strings_name_the_same_server_and_show_no_secret() {
    let read = |text: &str| Settings::read(text.trim_start_matches("url "), text.starts_with("url "), &|_| None);
    for (text, label) in [
        ("url app:s3cret@db:1500/shop?encrypt=strict", "sqlserver://app@db:1500/shop"),
        ("url app:s3cret@db/shop?instance=EXPRESS", "sqlserver://app@db\\EXPRESS/shop"),
        (
            "Server=tcp:db,1500;Initial Catalog=shop;User ID=app;Password=\"s3;cret\";Pooling=False;",
            "sqlserver://app@db:1500/shop",
        ),
        (
            "Data Source=db\\EXPRESS; Database=shop; Authentication=Active Directory Managed Identity",
            "sqlserver://db\\EXPRESS/shop",
        ),
    ] {
        assert_eq!(read(text).unwrap().label, label);
    }
    for text in [
        "Server=db;UID=app;PWD=a;s3cret=x",
        "url app:s3cret@db?encrypt=s3cret",
        "Server=db;Integrated Security=SSPI;PWD=s3cret",
    ] {
        assert!(!read(text).err().unwrap().to_string().contains("s3"), "{text}");
    }
}

/// Mock servers on loopback, which run as long as this is kept.
struct Mocks {
    runtime: tokio::runtime::Runtime,
    certificate: std::path::PathBuf,
    keys: rcgen::CertifiedKey<rcgen::KeyPair>,
}

impl Mocks {
    fn new(name: &str) -> Self {
        let keys = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let certificate = std::env::temp_dir().join(format!("intact-{name}-{}.pem", std::process::id()));
        std::fs::write(&certificate, keys.cert.pem()).unwrap();
        Self { runtime: tokio::runtime::Runtime::new().unwrap(), certificate, keys }
    }

    fn identity(&self) -> native_tls::Identity {
        create_test_identity(self.keys.cert.pem().as_bytes(), self.keys.signing_key.serialize_pem().as_bytes()).unwrap()
    }

    /// Its port, and a function that gives the tokens of the connections that have ended.
    fn start(&self, server: impl Future<Output = std::io::Result<MockTdsServer>>) -> (u16, impl Fn() -> Vec<String>) {
        let server = self.runtime.block_on(server).unwrap();
        let (port, store) = (server.local_addr().port(), server.connection_store());
        self.runtime.spawn(server.run());
        (port, move || {
            store.blocking_lock().all().values().filter_map(|seen| seen.received_token_as_string()).collect()
        })
    }
}

impl Drop for Mocks {
    fn drop(&mut self) {
        std::fs::remove_file(&self.certificate).unwrap();
    }
}

fn connect(port: u16, options: &str, variables: &[(&str, &str)]) -> Result<(), Error> {
    let variable = |name: &str| variables.iter().find(|(own, _)| *own == name).map(|(_, value)| (*value).to_owned());
    Client::connect(
        &Settings::read(&format!("app:s3cret@127.0.0.1:{port}?{options}"), true, &variable)?,
        &Cancel::default(),
    )
    .map(drop)
}

#[test]
fn a_certificate_is_checked_unless_that_is_turned_off() {
    let mocks = Mocks::new("tls");
    let (port, _) = mocks.start(MockTdsServer::new_with_tls("127.0.0.1:0", Some(mocks.identity())));
    let (strict, _) = mocks.start(MockTdsServer::new_with_strict_tls("127.0.0.1:0", mocks.identity()));
    let pinned = format!("server_certificate={}", mocks.certificate.display());
    for (port, options) in
        [(port, ""), (strict, "encrypt=strict"), (strict, "encrypt=strict&trust_server_certificate=true")]
    {
        assert!(
            connect(port, options, &[]).unwrap_err().help().unwrap().contains("server_certificate=FILE"),
            "{options}"
        );
    }
    connect(port, "trust_server_certificate=true", &[]).unwrap();
    connect(port, &pinned, &[]).unwrap();
    connect(strict, &format!("encrypt=strict&{pinned}"), &[]).unwrap();
    let (plain, _) = mocks.start(MockTdsServer::new("127.0.0.1:0"));
    assert!(connect(plain, "", &[]).unwrap_err().help().unwrap().contains("encrypt=false"));
}

/// Answers one HTTP request with a token, and gives the request.
fn token_service(token: &'static str) -> (String, std::thread::JoinHandle<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let serve = move || {
        let (mut stream, mut request) = (BufReader::new(listener.accept().unwrap().0), String::new());
        while !request.ends_with("\r\n\r\n") {
            stream.read_line(&mut request).unwrap();
        }
        let length = request.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        stream.by_ref().take(length.unwrap_or(0)).read_to_string(&mut request).unwrap();
        write!(stream.get_mut(), "HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n{{\"access_token\": \"{token}\"}}")
            .unwrap();
        request
    };
    (url, std::thread::spawn(serve))
}

#[test]
fn each_kind_of_token_reaches_the_server_that_a_gateway_redirects_to() {
    let mocks = Mocks::new("tokens");
    let (server, tokens) = mocks.start(MockTdsServer::new("127.0.0.1:0"));
    let (port, _) = mocks.start(MockTdsServer::new_with_redirection("127.0.0.1:0", "127.0.0.1", server));
    connect(port, "encrypt=false&access_token=given", &[]).unwrap();

    let (url, asked) = token_service("of-a-principal");
    connect(port, "encrypt=false&authentication=ActiveDirectoryServicePrincipal", &[("AZURE_AUTHORITY_HOST", &url)])
        .unwrap();
    assert!(
        asked
            .join()
            .unwrap()
            .contains("client_id=app&client_secret=s3cret&scope=https%3A%2F%2Fdatabase.windows.net%2F.default")
    );

    let (url, asked) = token_service("of-a-host");
    let variables = [("IDENTITY_ENDPOINT", url.as_str()), ("IDENTITY_HEADER", "proof")];
    connect(port, "encrypt=false&authentication=ActiveDirectoryManagedIdentity", &variables).unwrap();
    assert!(asked.join().unwrap().contains("x-identity-header: proof"));
    assert_eq!(tokens(), ["given", "of-a-principal", "of-a-host"]);
}
