//! Which files make up which table.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use intact_core::dialect::Engine;
use intact_core::{Error, Result};
use walkdir::WalkDir;

use super::Compression;
use crate::files::{add_table, at, file_name, within};

/// A file's name without the ending of its compression, and that compression.
pub(super) fn uncompressed(path: &Path) -> (PathBuf, Option<Compression>) {
    match path.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
        "gz" => (path.with_extension(""), Some(Compression::Gzip)),
        "zst" | "zstd" => (path.with_extension(""), Some(Compression::Zstd)),
        _ => (path.to_owned(), None),
    }
}

/// The kind of text file that a name's ending stands for.
pub(crate) fn engine_of(path: &Path) -> Option<Engine> {
    match uncompressed(path).0.extension()?.to_string_lossy().to_lowercase().as_str() {
        "csv" | "tsv" => Some(Engine::Csv),
        "json" => Some(Engine::Json),
        "jsonl" | "ndjson" => Some(Engine::Jsonl),
        _ => None,
    }
}

/// The files within a folder, in order, without the markers and temporary files that writers leave.
fn all_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let walk = WalkDir::new(folder)
        .follow_links(true)
        .sort_by(|a, b| alphanumeric_sort::compare_os_str(a.file_name(), b.file_name()));
    let shown =
        walk.into_iter().filter_entry(|entry| entry.depth() == 0 || !file_name(entry.path()).starts_with(['.', '_']));
    let entries = shown.collect::<Result<Vec<_>, _>>().map_err(at(folder))?;
    Ok(entries.into_iter().filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path).collect())
}

/// Spark and others call JSON Lines files `.json`.
fn is_of(engine: Engine, file: &Path) -> bool {
    engine_of(file).is_some_and(|own| (own == Engine::Csv) == (engine == Engine::Csv))
}

/// The files of the table at `path`.
pub(super) fn files(path: &Path, engine: Engine) -> Result<Vec<PathBuf>> {
    if path.is_dir() {
        Ok(all_files(path)?.into_iter().filter(|file| is_of(engine, file)).collect())
    } else {
        Ok(vec![path.to_owned()])
    }
}

/// What a table's folder has that is not copied.
pub(super) fn notes(path: &Path, engine: Engine) -> Result<Vec<String>> {
    let (read, others): (Vec<_>, Vec<_>) =
        if path.is_dir() { all_files(path)? } else { Vec::new() }.into_iter().partition(|file| is_of(engine, file));
    let passed = others.first().map(|first| {
        format!(
            "{} of its folder's files are passed over for their endings, such as {}",
            others.len(),
            within(path, first)
        )
    });
    let partitioned = read
        .iter()
        .map(|file| within(path, file))
        .find(|file| file.rsplit_once('/').is_some_and(|(folders, _)| folders.contains('=')));
    let partitioned = partitioned.map(|file| {
        format!("the values in the folders' names of {file} are in no column; a mapping can add the file's path")
    });
    Ok(passed.into_iter().chain(partitioned).collect())
}

fn table_name(path: &Path) -> String {
    file_name(&if path.is_dir() { path.to_owned() } else { uncompressed(path).0.with_extension("") })
}

/// Each table's file or folder. With `is_one`, a folder is one table.
pub(super) fn tables(path: &Path, engine: Engine, is_one: bool) -> Result<BTreeMap<String, PathBuf>> {
    if !path.metadata().map_err(|error| Error::failed(error).with_help("check the path"))?.is_dir() {
        return Ok([(table_name(path), path.to_owned())].into());
    }
    let mut children: Vec<PathBuf> = files(path, engine)?
        .iter()
        .filter_map(|file| Some(path.join(file.strip_prefix(path).ok()?.iter().next()?)))
        .collect();
    children.dedup();
    if !children.is_empty() && (is_one || children.iter().all(|child| file_name(child).starts_with("part-"))) {
        return Ok([(table_name(&path.canonicalize().map_err(at(path))?), path.to_owned())].into());
    }
    let mut tables = BTreeMap::new();
    children.iter().try_for_each(|child| add_table(&mut tables, table_name(child), child))?;
    Ok(tables)
}
