//! What a `snowflake://` URL and the environment say.

use std::collections::HashMap;

use intact_core::schema::TableName;
use intact_core::{Error, Result};

use super::login::Credentials;
use crate::url;

const PARAMETERS: [&str; 15] = [
    "user",
    "password",
    "host",
    "port",
    "dbname",
    "account",
    "protocol",
    "database",
    "schema",
    "warehouse",
    "role",
    "authenticator",
    "token",
    "token_file_path",
    "private_key_file",
];
const PASSPHRASE: &str = "private_key_file_pwd";
const FORM: &str = "the form is snowflake://USER@ACCOUNT/DATABASE/SCHEMA?warehouse=NAME&private_key_file=FILE";

#[derive(Clone)]
pub(crate) struct Settings {
    /// The scheme, host and port.
    pub(super) origin: String,
    /// Without its region.
    pub(super) account: String,
    pub(super) user: String,
    pub(super) credentials: Credentials,
    /// These two are as the catalog has them.
    pub(super) database: String,
    pub(super) schema: String,
    /// A login fails if it names a schema that is not there yet.
    pub(super) enters_schema: bool,
    pub(super) warehouse: Option<String>,
    pub(super) role: Option<String>,
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn lacks(what: &str) -> Error {
    Error::usage(format!("the Snowflake URL names no {what}")).with_help(FORM)
}

fn credentials(setting: &dyn Fn(&str) -> Option<String>) -> Result<Credentials> {
    let authenticator = setting("authenticator").unwrap_or_default().to_uppercase();
    let key = setting("private_key_file").or_else(|| variable("SNOWFLAKE_PRIVATE_KEY_PATH")).map(|file| {
        Credentials::Key { file, passphrase: setting(PASSPHRASE).or_else(|| variable("PRIVATE_KEY_PASSPHRASE")) }
    });
    let token = |kind| {
        let in_file = || setting("token_file_path").map(|file| Credentials::TokenFile { kind, file });
        setting("token").map(|token| Credentials::Token { kind, token }).or_else(in_file)
    };
    let password = setting("password").map(Credentials::Password);
    let found = match authenticator.as_str() {
        "" => key.or_else(|| token("PROGRAMMATIC_ACCESS_TOKEN")).or(password),
        "SNOWFLAKE" => password,
        "SNOWFLAKE_JWT" => key,
        "OAUTH" => token("OAUTH"),
        "PROGRAMMATIC_ACCESS_TOKEN" => token("PROGRAMMATIC_ACCESS_TOKEN"),
        _ => {
            return Err(Error::usage("the Snowflake URL has an authenticator that Intact lacks")
                .with_help("choose snowflake_jwt, programmatic_access_token, oauth or snowflake"));
        }
    };
    found.ok_or_else(|| {
        Error::usage("there is nothing to sign in to Snowflake with")
            .with_help("add private_key_file=FILE to the URL, or set SNOWFLAKE_TOKEN or SNOWFLAKE_PASSWORD")
    })
}

impl Settings {
    pub fn parse(text: &str) -> Result<Self> {
        let given: HashMap<String, String> = url::settings(text)?.into_iter().collect();
        let known = || PARAMETERS.into_iter().chain([PASSPHRASE]);
        if let Some(name) = given.keys().find(|name| !known().any(|known| known == *name)) {
            return Err(url::unknown_parameter(name, known()));
        }
        let setting = |name: &str| {
            let own = given.get(name).cloned().filter(|value| !value.is_empty());
            own.or_else(|| variable(&format!("SNOWFLAKE_{}", name.to_uppercase())))
        };
        let host = given.get("host").cloned().or_else(|| setting("account")).ok_or_else(|| lacks("account"))?;
        if !host.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c)) {
            return Err(lacks("single account or host"));
        }
        let port = given.get("port").map(|port| format!(":{port}")).unwrap_or_default();
        let is_host = !port.is_empty() || host.contains(".snowflakecomputing.");
        let scheme = match given.get("protocol").map(String::as_str) {
            None | Some("https") => "https",
            Some("http") if ["127.0.0.1", "localhost"].contains(&host.as_str()) && is_host => "http",
            Some(_) => return Err(Error::usage("the protocol is https, or http for a port of this machine")),
        };
        let account = given.get("account").unwrap_or(&host);
        let domain = if is_host { "" } else { ".snowflakecomputing.com" };
        let path = given.get("dbname").map_or("", |path| path.trim_end_matches('/'));
        let (database, schema) = path.split_once('/').unwrap_or((path, ""));
        let named = |part: &str, name| Some(part.to_owned()).filter(|part| !part.is_empty()).or_else(|| setting(name));
        Ok(Self {
            origin: format!("{scheme}://{host}{domain}{port}"),
            account: account.split('.').next().unwrap_or_default().to_uppercase(),
            user: setting("user").ok_or_else(|| lacks("user"))?,
            database: url::folded_up(&named(database, "database").ok_or_else(|| lacks("database"))?),
            schema: url::folded_up(named(schema, "schema").as_deref().unwrap_or("PUBLIC")),
            credentials: credentials(&setting)?,
            enters_schema: true,
            warehouse: setting("warehouse"),
            role: setting("role"),
        })
    }

    pub(super) fn place(&self, table: &TableName) -> String {
        format!("snowflake {} {:?}", self.account, (&self.database, &table.schema, &table.name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_account_gives_its_host_and_names_fold_unless_quoted() -> Result<()> {
        let own = Settings::parse("me:x@xy1.eu-central-1/shop/%22my%20own%22")?;
        assert_eq!(own.origin, "https://xy1.eu-central-1.snowflakecomputing.com");
        assert_eq!([own.account, own.database, own.schema], ["XY1", "SHOP", "my own"]);
        let own = Settings::parse("me:x@org-a.privatelink.snowflakecomputing.com/d")?;
        assert_eq!([own.origin, own.account], ["https://org-a.privatelink.snowflakecomputing.com", "ORG-A"]);
        assert!(Settings::parse("me:x@far.example:80/d?protocol=http").is_err());
        Ok(())
    }
}
