//! Finding and decoding a script's files.

use std::collections::HashSet;
use std::io::Read;
use std::path::{Path, PathBuf};

use intact_core::dialect::Engine;
use intact_core::script::{File, Script, ScriptReader};
use intact_core::{Error, Result};
use walkdir::{DirEntry, WalkDir};

use crate::Cancel;
use crate::encoding::Encoding;

/// Of all files together, each counted as often as it is included.
const MAX_BYTES: u64 = 1 << 30;
/// What a file counts for at least, so that files which include each other many times over reach the limit soon.
const LEAST_BYTES: u64 = 4096;
const EXTENSIONS: [&str; 8] = ["sql", "ddl", "tab", "tbl", "typ", "tps", "seq", "con"];

pub(super) struct Files<'a> {
    root: &'a Path,
    encoding: Encoding,
    cancel: &'a Cancel,
    included: HashSet<PathBuf>,
    pub bytes: u64,
    /// The first file that has bytes which are not text, and the encoding that it was read in.
    pub ill_formed: Option<(String, String)>,
}

impl<'a> Files<'a> {
    pub fn new(root: &'a Path, encoding: Encoding, cancel: &'a Cancel) -> Self {
        Self { root, encoding, cancel, included: HashSet::new(), bytes: 0, ill_formed: None }
    }

    pub fn read(&mut self, engine: Engine) -> Result<Script> {
        let paths = self.list()?;
        loop {
            let (mut reader, mut alone) = (ScriptReader::new(engine)?, Vec::new());
            for path in &paths {
                if !self.included.contains(&identity(path)) {
                    let file = self.open(path)?;
                    reader.read(file, &mut |from, name| self.include(from, name))?;
                    alone.push(identity(path));
                }
            }
            // A file that another includes belongs in that place only, which shows once the other has been read.
            if alone.iter().all(|path| !self.included.contains(path)) {
                return Ok(reader.finish());
            }
            self.bytes = 0;
        }
    }

    /// A folder's scripts in the order of their names, in which `V2__` comes before `V2.1__`, and that before `V10__`.
    fn list(&self) -> Result<Vec<PathBuf>> {
        if !self.root.is_dir() {
            return Ok(vec![self.root.to_owned()]);
        }
        let name = |entry: &DirEntry| entry.file_name().to_string_lossy().to_lowercase();
        let order = move |entry: &DirEntry| name(entry).replacen("__", "\0", 1);
        let walk = WalkDir::new(self.root)
            .follow_links(true)
            .sort_by(move |a, b| alphanumeric_sort::compare_str(order(a), order(b)));
        let is_wanted = |entry: &DirEntry| entry.depth() == 0 || !is_passed_over(&name(entry), entry.path());
        let mut paths = Vec::new();
        for entry in walk.into_iter().filter_entry(is_wanted) {
            let entry = entry.map_err(Error::usage)?;
            let is_script = name(&entry).rsplit_once('.').is_some_and(|(_, extension)| EXTENSIONS.contains(&extension));
            paths.extend((is_script && entry.file_type().is_file()).then(|| entry.into_path()));
        }
        if paths.is_empty() {
            return Err(Error::usage(format!("{} has no .sql files", self.root.display())));
        }
        Ok(paths)
    }

    fn include(&mut self, from: &str, name: &str) -> Result<Option<File>> {
        let name = name.replace('\\', "/");
        let beside = Path::new(from).parent().unwrap_or(Path::new(""));
        let folders = [beside, if self.root.is_dir() { self.root } else { self.root.parent().unwrap_or(beside) }];
        let mut paths = folders.iter().flat_map(|folder| [folder.join(&name), folder.join(format!("{name}.sql"))]);
        let Some(path) = paths.find(|path| path.is_file()) else { return Ok(None) };
        self.included.insert(identity(&path));
        self.open(&path).map(Some)
    }

    fn open(&mut self, path: &Path) -> Result<File> {
        self.cancel.check()?;
        let name = path.display().to_string();
        let unreadable = |error| Error::usage(format!("cannot read {name}: {error}"));
        let (file, room) = (std::fs::File::open(path).map_err(unreadable)?, MAX_BYTES.saturating_sub(self.bytes));
        let mut bytes = Vec::new();
        if file.metadata().map_err(unreadable)?.len() >= room
            || file.take(room).read_to_end(&mut bytes).map_err(unreadable)? as u64 == room
        {
            return Err(Error::usage(format!("with {name}, the script is over 1 GiB"))
                .with_help("dump the schema without its rows"));
        }
        self.bytes += LEAST_BYTES.max(bytes.len() as u64);

        let (mut decoder, mut decoded) = (self.encoding.decoder(), Vec::with_capacity(bytes.len()));
        decoder.decode(&bytes, true, &mut decoded);
        drop(bytes);
        if decoded.iter().take(100).any(|byte| *byte == 0) {
            let help = "if it is UTF-16 without a byte order mark, add --script-encoding utf-16le; if it is an archive, unpack it";
            return Err(Error::usage(format!("{name} is not {} text", decoder.name())).with_help(help));
        }
        // Dumps keep blobs as they are, so such bytes matter only if they turn up in a table's definition.
        let text = String::from_utf8_lossy(&decoded);
        if text.len() != decoded.len() {
            self.ill_formed.get_or_insert((name.clone(), decoder.name()));
        }
        Ok(File { name, text: text.into() })
    }
}

/// Hidden files, the migrations that undo others, and the copies that an SSDT project builds.
fn is_passed_over(name: &str, path: &Path) -> bool {
    let undoes = ["down", "down.sql"].iter().any(|end| name == *end || name.ends_with(&format!(".{end}")))
        || name
            .strip_prefix('u')
            .is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()) && rest.contains("__"));
    let in_project = || {
        let mut siblings = path.parent().and_then(|folder| folder.read_dir().ok()).into_iter().flatten().flatten();
        siblings.any(|sibling| sibling.path().extension().is_some_and(|extension| extension == "sqlproj"))
    };
    name.starts_with('.') || undoes || (["bin", "obj"].contains(&name) && in_project())
}

fn identity(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}
