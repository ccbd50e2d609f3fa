//! Connection settings, under the names that the `mysql` client gives them.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use intact_core::{Error, Result};
use rustls::ClientConfig;

use crate::tls::{self, Verify};
use crate::url;

const PARAMETERS: [(&str, &str); 13] = [
    ("host", "MYSQL_HOST"),
    ("port", "MYSQL_TCP_PORT"),
    ("password", "MYSQL_PWD"),
    ("user", ""),
    ("dbname", ""),
    ("socket", ""),
    ("ssl-mode", ""),
    ("ssl-ca", ""),
    ("ssl-cert", ""),
    ("ssl-key", ""),
    ("connect-timeout", ""),
    ("enable-cleartext-plugin", ""),
    // Sessions are always in utf8mb4.
    ("charset", ""),
];

#[derive(Clone)]
pub(crate) struct Settings {
    pub(super) label: String,
    pub(super) database: String,
    pub(super) host: String,
    pub(super) port: u16,
    pub(super) socket: Option<PathBuf>,
    pub(super) user: String,
    pub(super) password: String,
    pub(super) allows_cleartext: bool,
    pub(super) timeout: Duration,
    pub(super) tls: Option<Arc<ClientConfig>>,
    /// Going on without TLS is allowed if the server has none.
    pub(super) tls_optional: bool,
}

impl Settings {
    pub(crate) fn parse(url: &str) -> Result<Self> {
        let from_variables = PARAMETERS.iter().filter(|(_, variable)| !variable.is_empty());
        let mut values: BTreeMap<&str, String> =
            from_variables.filter_map(|(name, variable)| Some((*name, std::env::var(variable).ok()?))).collect();
        let squeeze = |name: &str| name.to_lowercase().replace(['-', '_'], "");
        for (name, value) in url::settings(url)? {
            let names = PARAMETERS.map(|(name, _)| name);
            let known = names.into_iter().find(|known| squeeze(known) == squeeze(&name));
            values.insert(known.ok_or_else(|| url::unknown_parameter(&name, names))?, value);
        }
        let get = |name: &str| values.get(name).map(String::as_str);
        let number = |name: &str, default: u16| {
            get(name)
                .map_or(Ok(default), str::parse)
                .map_err(|_| Error::usage(format!("the database URL's {name} is not a number")))
        };
        let database = get("dbname")
            .ok_or_else(|| Error::usage("the MySQL URL names no database").with_help("end it with /DATABASE"))?;
        let (host, port, user) =
            (get("host").unwrap_or("localhost"), number("port", 3306)?, get("user").unwrap_or("root"));

        let file = |name: &str| get(name).map(PathBuf::from);
        for path in ["ssl-ca", "ssl-cert", "ssl-key"].into_iter().filter_map(file) {
            std::fs::File::open(&path).map_err(|error| tls::unreadable(&path, error))?;
        }
        let identity =
            file("ssl-cert").map(|certificate| (certificate.clone(), file("ssl-key").unwrap_or(certificate)));
        let mode = squeeze(get("ssl-mode").unwrap_or(if file("ssl-ca").is_some() { "verify_ca" } else { "preferred" }));
        let verify = match mode.as_str() {
            "disabled" => None,
            "preferred" | "required" => Some(Verify::Nothing),
            // Anyone can get a public certificate, so only the name makes one mean anything.
            "verifyca" if file("ssl-ca").is_none() => {
                return Err(Error::usage("this ssl-mode needs a root certificate").with_help("give its file as ssl-ca"));
            }
            "verifyca" => Some(Verify::Issuer),
            "verifyidentity" => Some(Verify::IssuerAndName),
            _ => {
                return Err(Error::usage(format!("`{}` is not an ssl-mode", get("ssl-mode").unwrap_or_default()))
                    .with_help("choose disabled, preferred, required, verify_ca or verify_identity"));
            }
        };
        let socket = file("socket").filter(|_| cfg!(unix));
        let config = |verify| tls::config(verify, file("ssl-ca").as_deref(), identity, false).map(Arc::new);
        Ok(Self {
            label: format!("mysql://{user}@{host}:{port}/{database}"),
            database: database.to_owned(),
            host: host.to_owned(),
            port,
            user: user.to_owned(),
            password: get("password").unwrap_or_default().to_owned(),
            allows_cleartext: matches!(get("enable-cleartext-plugin"), Some("true" | "1")),
            timeout: Duration::from_secs(number("connect-timeout", 20)?.max(1).into()),
            tls: verify.filter(|_| socket.is_none()).map(config).transpose()?,
            socket,
            tls_optional: mode == "preferred",
        })
    }
}
