//! Connection settings, under the names that the `mysql` client gives them.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use intact_core::{Error, Result};
use mysql::{ClientIdentity, Opts, OptsBuilder, SslOpts};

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
    pub(super) options: Opts,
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
            std::fs::File::open(&path).map_err(|error| {
                Error::failed(format!("cannot use the certificate or key {}: {error}", path.display()))
            })?;
        }
        let identity = file("ssl-cert")
            .map(|certificate| ClientIdentity::new(certificate.clone(), file("ssl-key").unwrap_or(certificate)));
        let tls = SslOpts::default().with_root_cert_path(file("ssl-ca")).with_client_identity(identity);
        let mode = squeeze(get("ssl-mode").unwrap_or(if file("ssl-ca").is_some() { "verify_ca" } else { "preferred" }));
        let tls = match mode.as_str() {
            "disabled" => None,
            "preferred" | "required" => Some(tls.with_danger_accept_invalid_certs(true)),
            "verifyca" => Some(tls.with_danger_skip_domain_validation(true)),
            "verifyidentity" => Some(tls),
            _ => {
                return Err(Error::usage(format!("`{}` is not an ssl-mode", get("ssl-mode").unwrap_or_default()))
                    .with_help("choose disabled, preferred, required, verify_ca or verify_identity"));
            }
        };
        let options = OptsBuilder::new()
            .ip_or_hostname(Some(host))
            .tcp_port(port)
            .socket(get("socket"))
            .prefer_socket(false)
            .user(Some(user))
            .pass(get("password"))
            .db_name(Some(database))
            .ssl_opts(tls.filter(|_| get("socket").is_none()))
            .enable_cleartext_plugin(matches!(get("enable-cleartext-plugin"), Some("true" | "1")))
            .tcp_connect_timeout(Some(Duration::from_secs(number("connect-timeout", 20)?.max(1).into())))
            .tcp_keepalive_time_ms(Some(30_000))
            .max_allowed_packet(Some(1 << 30));
        Ok(Self {
            label: format!("mysql://{user}@{host}:{port}/{database}"),
            database: database.to_owned(),
            options: options.into(),
            tls_optional: mode == "preferred",
        })
    }
}
