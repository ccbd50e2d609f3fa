//! Reading: the row groups of a table's files, side by side.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use intact_core::batch::Batch;
use intact_core::dialect::{Dialect, Engine, parquet as types};
use intact_core::schema::{Column, Entry, EntryKind, Table, TableName};
use intact_core::{Error, Result};
use parquet::file::reader::FileReader;

use super::at;
use super::file::{ParquetFile, Stamp, damaged, guarded};
use super::folder::{self, TableFile};
use super::nested::FieldReader;
use crate::endpoint::canonical;
use crate::source::{Consistency, Outlet, Part, Reader, Source, Split};

const MAX_ROWS_AT_ONCE: usize = 1024;

pub(super) struct ParquetSource {
    tables: BTreeMap<String, PathBuf>,
    groups: HashMap<TableName, Arc<[RowGroup]>>,
}

struct RowGroup {
    file: Arc<(TableFile, Option<Stamp>)>,
    index: usize,
    rows: u64,
    bytes: u64,
}

impl ParquetSource {
    pub fn open(path: &Path) -> Result<Self> {
        Ok(Self { tables: folder::tables(path)?, groups: HashMap::new() })
    }

    fn describe_one(&mut self, name: &TableName) -> Result<Table> {
        let path = self.tables.get(&name.name).ok_or_else(|| Error::failed(format!("{name} is not in the folder")))?;
        let (mut merged, mut groups) = (None, Vec::new());
        for mut file in folder::files(path)? {
            let opened = ParquetFile::open(&file.path)?;
            // DuckDB has spelled NULL as NULL in a folder's name, where other writers mean that word.
            if opened.metadata().file_metadata().created_by().is_some_and(|writer| writer.starts_with("DuckDB")) {
                file.partition.iter_mut().for_each(|(_, value)| _ = value.take_if(|value| value == "NULL"));
            }
            let mut table = opened.table(name, &file.path)?;
            for (column, _) in &file.partition {
                if !table.columns.iter().any(|own| own.name == *column) {
                    table.columns.push(Column::new(column, types::string(), true));
                }
            }
            match &mut merged {
                None => merged = Some(table),
                Some(merged) => merge(merged, &table)
                    .map_err(|why| at(&file.path)(why).with_help("copy the files one at a time"))?,
            }
            let file = Arc::new((file, opened.stamp));
            for (index, group) in opened.metadata().row_groups().iter().enumerate() {
                let count = |count: i64| u64::try_from(count).map_err(|error| damaged(&file.0.path, error));
                groups.push(RowGroup {
                    file: file.clone(),
                    index,
                    rows: count(group.num_rows())?,
                    bytes: count(group.total_byte_size())?,
                });
            }
        }
        self.groups.insert(name.clone(), groups.into());
        merged.ok_or_else(|| at(path)("it holds no Parquet files"))
    }
}

/// Keeps of `table` what also holds for another of its files.
fn merge(table: &mut Table, other: &Table) -> Result<(), String> {
    if let Some(extra) = other.columns.iter().find(|column| !table.columns.iter().any(|own| own.name == column.name)) {
        return Err(format!("it has the column {}, which the table's first file lacks", extra.name));
    }
    for column in &mut table.columns {
        let Some(twin) = other.columns.iter().find(|twin| twin.name == column.name && twin.ty.name == column.ty.name)
        else {
            return Err(format!("it lacks the column {} {} of the table's first file", column.name, column.ty.name));
        };
        column.nullable |= twin.nullable;
        if column.origin != twin.origin {
            // What an origin added to the domain goes with it.
            column.ty = types::Parquet.parse_type(&column.ty.name).unwrap_or_else(|_| column.ty.clone());
            column.origin = None;
        }
    }
    if table.notes.is_empty() {
        table.notes.clone_from(&other.notes);
    }
    if table.key != other.key {
        table.key.clear();
    }
    Ok(())
}

impl Source for ParquetSource {
    fn engine(&self) -> Engine {
        Engine::Parquet
    }

    fn default_schema(&self) -> Option<String> {
        None
    }

    fn place(&self, table: &TableName) -> String {
        self.tables.get(&table.name).map(|path| canonical(path)).unwrap_or_default()
    }

    fn list(&mut self) -> Result<Vec<Entry>> {
        Ok(self.tables.keys().map(|name| Entry { name: TableName::new(None, name), kind: EntryKind::Table }).collect())
    }

