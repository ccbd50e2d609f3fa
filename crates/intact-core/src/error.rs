//! The one error type.

use std::fmt;

/// A result whose error is Intact's own.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What sort of trouble an [`Error`] reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting is wrong: an argument, a URL, a selector or the pipeline file.
    Usage,
    /// The plan cannot run as it stands. Nothing was created.
    Refused,
    /// Something failed while running.
    Failed,
    /// The run was cancelled.
    Interrupted,
}

/// Where a failure comes from, which decides whether to try again and what to keep.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Other,
    /// It may be gone in a moment: a lost connection, a deadlock, a server that is starting.
    Passing,
    /// Someone must act, but not on the rows: a full disk, a missing grant.
    Surroundings,
    /// The target turns down a row.
    Data,
}

/// What went wrong and, where there is one, the way on. It never holds a password.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    cause: Cause,
    message: String,
    help: Option<String>,
}

impl Error {
    /// An error of the given kind. Passwords in any URL that the message quotes are masked.
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self { kind, cause: Cause::Other, message: redact(&message.to_string()), help: None }
    }

    /// An error of the kind [`ErrorKind::Usage`].
    pub fn usage(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Usage, message)
    }

    /// An error of the kind [`ErrorKind::Failed`].
    pub fn failed(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Failed, message)
    }

    /// An error of the kind [`ErrorKind::Interrupted`].
    pub fn interrupted() -> Self {
        Self::new(ErrorKind::Interrupted, "interrupted")
    }

    /// Says what was being done, before the cause.
    #[must_use]
    pub fn context(mut self, doing: impl fmt::Display) -> Self {
        self.message = format!("{}: {}", redact(&doing.to_string()), self.message);
        self
    }

    /// Gives the way on, unless the error already has one.
    #[must_use]
    pub fn with_help(mut self, help: impl fmt::Display) -> Self {
        self.help.get_or_insert_with(|| help.to_string());
        self
    }

    #[doc(hidden)]
    #[must_use]
    pub fn because(self, cause: Cause) -> Self {
        Self { cause, ..self }
    }

    #[doc(hidden)]
    pub fn cause(&self) -> Cause {
        self.cause
    }

    /// The same error in other words.
    #[doc(hidden)]
    #[must_use]
    pub fn replacing(self, word: &str, with: &str) -> Self {
        Self { message: self.message.replace(word, with), ..self }
    }

    /// Adds a line to the way on.
    #[doc(hidden)]
    #[must_use]
    pub fn with_more_help(self, more: impl fmt::Display) -> Self {
        let help = self.help.map_or_else(|| more.to_string(), |help| format!("{help}\n{more}"));
        Self { help: Some(help), ..self }
    }

    /// What sort of trouble this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The way on, if one is known.
    pub fn help(&self) -> Option<&str> {
        self.help.as_deref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// Masks the password of every URL in `text`, whether it follows the user or is a parameter.
pub fn redact(text: &str) -> String {
    text.split_inclusive('\n').map(|line| mask_parameters(&mask_login(line))).collect()
}

fn mask_login(line: &str) -> String {
    let Some((before, rest)) = line.split_once("://") else { return line.to_owned() };
    let (url, others) = rest.split_at(rest.find("://").unwrap_or(rest.len()));
    // A login without a password may be followed by other text, whose `@` is not the URL's.
    let has_none =
        url.split(' ').next().and_then(|word| word.rsplit_once('@')).is_some_and(|(login, _)| !login.contains(':'));
    // People leave `@` and `/` unescaped in passwords, so the login runs to the last `@`.
    let masked = url
        .rsplit_once('@')
        .filter(|_| !has_none)
        .and_then(|(login, host)| Some(format!("{}:***@{host}", login.split_once(':')?.0)))
        .unwrap_or_else(|| url.to_owned());
    format!("{before}://{masked}{}", mask_login(others))
}

fn mask_parameters(line: &str) -> String {
    let lower = line.to_ascii_lowercase();
    let names = ["password=", "password =", "pwd=", "passphrase=", "token=", "secret=", "key.pem="];
    let Some(at) = names.iter().filter_map(|name| Some(lower.find(name)? + name.len())).min() else {
        return line.to_owned();
    };
    let (before, value) = line.split_at(at);
    // In a connection string a password may hold anything, so the rest of the line goes.
    let end =
        value.find(|c: char| c == '&' || c.is_whitespace()).filter(|_| !line.contains(';')).unwrap_or(value.len());
    format!("{before}***{}", mask_parameters(&value[end..]))
}

/// The known word that `word` is most likely a slip for.
pub fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    known
        .into_iter()
        .map(|candidate| (strsim::jaro_winkler(&word, &candidate.to_lowercase()), candidate))
        .filter(|(likeness, _)| *likeness > 0.75)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn passwords_are_masked_wherever_a_url_holds_them() {
        assert_eq!(redact("'postgres://me:p@s/s w@db/shop' is bad"), "'postgres://me:***@db/shop' is bad");
        assert_eq!(redact("mysql://a:x@h/d to mysql://b:y@h/e"), "mysql://a:***@h/d to mysql://b:***@h/e");
        assert_eq!(redact("postgres://db/shop?Password=x&user=me"), "postgres://db/shop?Password=***&user=me");
        assert_eq!(redact("mysql://me@db:1/shop: 'me'@'host'"), "mysql://me@db:1/shop: 'me'@'host'");
    }
}
