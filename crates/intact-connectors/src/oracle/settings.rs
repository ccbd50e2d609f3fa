//! What an `oracle://` URL and the environment say.

use std::time::Duration;

use intact_core::{Error, Result};
use oracledb::Config;

use crate::url;

const PARAMETERS: [&str; 12] = [
    "user",
    "password",
    "host",
    "port",
    "dbname",
    "schema",
    "protocol",
    "connect_string",
    "connect_timeout",
    "config_dir",
    "wallet_location",
    "wallet_password",
];
const FORM: &str = "the form is oracle://USER:PASSWORD@HOST:PORT/SERVICE, or oracle://USER:PASSWORD@TNS_NAME";

#[derive(Clone)]
pub(crate) struct Settings {
    pub(super) label: String,
    pub(super) config: Config,
    /// In place of the user's own, as the catalog has it.
    pub(super) schema: Option<String>,
    pub(super) connect_timeout: Duration,
}

impl Settings {
    pub fn parse(text: &str) -> Result<Self> {
        let given = url::Given::parse(text, &PARAMETERS)?;
        let setting = |name: &str| given.get(name);
        let secret = |name: &str| given.secret("ORACLE", name);
        let lacks = |what| Error::usage(format!("the Oracle URL has no {what}")).with_help(FORM);
        let address = match [setting("connect_string"), setting("host"), setting("port"), setting("dbname")] {
            [Some(whole), None, ..] | [None, Some(whole), None, None] => whole.to_owned(),
            [None, Some(host), _, Some(service)] => {
                let protocol = setting("protocol").map(|name| format!("{name}://")).unwrap_or_default();
                format!("{protocol}{}/{service}", given.address(host, "1521"))
            }
            _ => return Err(lacks("one host and service")),
        };
        let user = setting("user").ok_or_else(|| lacks("user"))?;
        let password = secret("password").ok_or_else(|| lacks("password, and ORACLE_PASSWORD is not set"))?;
        let mut config = Config::default().set_credentials(user, &password);
        config = setting("config_dir").into_iter().fold(config, Config::set_config_dir);
        config = setting("wallet_location").into_iter().fold(config, Config::set_wallet_location);
        config = secret("wallet_password").as_deref().into_iter().fold(config, Config::set_wallet_password);
        let config = config.set_connect_string(&address).map_err(|error| {
            Error::usage(error).with_help(format!(
                "{FORM}\nTNS_ADMIN or config_dir=FOLDER says where tnsnames.ora is; \
                 the driver misses a name there that follows a comment with no blank line between"
            ))
        })?;
        let schema = setting("schema").map(url::folded_up);
        Ok(Self {
            label: format!(
                "oracle://{user}@{}{}",
                address.split_once("://").map_or(address.as_str(), |(_, rest)| rest),
                schema.as_ref().map(|name| format!("?schema={name}")).unwrap_or_default()
            ),
            config,
            schema,
            connect_timeout: given.connect_timeout()?,
        })
    }
}
