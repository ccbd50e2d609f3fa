//! What a `sybase://` URL and the environment say.

use std::time::Duration;

use intact_core::{Error, Result};

use crate::url;

const PARAMETERS: [&str; 8] =
    ["user", "password", "host", "port", "dbname", "server", "encrypt_password", "connect_timeout"];
const FORM: &str = "the form is sybase://USER:PASSWORD@HOST:PORT/DATABASE";
/// What the login record has room for. The library would cut the rest off.
const LOGIN_BYTES: usize = 30;

#[derive(Clone)]
pub(crate) struct Settings {
    pub(super) label: String,
    /// `HOST:PORT`, or a name in `freetds.conf`.
    pub(super) server: String,
    pub(super) user: String,
    pub(super) password: String,
    pub(super) database: String,
    pub(super) encrypts_password: bool,
    pub(super) connect_timeout: Duration,
}

impl Settings {
    pub fn parse(text: &str) -> Result<Self> {
        let given = url::Given::parse(text, &PARAMETERS)?;
        let setting = |name: &str| given.get(name);
        let lacks = |what| Error::usage(format!("the Sybase URL has no {what}")).with_help(FORM);
        let server = match (setting("server"), setting("host")) {
            (Some(name), None) => name.to_owned(),
            (None, Some(host)) => given.address(host, "5000"),
            _ => return Err(lacks("one host")),
        };
        let user = setting("user").ok_or_else(|| lacks("user"))?.to_owned();
        let database = setting("dbname").ok_or_else(|| lacks("database"))?.to_owned();
        let password = given.secret("SYBASE", "password").unwrap_or_default();
        let encrypts = setting("encrypt_password").map_or(Ok(false), str::parse);
        let encrypts_password = encrypts.map_err(|_| Error::usage("encrypt_password is true or false"))?;
        if password.len() > LOGIN_BYTES && !encrypts_password {
            return Err(Error::usage(format!("a password of over {LOGIN_BYTES} bytes must be encrypted"))
                .with_help("add encrypt_password=true to the URL"));
        }
        let (label, connect_timeout) = (format!("sybase://{user}@{server}/{database}"), given.connect_timeout()?);
        Ok(Self { label, server, user, password, database, encrypts_password, connect_timeout })
    }
}
