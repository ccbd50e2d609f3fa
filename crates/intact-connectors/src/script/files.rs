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
    read: HashSet<PathBuf>,
    pub bytes: u64,
    /// The first file that has bytes which are not text, and the encoding that it was read in.
    pub ill_formed: Option<(String, String)>,
}

impl<'a> Files<'a> {
    pub fn new(root: &'a Path, encoding: Encoding, cancel: &'a Cancel) -> Self {
        Self { root, encoding, cancel, read: HashSet::new(), bytes: 0, ill_formed: None }
    }

    pub fn read(&mut self, engine: Engine) -> Result<Script> {
        let mut reader = ScriptReader::new(engine)?;
        for path in self.list()? {
            // A file that an earlier one includes has been read in its place.
            if !self.read.contains(&identity(&path)) {
                let file = self.open(&path)?;
                reader.read(file, &mut |from, name| self.include(from, name))?;
            }
        }
        Ok(reader.finish())
    }

    /// A folder's scripts in the order of their names, in which `V2` comes before `V10`.
    fn list(&self) -> Result<Vec<PathBuf>> {
        if !self.root.is_dir() {
            return Ok(vec![self.root.to_owned()]);
        }
        let name = |entry: &DirEntry| entry.file_name().to_string_lossy().to_lowercase();
        // An SSDT project keeps copies of its scripts in `bin` and `obj`.
        let is_wanted = |entry: &DirEntry| {
            entry.depth() == 0 || !(name(entry).starts_with('.') || ["bin", "obj"].contains(&name(entry).as_str()))
        };
        let walk = WalkDir::new(self.root)
            .follow_links(true)
            .sort_by(move |a, b| alphanumeric_sort::compare_str(name(a), name(b)));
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
        paths.find(|path| path.is_file()).map(|path| self.open(&path)).transpose()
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
        self.read.insert(identity(path));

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

fn identity(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}
