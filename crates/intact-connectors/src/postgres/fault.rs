//! What can go wrong on a connection, and how that is said to the user.

use std::io;

use intact_core::{Cause, Error};
use tokio_postgres::error::SqlState;

use crate::with_causes;

const GONE: &str = "see why the server went away, then run the command again";

pub(super) enum Fault {
    Refusal {
        code: SqlState,
        message: String,
        detail: Option<String>,
        hint: Option<String>,
    },
    Lost(String),
    /// Trying again will not help.
    Unusable(String),
}

impl From<tokio_postgres::Error> for Fault {
    fn from(error: tokio_postgres::Error) -> Self {
        let Some(refusal) = error.as_db_error() else { return Self::Lost(with_causes(&error)) };
        let [detail, hint] = [refusal.detail(), refusal.hint()].map(|text| text.map(str::to_owned));
        Self::Refusal { code: refusal.code().clone(), message: refusal.message().to_owned(), detail, hint }
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::Lost(with_causes(&error))
    }
}

impl Fault {
    /// `body` is that of an error message.
    pub fn refusal(body: &[u8]) -> Self {
        let field = |tag: u8| body.split(|byte| *byte == 0).find_map(|field| field.strip_prefix(&[tag]));
        let [code, message, detail, hint] = b"CMDH".map(|tag| Some(String::from_utf8_lossy(field(tag)?).into_owned()));
        let code = SqlState::from_code(&code.unwrap_or_default());
        Self::Refusal { code, message: message.unwrap_or_default(), detail, hint }
    }

    pub fn unexpected() -> Self {
        Self::Unusable("the server's answer is not in PostgreSQL's protocol".to_owned())
    }

    pub fn is(&self, state: &SqlState) -> bool {
        matches!(self, Self::Refusal { code, .. } if code == state)
    }

    /// Whether TLS, or the lack of it, may be why a login failed.
    pub fn is_about_tls(&self) -> bool {
        self.is(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION)
            || matches!(self, Self::Lost(why) if why.contains("TLS"))
    }

    fn cause(&self) -> Cause {
        let code = match self {
            Self::Refusal { code, .. } => code.code(),
            Self::Lost(_) => return Cause::Passing,
            Self::Unusable(_) => return Cause::Other,
        };
        match (code.get(..2).unwrap_or_default(), code) {
            ("08", _) | (_, "57P01" | "57P02" | "57P03" | "40001" | "40P01" | "53300" | "55P03") => Cause::Passing,
            // A trigger's own refusal, and a value that is too large for an index.
            ("22" | "23", _) | (_, "P0001" | "54000") => Cause::Data,
            ("53" | "58", _) | (_, "42501" | "57014") => Cause::Surroundings,
            _ => Cause::Other,
        }
    }

    pub fn at_login(self) -> Error {
        let (Self::Refusal { message: text, .. } | Self::Lost(text) | Self::Unusable(text)) = &self;
        let help = match &self {
            _ if self.is(&SqlState::INVALID_CATALOG_NAME) => {
                "check the database's name; Intact creates tables, but no database"
            }
            _ if self.is(&SqlState::TOO_MANY_CONNECTIONS) => "use fewer connections with --jobs",
            _ if text.contains("password") => {
                "give the password in the URL, in PGPASSWORD, or in a password file with mode 0600"
            }
            Self::Refusal { .. } => "check the user, the database and the server's pg_hba.conf",
            _ if text.contains("TLS") => {
                "check sslmode, the host's name, and that sslrootcert is the server's authority"
            }
            _ => "check the host and port, and that the server is running",
        };
        Error::failed(text).with_help(help).because(self.cause())
    }
}

pub(super) fn failure(fault: impl Into<Fault>) -> Error {
    let fault = fault.into();
    let (text, help) = match &fault {
        Fault::Lost(why) => (format!("the connection to the server was lost: {why}"), Some(GONE)),
        Fault::Unusable(why) => (why.clone(), None),
        Fault::Refusal { code, message, detail, hint } => (
            detail.as_ref().map_or_else(|| message.clone(), |detail| format!("{message} ({detail})")),
            match *code {
                SqlState::INSUFFICIENT_PRIVILEGE => Some("grant this user that right, or connect as one who has it"),
                SqlState::DISK_FULL => Some("free space on the server, then run the command again"),
                SqlState::ADMIN_SHUTDOWN | SqlState::CRASH_SHUTDOWN => Some(GONE),
                SqlState::LOCK_NOT_AVAILABLE => {
                    Some("run the command again once nobody is changing the table's definition")
                }
                _ => hint.as_deref(),
            },
        ),
    };
    help.into_iter().fold(Error::failed(text).because(fault.cause()), Error::with_help)
}
