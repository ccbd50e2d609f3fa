//! One Parquet file that is open for reading.

use std::collections::HashSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use intact_core::Result;
use intact_core::schema::{Column, Table, TableName};
use parquet::file::metadata::{KeyValue, ParquetMetaData};
use parquet::file::reader::{FileReader, SerializedFileReader};

use super::chunks::Chunks;
use super::schema::{self, Field};
use super::{at, metadata};
use crate::files::{Place, Stamp};

/// Runs library code that can panic on a damaged file.
pub(super) fn guarded<T>(path: &Path, read: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(read)).unwrap_or_else(|_| Err(damaged(path, "its contents are not valid")))
}

pub(super) fn damaged(path: &Path, cause: impl std::fmt::Display) -> intact_core::Error {
    at(path)(format!("it is cut off, damaged, or not a Parquet file ({cause})"))
        .with_help("write or fetch the file again")
}

pub(super) struct ParquetFile {
    pub reader: SerializedFileReader<Chunks>,
    pub chunks: Chunks,
    pub fields: Vec<Field>,
    pub stamp: Option<Stamp>,
}

impl ParquetFile {
    pub fn open(path: &Place) -> Result<Self> {
        let (chunks, stamp) = (Chunks::open(path)?, path.stamp());
        guarded(path, || {
            let reader =
                SerializedFileReader::new(chunks.clone()).map_err(|error| chunks.blame(damaged(path, error)))?;
            let fields = schema::read(reader.metadata().file_metadata().schema_descr()).map_err(at(path))?;
            let mut names = HashSet::new();
            if let Some(twice) = fields.iter().find(|field| !names.insert(&field.name)) {
                return Err(at(path)(format!("it has two columns named `{}`", twice.name)));
            }
            Ok(Self { reader, chunks, fields, stamp })
        })
    }

    pub fn metadata(&self) -> &ParquetMetaData {
        self.reader.metadata()
    }

    pub fn key_values(&self) -> &[KeyValue] {
        self.metadata().file_metadata().key_value_metadata().map_or(&[], Vec::as_slice)
    }

    pub fn table(&self, name: &TableName, path: &Path) -> Result<Table> {
        let columns = self.fields.iter().map(|field| Column::new(&field.name, field.ty.clone(), field.nullable));
        let mut table = Table { columns: columns.collect(), ..Table::new(name.clone()) };
        metadata::restore(self.key_values(), &mut table).map_err(|error| error.context(path.display()))?;
        if self.key_values().iter().any(|pair| pair.key == "org.apache.spark.legacyDateTime") {
            table.notes.push(
                "Spark wrote it in its legacy calendar, so dates before 1900 may read differently there".to_owned(),
            );
        }
        Ok(table)
    }
}