    fn describe(&mut self, names: &[TableName]) -> Result<Vec<Table>> {
        names.iter().map(|name| self.describe_one(name)).collect()
    }

    fn describe_query(&mut self, _query: &str, _name: TableName) -> Result<Table> {
        Err(Error::usage("Parquet files cannot run a query").with_help("choose with --table and --skip-column"))
    }

    fn explain(&self, _consistency: Consistency) -> &'static str {
        "files are read as they are; one that changes during the run stops it"
    }

    fn begin(&mut self, _tables: &[Table], _consistency: Consistency, most: usize) -> Result<Vec<Box<dyn Reader>>> {
        Ok((0..most).map(|_| Box::new(ParquetReader { groups: self.groups.clone() }) as Box<dyn Reader>).collect())
    }

    fn split(&mut self, table: &Table, most: usize) -> Result<Split> {
        let groups = self.groups.get(&table.name).map_or(&[][..], |groups| groups);
        let total = |part: fn(&RowGroup) -> u64| groups.iter().map(part).fold(0, u64::saturating_add);
        Ok(Split::evenly(
            0,
            groups.len() as i128,
            Split::worth(total(|group| group.bytes), most),
            Some(total(|group| group.rows)),
        ))
    }
}

struct ParquetReader {
    groups: HashMap<TableName, Arc<[RowGroup]>>,
}

impl Reader for ParquetReader {
    fn read(&mut self, table: &Table, part: Part, out: &mut Outlet<'_>) -> Result<()> {
        let all = self.groups.get(&table.name).ok_or_else(|| Error::failed("the table is not in this run"))?;
        let bound = |bound: Option<i128>, open| bound.and_then(|bound| usize::try_from(bound).ok()).unwrap_or(open);
        let groups = all
            .get(bound(part.from, 0)..bound(part.to, all.len()))
            .ok_or_else(|| Error::failed("the table's files have changed"))?;
        for groups in groups.chunk_by(|a, b| Arc::ptr_eq(&a.file, &b.file)) {
            let (file, stamp) = &*groups[0].file;
            let opened = ParquetFile::open(&file.path)?;
            if opened.stamp != *stamp {
                return Err(at(&file.path)("it changed during the run").with_help("run the command again"));
            }
            groups.iter().try_for_each(|group| guarded(&file.path, || read_group(&opened, file, group, table, out)))?;
        }
        Ok(())
    }
}

fn read_group(
    opened: &ParquetFile,
    file: &TableFile,
    group: &RowGroup,
    table: &Table,
    out: &mut Outlet<'_>,
) -> Result<()> {
    let broken = |error| damaged(&file.path, error);
    let reader = opened.reader.get_row_group(group.index).map_err(broken)?;
    let field = |column: &Column| {
        opened.fields.iter().find(|field| field.name == column.name).map(|field| FieldReader::new(field, &*reader))
    };
    let mut fields: Vec<Option<FieldReader<'_>>> =
        table.columns.iter().map(|column| field(column).transpose()).collect::<Result<_, _>>().map_err(broken)?;
    let held = |batch: &Batch| batch.columns.iter().map(|column| column.all_bytes().len()).sum::<usize>();
    // A dictionary hides how wide the rows are, so the step starts small and follows what it finds.
    let (mut left, mut step) = (usize::try_from(group.rows).map_err(Error::failed)?, 1);
    let average = usize::try_from(group.bytes / group.rows.max(1)).map_err(Error::failed)?;
    while left > 0 {
        let (rows, before) = (step.min(left), held(&out.batch));
        for ((field, column), values) in fields.iter_mut().zip(&table.columns).zip(&mut out.batch.columns) {
            match (field, file.partition.iter().find(|(name, _)| *name == column.name)) {
                (Some(field), _) => field.read(rows, values).map_err(broken)?,
                (None, Some((_, Some(value)))) => (0..rows).for_each(|_| values.push_bytes(value.as_bytes())),
                (None, _) => (0..rows).for_each(|_| values.push_null()),
            }
        }
        let bytes = held(&out.batch) - before;
        let row_size = (bytes / rows).max(average) + size_of::<i128>() * table.columns.len().max(1);
        step = (out.limit / 4 / row_size).clamp(1, (2 * step).min(MAX_ROWS_AT_ONCE));
        left -= rows;
        out.added(rows, bytes)?;
    }
    Ok(())
}
