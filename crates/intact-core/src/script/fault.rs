//! What is wrong in a script, and where.

use crate::Error;

/// A byte in one of a script's files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Place {
    pub file: usize,
    pub offset: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Fault {
    pub place: Place,
    pub message: String,
}

pub(super) type Parsed<T> = Result<T, Fault>;

impl Place {
    pub fn fault(self, message: impl Into<String>) -> Fault {
        Fault { place: self, message: message.into() }
    }
}

/// One file of a script.
#[derive(Clone, Debug)]
pub struct File {
    /// For messages, and for finding the files that it includes.
    pub name: String,
    pub text: std::sync::Arc<str>,
}

impl Fault {
    pub fn describe(&self, files: &[File]) -> String {
        let Some(file) = files.get(self.place.file) else { return self.message.clone() };
        let before = file.text.get(..self.place.offset).unwrap_or_default();
        let line = before.matches('\n').count().max(before.matches('\r').count()) + 1;
        let column = before.rsplit(['\n', '\r']).next().unwrap_or_default().chars().count() + 1;
        format!("{}, line {line}, column {column}: {}", file.name, self.message)
    }

    pub fn to_error(&self, files: &[File]) -> Error {
        Error::usage(self.describe(files))
    }
}
