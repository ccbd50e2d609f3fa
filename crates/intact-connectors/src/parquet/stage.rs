//! A file under its temporary name, whose row groups are encoded side by side.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use intact_core::batch::{Layout, Vector};
use intact_core::plan::{Load, LoadColumn};
use intact_core::schema::TableName;
use intact_core::{Error, Result};
use parking_lot::Mutex;
use parquet::basic::Compression;
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::{KeyValue, RowGroupMetaData};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::reader::ChunkReader;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{ColumnPath, SchemaDescriptor, TypePtr};

use super::at;
use super::parts::{self, Written};
use super::write::{ColumnEncoder, PAGE_ROWS, append_group};
use crate::files::{Out, Place, Shelf, Temporary};
use crate::journal::{Done, Tally};
use crate::target::{Inlet, Staged, WriteError, expect_rows};

/// Readers gain little from more, and a group is held in memory until it is whole.
const MAX_GROUP_ROWS: usize = 1 << 18;

/// A run's stages, by table.
#[derive(Default)]
pub(super) struct Stages(Mutex<HashMap<TableName, Arc<Stage>>>);

impl Stages {
    pub fn insert(&self, stage: Stage) {
        self.0.lock().insert(stage.load.name.clone(), Arc::new(stage));
    }

    pub fn get(&self, load: &Load) -> Result<Arc<Stage>> {
        self.0.lock().get(&load.name).cloned().ok_or_else(|| Error::failed("the table is not staged"))
    }

    pub fn remove(&self, load: &Load) {
        self.0.lock().remove(&load.name);
    }

    pub fn clear(&self) {
        self.0.lock().clear();
    }
}

pub(super) struct Stage {
    pub file: Temporary,
    /// With the columns that only the old rows have.
    pub load: Load,
    pub writer: Mutex<SerializedFileWriter<Out>>,
    /// The rows that came over from the file that it replaces.
    pub kept: u64,
}

pub(super) fn properties(load: &Load, pairs: Vec<KeyValue>, memory: usize) -> WriterProperties {
    let per_column = memory / load.columns.len().max(1);
    let mut builder = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true)
        // Dictionaries for hundreds of columns would leave little room for rows.
        .set_dictionary_enabled(per_column >= 256 << 10)
        .set_dictionary_page_size_limit(64 << 10)
        .set_data_page_size_limit((per_column / 8).clamp(1 << 10, 256 << 10))
        .set_data_page_row_count_limit(PAGE_ROWS)
        .set_key_value_metadata(Some(pairs));
    for (index, column) in load.columns.iter().enumerate() {
        let path = || ColumnPath::from(column.name.as_str());
        if load.key == [index] {
            builder = builder.set_column_dictionary_enabled(path(), false);
        }
        // The bounds of unsorted text rule out no row group, and cost two comparisons a value.
        if column.domain.layout() == Layout::Bytes && !load.key.contains(&index) {
            builder = builder.set_column_statistics_enabled(path(), EnabledStatistics::None);
        }
    }
    builder.build()
}

impl Stage {
    /// `path` is where it will be.
    pub fn create(
        shelf: &Shelf,
        load: Load,
        path: Place,
        (schema, pairs): (TypePtr, Vec<KeyValue>),
        memory: usize,
    ) -> Result<Self> {
        let (file, handle) = shelf.create(&load, path, ".parquet")?;
        let writer = SerializedFileWriter::new(handle, schema, Arc::new(properties(&load, pairs, memory)));
        Ok(Self { writer: Mutex::new(writer.map_err(at(&file.path))?), file, load, kept: 0 })
    }

    pub fn write(
        &self,
        shelf: &Shelf,
        load: &Load,
        part: usize,
        inlet: &mut dyn Inlet,
        memory: usize,
    ) -> Result<Tally, WriteError> {
        let (mut groups, mut taken) = (Groups::new(self, shelf, memory)?, 0);
        let places: HashMap<&str, usize> = load.column_names().zip(0..).collect();
        while let Some(rows) = inlet.next()? {
            let nulls = |layout| {
                let mut nulls = Vector::new(layout);
                (0..rows.len).for_each(|_| nulls.push_null());
                Cow::Owned(nulls)
            };
            let given =
                |column: &LoadColumn| places.get(column.name.as_str()).map(|place| Cow::Borrowed(rows.columns[*place]));
            let values: Vec<_> = self
                .load
                .columns
                .iter()
                .map(|column| given(column).unwrap_or_else(|| nulls(column.domain.layout())))
                .collect();
            groups.push(&Vec::from_iter(values.iter().map(|values| &**values)), rows.len)?;
            taken += rows.len as u64;
        }
        let done = Done { tally: inlet.conclude(taken)?, proof: groups.commit()? };
        shelf.commit_part(&self.file, part, &done)?;
        Ok(done.tally)
    }

    /// Adds the parts of earlier runs, and leaves the file whole and synced.
    pub fn finish(&self, shelf: &Shelf, staged: Staged<'_>) -> Result<()> {
        let (mut writer, path) = (self.writer.lock(), &self.file.path);
        parts::earlier(shelf, shelf.record(staged.load)?, |file, groups, _| copy_groups(file, groups, &mut writer))
            .map_err(at(path))?;
        self.close(&mut writer)?;
        expect_rows(staged.rows + self.kept, self.file.rows())
    }

    fn close(&self, writer: &mut SerializedFileWriter<Out>) -> Result<()> {
        let rows = writer.finish().map_err(|error| writer.inner().blame(error))?.file_metadata().num_rows();
        self.file.close(writer.inner_mut(), rows.unsigned_abs())
    }

