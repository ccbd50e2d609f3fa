//! The library reads back what is written here, and describes it as it does its own pages.

use std::sync::Arc;

use bytes::Bytes;
use intact_core::batch::Vector;
use intact_core::dialect::{Dialect, parquet::Parquet};
use intact_core::domain::Domain;
use intact_core::value::Cell;
use parquet::basic::Compression;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::file::statistics::Statistics;
use parquet::file::writer::SerializedFileWriter;
use parquet::record::Row;
use parquet::schema::parser::parse_message_type;
use parquet::schema::types::SchemaDescriptor;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::super::write::{ColumnEncoder, append_group};
use super::FlatEncoder;

fn domain(ty: &str) -> Domain {
    Parquet.parse_type(ty).unwrap().domain
}

/// The rows and the statistics of a file with this field. Only the library writes uncompressed pages.
fn read_back(field: &str, domain: &Domain, batches: &[Vector], codec: Compression) -> (Vec<Row>, Option<Statistics>) {
    let schema = Arc::new(parse_message_type(&format!("message m {{ {field}; }}")).unwrap());
    let statistics = if field.contains("binary") { EnabledStatistics::None } else { EnabledStatistics::Chunk };
    let properties = WriterProperties::builder()
        .set_compression(codec)
        .set_statistics_enabled(statistics)
        .set_offset_index_disabled(true)
        .set_dictionary_page_size_limit(3000)
        .set_data_page_size_limit(4000)
        .set_data_page_row_count_limit(1500);
    let (properties, leaves) = (Arc::new(properties.build()), SchemaDescriptor::new(schema.clone()));
    assert_eq!(FlatEncoder::new(leaves.column(0), domain, &properties).is_some(), codec == Compression::SNAPPY);
    let mut encoder = ColumnEncoder::new(&leaves, 0, domain, &properties);
    batches.iter().for_each(|batch| encoder.write(batch).unwrap());
    let mut file = SerializedFileWriter::new(Vec::new(), schema, properties).unwrap();
    append_group::<Bytes>(&mut file, [encoder.close().unwrap()]).unwrap();
    let file = SerializedFileReader::new(Bytes::from(file.into_inner().unwrap())).unwrap();
    let rows = file.get_row_iter(None).unwrap().map(Result::unwrap).collect();
    (rows, file.metadata().row_group(0).column(0).statistics().cloned())
}

/// Each field with its type, and the range of its values as counts of a unit.
const FIELDS: [(&str, &str, i128, i128, i128); 7] = [
    ("optional int32 c", "INT32", i32::MIN as i128, i32::MAX as i128, 1),
    ("optional int32 c (INTEGER(32,false))", "UINT32", 0, u32::MAX as i128, 1),
    ("required int64 c", "INT64", i64::MIN as i128, i64::MAX as i128, 1),
    ("optional int64 c (INTEGER(64,false))", "UINT64", 0, u64::MAX as i128, 1),
    ("optional int32 c (DATE)", "DATE", -700_000, 2_900_000, 86_400_000_000_000),
    ("optional binary c (STRING)", "STRING", 0, 1 << 80, 1),
    ("required binary c (STRING)", "STRING", 0, 1 << 80, 1),
];

proptest! {
    #![proptest_config(ProptestConfig { cases: 150, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    /// Each batch has a length, a number of distinct values, and a share of NULLs in quarters.
    #[test]
    fn pages_hold_what_the_librarys_would(
        (field, ty, least, most, unit) in prop::sample::select(&FIELDS[..]),
        shapes in prop::collection::vec((1..2200usize, prop::sample::select(&[1, 2, 5, 300, 1 << 30][..]), 0..=4u8), 1..4),
        seed: u64,
    ) {
        let (domain, mut random) = (domain(ty), fastrand::Rng::with_seed(seed));
        let mut batches = Vec::new();
        for (rows, distinct, nulls) in shapes {
            let mut batch = Vector::new(domain.layout());
            for _ in 0..rows {
                let value = most - (most - least) * random.i128(0..distinct) / (distinct - 1).max(1);
                match ty {
                    _ if field.starts_with("optional") && random.u8(0..4) < nulls => batch.push_null(),
                    "STRING" => batch.push(Cell::Bytes(value.to_string().trim_matches('0').as_bytes())),
                    _ => batch.push_int(value * unit),
                }
            }
            batches.push(batch);
        }
        let [own, theirs] = [Compression::SNAPPY, Compression::UNCOMPRESSED].map(|codec| read_back(field, &domain, &batches, codec));
        prop_assert_eq!(own, theirs);
    }
}

#[test]
fn a_value_outside_the_column_and_a_null_in_a_required_one_are_turned_down() {
    let schema = parse_message_type("message m { required int32 c; }").unwrap();
    let (leaves, domain) = (SchemaDescriptor::new(Arc::new(schema)), domain("INT32"));
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    for value in [Some(1 << 31), Some(-(1 << 31) - 1), Some(1 << 64), None] {
        let mut batch = Vector::new(domain.layout());
        batch.push_int(0);
        match value {
            Some(value) => batch.push_int(value),
            None => batch.push_null(),
        }
        assert!(FlatEncoder::new(leaves.column(0), &domain, &properties).unwrap().write(&batch).is_err());
    }
}
