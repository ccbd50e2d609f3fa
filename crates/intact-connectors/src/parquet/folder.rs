//! Which files make up which table.

use std::collections::BTreeMap;
use std::io::{ErrorKind, Read};
use std::path::Path;

use intact_core::Result;
use percent_encoding::percent_decode_str;

use crate::files::{Place, add_table, at, file_name};

/// What writers put in a folder's name for NULL.
const NULL_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";
const LOGS: [&str; 3] = ["_delta_log", ".hoodie", "_spark_metadata"];
const ICEBERG_LOG: &str = "metadata";

#[derive(Clone)]
pub(super) struct TableFile {
    pub path: Place,
    /// The columns that its folders' names give, as in `year=2024`.
    pub partition: Vec<(String, Option<String>)>,
}

pub(super) fn is_parquet(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("parquet"))
}

/// Hive, Trino and Impala give their files other endings, or none.
fn is_data(path: &Place) -> bool {
    let mut magic = [0; 4];
    is_parquet(path)
        || match path.open().and_then(|mut file| file.read_exact(&mut magic)) {
            Ok(()) => magic == *b"PAR1",
            // A request that fails must not cost a table its file.
            Err(error) => path.bucket.is_some() && error.kind() != ErrorKind::UnexpectedEof,
        }
}

fn table_name(path: &Place) -> String {
    if is_parquet(path) || path.is_file() { file_name(&path.with_extension("")) } else { file_name(path) }
}

/// A table format's log says which of its files count. The files alone can hold rows that are deleted, or not yet committed.
fn refuse_table_format(folder: &Place) -> Result<()> {
    let is_iceberg = |file: &Place| [".metadata.json", "-m0.avro"].iter().any(|end| file_name(file).ends_with(end));
    if LOGS.iter().any(|log| folder.join(log).exists())
        || folder.join(ICEBERG_LOG).children().is_ok_and(|files| files.iter().any(is_iceberg))
    {
        return Err(at(folder)("it is a Delta, Hudi, Iceberg or streaming table, whose log says which rows count")
            .with_help("export the table as plain Parquet"));
    }
    Ok(())
}

/// In order, and without the markers and temporary files that writers leave.
fn children(folder: &Place) -> Result<Vec<Place>> {
    let mut paths = folder.children()?;
    let shown = |path: &Place, name: String| {
        !name.starts_with('.') && (!name.starts_with('_') || name.contains('=') || is_parquet(path))
    };
    paths.retain(|path| shown(path, file_name(path)));
    paths.sort_by(|a, b| a.file_name().cmp(&b.file_name()));
    Ok(paths)
}

/// Each table's file or folder. With `is_one`, a folder is one table.
pub(super) fn tables(path: &Place, is_one: bool) -> Result<BTreeMap<String, Place>> {
    let whole = || Ok(BTreeMap::from([(table_name(&path.resolved()?), path.clone())]));
    path.check()?;
    if !path.is_dir() {
        return Ok(BTreeMap::from([(table_name(path), path.clone())]));
    }
    refuse_table_format(path)?;
    for folder in std::iter::successors(path.resolved()?.parent(), Place::parent) {
        if let Some(bucket) = &folder.bucket {
            LOGS.iter().chain([&ICEBERG_LOG]).try_for_each(|log| bucket.peek(&folder.join(log)))?;
        }
        refuse_table_format(&folder)?;
    }
    let mut found = children(path)?;
    found.retain(
        |child| if child.is_dir() { files(child).map_or(true, |files| !files.is_empty()) } else { is_data(child) },
    );
    let is_part = |child: &Place| {
        if child.is_dir() { file_name(child).contains('=') } else { file_name(child).starts_with("part-") }
    };
    if is_one || is_parquet(path) || path.join("_SUCCESS").exists() || (!found.is_empty() && found.iter().all(is_part))
    {
        return whole();
    }
    let mut tables = BTreeMap::new();
    found.iter().try_for_each(|child| add_table(&mut tables, table_name(child), child))?;
    Ok(tables)
}

/// The files of the table at `path`.
pub(super) fn files(path: &Place) -> Result<Vec<TableFile>> {
    let mut found = Vec::new();
    collect(TableFile { path: path.clone(), partition: Vec::new() }, &mut found)?;
    Ok(found)
}

fn collect(here: TableFile, found: &mut Vec<TableFile>) -> Result<()> {
    if !here.path.is_dir() {
        found.push(here);
        return Ok(());
    }
    here.path.refuse_loop().and_then(|()| refuse_table_format(&here.path))?;
    for path in children(&here.path)?.into_iter().filter(|path| path.is_dir() || is_data(path)) {
        let mut partition = here.partition.clone();
        if let Some((name, value)) = file_name(&path).split_once('=').filter(|_| path.is_dir()) {
            let decode = |text| percent_decode_str(text).decode_utf8().map(String::from).map_err(at(&path));
            partition.push((decode(name)?, (value != NULL_PARTITION).then(|| decode(value)).transpose()?));
        }
        collect(TableFile { path, partition }, found)?;
    }
    Ok(())
}