    /// Starts the next file, if the table is split and this one has no room for so many bytes.
    fn make_room(&self, shelf: &Shelf, writer: &mut SerializedFileWriter<Out>, bytes: usize) -> Result<()> {
        let is_full = shelf.file_size.is_some_and(|size| (writer.bytes_written() + bytes) as u64 > size);
        if is_full && !writer.flushed_row_groups().is_empty() {
            let (schema, properties) = (writer.schema_descr().root_schema_ptr(), writer.properties().clone());
            self.close(writer)?;
            let next = SerializedFileWriter::new(shelf.next_file(&self.file)?, schema, properties);
            *writer = next.map_err(at(&self.file.path))?;
        }
        Ok(())
    }
}

/// Copies row groups of another file as they are.
pub(super) fn copy_groups<R: ChunkReader>(
    file: &R,
    groups: &[RowGroupMetaData],
    writer: &mut SerializedFileWriter<Out>,
) -> parquet::errors::Result<()> {
    for group in groups {
        let rows_written = group.num_rows().try_into()?;
        let columns = group.columns().iter().map(|column| {
            let (bytes_written, metadata) = (column.compressed_size().unsigned_abs(), column.clone());
            (
                file,
                ColumnCloseResult {
                    bytes_written,
                    rows_written,
                    metadata,
                    bloom_filter: None,
                    column_index: None,
                    offset_index: None,
                },
            )
        });
        append_group::<R>(writer, columns)?;
    }
    Ok(())
}

/// Rows on their way into a file's row groups.
pub(super) struct Groups<'a> {
    stage: &'a Stage,
    shelf: &'a Shelf,
    schema: SchemaDescriptor,
    properties: Arc<WriterProperties>,
    /// For each of the file's columns, its index in the stage's load.
    columns: Vec<usize>,
    encoders: Vec<ColumnEncoder>,
    held: usize,
    memory: usize,
    written: Written,
}

impl<'a> Groups<'a> {
    pub fn new(stage: &'a Stage, shelf: &'a Shelf, memory: usize) -> Result<Self> {
        let writer = stage.writer.lock();
        let (schema, properties) = (writer.schema_descr().clone(), writer.properties().clone());
        let column_of =
            |leaf| stage.load.columns.iter().position(|column| column.name == schema.get_column_root(leaf).name());
        let columns = (0..schema.num_columns()).map(column_of).collect::<Option<_>>();
        let columns = columns.ok_or_else(|| at(&stage.file.path)("its columns have changed"))?;
        Ok(Self {
            stage,
            shelf,
            schema,
            properties,
            columns,
            encoders: Vec::new(),
            held: 0,
            // A file ends only between groups.
            memory: shelf.file_size.and_then(|size| usize::try_from(size / 4).ok()).map_or(memory, |it| it.min(memory)),
            written: Written::default(),
        })
    }

    /// `values` has a vector for each column of the stage's load.
    pub fn push(&mut self, values: &[&Vector], rows: usize) -> Result<()> {
        let bytes: usize = values.iter().map(|column| column.all_bytes().len() + rows * size_of::<u64>()).sum();
        // One batch may be more than a small file holds.
        if self.shelf.file_size.is_some() && bytes > self.memory && rows > 1 {
            return [0..rows / 2, rows / 2..rows].into_iter().try_for_each(|half| {
                let picked = Vec::from_iter(values.iter().map(|column| column.pick(half.clone())));
                self.push(&Vec::from_iter(&picked), half.len())
            });
        }
        if self.held == 0 {
            let encoder = |(leaf, index): (usize, &usize)| {
                ColumnEncoder::new(&self.schema, leaf, &self.stage.load.columns[*index].domain, &self.properties)
            };
            self.encoders = self.columns.iter().enumerate().map(encoder).collect();
        }
        for (encoder, &index) in self.encoders.iter_mut().zip(&self.columns) {
            let column = &self.stage.load.columns[index];
            let written = encoder.write(values[index]);
            written.map_err(|error| at(&self.stage.file.path)(error).context(format!("column {}", column.name)))?;
        }
        self.held += rows;
        let is_full =
            self.held >= MAX_GROUP_ROWS || self.encoders.iter().map(ColumnEncoder::size).sum::<usize>() >= self.memory;
        if is_full { self.flush() } else { Ok(()) }
    }

    pub fn flush(&mut self) -> Result<()> {
        if std::mem::take(&mut self.held) == 0 {
            return Ok(());
        }
        let closed = self.encoders.drain(..).map(ColumnEncoder::close).collect::<Result<Vec<_>, _>>();
        let closed = closed.map_err(at(&self.stage.file.path))?;
        closed.iter().for_each(|(pages, _)| self.written.checksum.update(pages));
        let mut writer = self.stage.writer.lock();
        self.stage.make_room(self.shelf, &mut writer, closed.iter().map(|(pages, _)| pages.len()).sum())?;
        append_group::<Bytes>(&mut writer, closed).map_err(|error| writer.inner().blame(error))?;
        self.written.groups.extend(writer.flushed_row_groups().last().cloned());
        Ok(())
    }

    /// Gives the part's proof, once its groups are written.
    fn commit(mut self) -> Result<String> {
        self.flush()?;
        if !self.shelf.keeps_parts() {
            return Ok(parts::UNPROVEN.to_owned());
        }
        let Stage { file, writer, .. } = self.stage;
        // Others go on writing while this waits for the disk.
        let handle = {
            let mut writer = writer.lock();
            writer.flush().and_then(|()| writer.inner().file.try_clone())
        };
        handle.and_then(|handle| if file.has_parts { handle.sync_data() } else { Ok(()) }).map_err(at(&file.path))?;
        self.written.proof(&file.piece).map_err(at(&file.path))
    }
}
