//! Which files make up which table.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use intact_core::Result;
use intact_core::dialect::Engine;

use super::Compression;
use crate::files::{Place, add_table, file_name, within};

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
fn all_files(folder: &Place) -> Result<Vec<Place>> {
    let (mut children, mut files) = (folder.children()?, Vec::new());
    children.retain(|child| !file_name(child).starts_with(['.', '_']));
    children.sort_by(|a, b| alphanumeric_sort::compare_path(&**a, &**b));
    for child in children {
        child.refuse_loop()?;
        if child.is_dir() {
            files.extend(all_files(&child)?);
        } else if child.is_file() {
            files.push(child);
        }
    }
    Ok(files)
}

/// Spark and others call JSON Lines files `.json`.
fn is_of(engine: Engine, file: &Path) -> bool {
    engine_of(file).is_some_and(|own| (own == Engine::Csv) == (engine == Engine::Csv))
}

/// The files of the table at `path`.
pub(super) fn files(path: &Place, engine: Engine) -> Result<Vec<Place>> {
    if path.is_dir() {
        Ok(all_files(path)?.into_iter().filter(|file| is_of(engine, file)).collect())
    } else {
        Ok(vec![path.clone()])
    }
}

/// What a table's folder has that is not copied.
pub(super) fn notes(path: &Place, engine: Engine) -> Result<Vec<String>> {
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

fn table_name(path: &Place) -> String {
    file_name(&if path.is_dir() { path.to_path_buf() } else { uncompressed(path).0.with_extension("") })
}

/// Each table's file or folder. With `is_one`, a folder is one table.
pub(super) fn tables(path: &Place, engine: Engine, is_one: bool) -> Result<BTreeMap<String, Place>> {
    path.check()?;
    if !path.is_dir() {
        return Ok([(table_name(path), path.clone())].into());
    }
    let mut children: Vec<Place> = files(path, engine)?
        .iter()
        .filter_map(|file| Some(path.join(file.strip_prefix(&**path).ok()?.iter().next()?)))
        .collect();
    children.dedup_by(|a, b| **a == **b);
    if !children.is_empty() && (is_one || children.iter().all(|child| file_name(child).starts_with("part-"))) {
        return Ok([(table_name(&path.resolved()?), path.clone())].into());
    }
    let mut tables = BTreeMap::new();
    children.iter().try_for_each(|child| add_table(&mut tables, table_name(child), child))?;
    Ok(tables)
}
