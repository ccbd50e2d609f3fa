//! Which files make up which table.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use intact_core::{Error, Result};
use percent_encoding::percent_decode_str;

use crate::files::{add_table, at, file_name};

/// What writers put in a folder's name for NULL.
const NULL_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";

#[derive(Clone, Debug)]
pub(super) struct TableFile {
    pub path: PathBuf,
    /// The columns that its folders' names give, as in `year=2024`.
    pub partition: Vec<(String, Option<String>)>,
}

pub(super) fn is_parquet(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("parquet"))
}

/// Hive, Trino and Impala give their files other endings, or none.
fn is_data(path: &Path) -> bool {
    let mut magic = [0; 4];
    is_parquet(path) || File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok() && magic == *b"PAR1"
}

fn table_name(path: &Path) -> String {
    if is_parquet(path) || path.is_file() { file_name(&path.with_extension("")) } else { file_name(path) }
}

/// A table format's log says which of its files count. The files alone can hold rows that are deleted, or not yet committed.
fn refuse_table_format(folder: &Path) -> Result<()> {
    let iceberg = |entry: std::fs::DirEntry| entry.file_name().to_string_lossy().ends_with(".metadata.json");
    if ["_delta_log", ".hoodie", "_spark_metadata"].iter().any(|log| folder.join(log).exists())
        || folder.join("metadata").read_dir().is_ok_and(|entries| entries.flatten().any(iceberg))
    {
        return Err(at(folder)("it is a Delta, Hudi, Iceberg or streaming table, whose log says which rows count")
            .with_help("export the table as plain Parquet"));
    }
    Ok(())
}

/// In order, and without the markers and temporary files that writers leave.
fn children(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = folder
        .read_dir()
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>, _>>())
        .map_err(at(folder))?;
    let shown = |path: &PathBuf, name: String| {
        !name.starts_with('.') && (!name.starts_with('_') || name.contains('=') || is_parquet(path))
    };
    paths.retain(|path| shown(path, file_name(path)));
    paths.sort();
    Ok(paths)
}

/// Each table's file or folder. With `is_one`, a folder is one table.
pub(super) fn tables(path: &Path, is_one: bool) -> Result<BTreeMap<String, PathBuf>> {
    let whole = || Ok(BTreeMap::from([(table_name(&path.canonicalize().map_err(at(path))?), path.to_owned())]));
    if !path.metadata().map_err(|error| Error::failed(error).with_help("check the path"))?.is_dir() {
        return Ok(BTreeMap::from([(table_name(path), path.to_owned())]));
    }
    path.canonicalize().map_err(at(path))?.ancestors().try_for_each(refuse_table_format)?;
    let mut found = children(path)?;
    found.retain(
        |child| if child.is_dir() { files(child).map_or(true, |files| !files.is_empty()) } else { is_data(child) },
    );
    let is_part = |child: &PathBuf| {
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
pub(super) fn files(path: &Path) -> Result<Vec<TableFile>> {
    let mut found = Vec::new();
    collect(TableFile { path: path.to_owned(), partition: Vec::new() }, &mut found)?;
    Ok(found)
}

fn collect(here: TableFile, found: &mut Vec<TableFile>) -> Result<()> {
    if !here.path.is_dir() {
        found.push(here);
        return Ok(());
    }
    refuse_table_format(&here.path)?;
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
