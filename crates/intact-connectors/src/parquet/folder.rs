//! Which files make up which table.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use intact_core::{Error, Result};
use percent_encoding::percent_decode_str;

use super::at;

/// What Hive and Spark put in a folder's name for NULL.
const NULL_PARTITION: [&str; 2] = ["__HIVE_DEFAULT_PARTITION__", "NULL"];

#[derive(Clone, Debug)]
pub(super) struct TableFile {
    pub path: PathBuf,
    /// The columns that its folders' names give, as in `year=2024`.
    pub partition: Vec<(String, Option<String>)>,
}

pub(super) fn is_parquet(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("parquet"))
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn table_name(path: &Path) -> String {
    if is_parquet(path) { file_name(&path.with_extension("")) } else { file_name(path) }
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

/// Each table's file or folder.
pub(super) fn tables(path: &Path) -> Result<BTreeMap<String, PathBuf>> {
    let whole = || Ok(BTreeMap::from([(table_name(&path.canonicalize().map_err(at(path))?), path.to_owned())]));
    if !path.metadata().map_err(|error| Error::failed(error).with_help("check the path"))?.is_dir() {
        return Ok(BTreeMap::from([(table_name(path), path.to_owned())]));
    }
    let mut found = children(path)?;
    found.retain(
        |child| if child.is_dir() { files(child).map_or(true, |files| !files.is_empty()) } else { is_parquet(child) },
    );
    let is_part = |child: &PathBuf| {
        if child.is_dir() { file_name(child).contains('=') } else { file_name(child).starts_with("part-") }
    };
    if is_parquet(path) || path.join("_SUCCESS").exists() || (!found.is_empty() && found.iter().all(is_part)) {
        return whole();
    }
    let mut tables = BTreeMap::new();
    for child in found {
        if let Some(other) = tables.insert(table_name(&child), child.clone()) {
            return Err(Error::failed(format!("{} and {} would be the same table", other.display(), child.display()))
                .with_help("move or rename one of them"));
        }
    }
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
    if ["_delta_log", ".hoodie", "metadata/version-hint.text"].iter().any(|log| here.path.join(log).exists()) {
        return Err(at(&here.path)("it is a Delta, Hudi or Iceberg table, whose files can hold rows that are deleted")
            .with_help("export the table as plain Parquet"));
    }
    for path in children(&here.path)?.into_iter().filter(|path| path.is_dir() || is_parquet(path)) {
        let mut partition = here.partition.clone();
        if let Some((name, value)) = file_name(&path).split_once('=').filter(|_| path.is_dir()) {
            let decode = |text| percent_decode_str(text).decode_utf8().map(String::from).map_err(at(&path));
            partition.push((decode(name)?, (!NULL_PARTITION.contains(&value)).then(|| decode(value)).transpose()?));
        }
        collect(TableFile { path, partition }, found)?;
    }
    Ok(())
}
