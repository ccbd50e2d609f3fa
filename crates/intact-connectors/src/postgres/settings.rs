//! Connection settings as libpq finds them: the URL, then the `PG*` variables, then the password file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use intact_core::{Error, Result};
use rustls::ClientConfig;
use tokio_postgres::Config;
use tokio_postgres::config::SslMode;

use crate::tls::{self, Verify};
use crate::url;

/// The parameters that the driver reads itself, each with its variable.
const DRIVER: [(&str, &str); 16] = [
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("port", "PGPORT"),
    ("user", "PGUSER"),
    ("dbname", "PGDATABASE"),
    ("options", "PGOPTIONS"),
    ("application_name", "PGAPPNAME"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("sslnegotiation", "PGSSLNEGOTIATION"),
    ("tcp_user_timeout", ""),
    ("keepalives", ""),
    ("keepalives_idle", ""),
    ("keepalives_interval", ""),
    ("keepalives_count", ""),
];

const OURS: [(&str, &str); 9] = [
    ("password", "PGPASSWORD"),
    ("passfile", "PGPASSFILE"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("service", "PGSERVICE"),
    ("gssencmode", "PGGSSENCMODE"),
    // Sessions are always in UTF-8.
    ("client_encoding", ""),
];

const SOCKET_FOLDERS: [&str; 2] = ["/var/run/postgresql", "/tmp"];

#[derive(Clone)]
pub(crate) struct Settings {
    pub(super) label: String,
    /// What to try, in order: with and without TLS.
    pub(super) attempts: Vec<Config>,
    pub(super) tls: Arc<ClientConfig>,
}

struct Values(BTreeMap<String, String>);

impl Values {
    fn read(url: &str) -> Result<Self> {
        let known = || DRIVER.iter().chain(&OURS);
        let from_variables = known().filter(|(_, variable)| !variable.is_empty()).filter_map(|(name, variable)| {
            Some(((*name).to_owned(), std::env::var(variable).ok().filter(|value| !value.is_empty())?))
        });
        let mut values: BTreeMap<_, _> = from_variables.collect();
        for (name, value) in url::settings(url)? {
            if !known().any(|(known, _)| *known == name) {
                return Err(url::unknown_parameter(&name, known().map(|(name, _)| *name)));
            }
            values.insert(name, value);
        }
        let port = values.entry("port".into()).or_insert_with(|| "5432".into()).clone();
        if !values.contains_key("hostaddr") {
            let socket =
                SOCKET_FOLDERS.into_iter().find(|folder| Path::new(&format!("{folder}/.s.PGSQL.{port}")).exists());
            values.entry("host".into()).or_insert_with(|| socket.unwrap_or("localhost").into());
        }
        let user = values.entry("user".into()).or_insert_with(|| whoami::username().unwrap_or_default()).clone();
        values.entry("dbname".into()).or_insert(user);
        values.entry("application_name".into()).or_insert_with(|| "intact".into());
        Ok(Self(values))
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    fn text(&self, name: &str) -> &str {
        self.get(name).unwrap_or_default()
    }

    fn host(&self) -> &str {
        self.get("host").unwrap_or(self.text("hostaddr"))
    }

    /// The file that a parameter names, or else its default in the home folder if that exists.
    fn file(&self, name: &str, default: &str) -> Option<PathBuf> {
        let usual = || Some(std::env::home_dir()?.join(default)).filter(|path| path.exists());
        self.get(name).map(PathBuf::from).or_else(usual)
    }

    fn driver_config(&self) -> Result<Config> {
        let pair = |(name, _): &(&str, &str)| {
            let value = self.get(name)?.replace('\\', "\\\\").replace('\'', "\\'");
            Some(format!("{}='{value}' ", name.replace("keepalives_count", "keepalives_retries")))
        };
        let text: String = DRIVER.iter().filter_map(pair).collect();
        let mut config: Config = text.parse().map_err(|error| Error::usage(crate::with_causes(&error)))?;
        if self.get("connect_timeout").is_none() {
            config.connect_timeout(Duration::from_secs(20));
        }
        if self.get("keepalives_idle").is_none() {
            config.keepalives_idle(Duration::from_secs(30)).keepalives_interval(Duration::from_secs(10));
        }
        if let Some(password) = self.get("password").map(str::to_owned).or_else(|| self.password_from_file()) {
            config.password(password);
        }
        Ok(config)
    }

    fn password_from_file(&self) -> Option<String> {
        let path = self.file("passfile", ".pgpass")?;
        // As with libpq, a file that others can read does not count.
        #[cfg(unix)]
        if std::os::unix::fs::PermissionsExt::mode(&path.metadata().ok()?.permissions()) & 0o077 != 0 {
            return None;
        }
        let (host, port) = (self.host().split(',').next()?, self.text("port").split(',').next()?);
        let host = if SOCKET_FOLDERS.contains(&host) { "localhost" } else { host };
        find_password(&std::fs::read_to_string(path).ok()?, [host, port, self.text("dbname"), self.text("user")])
    }
}

fn find_password(file: &str, wanted: [&str; 4]) -> Option<String> {
    file.trim_start_matches('\u{feff}').lines().filter(|line| !line.starts_with('#')).find_map(|line| {
        let mut fields = vec![String::new()];
        let mut chars = line.chars();
        while let Some(c) = chars.next() {
            match c {
                ':' => fields.push(String::new()),
                '\\' => fields.last_mut()?.push(chars.next().unwrap_or(c)),
                _ => fields.last_mut()?.push(c),
            }
        }
        let matches = fields.iter().zip(wanted).all(|(field, wanted)| field == "*" || field == wanted);
        fields.into_iter().nth(4).filter(|_| matches)
    })
}

impl Settings {
    pub(crate) fn parse(url: &str) -> Result<Self> {
        let values = Values::read(url)?;
        if values.get("service").is_some() || values.get("gssencmode") == Some("require") {
            return Err(Error::usage("service files and GSSAPI encryption are not supported")
                .with_help("unset PGSERVICE and PGGSSENCMODE, and give the settings in the URL"));
        }
        let roots = values.file("sslrootcert", ".postgresql/root.crt");
        let default_mode = if values.get("sslrootcert") == Some("system") { "verify-full" } else { "prefer" };
        let (modes, verify): (&[SslMode], _) = match values.get("sslmode").unwrap_or(default_mode) {
            "disable" => (&[SslMode::Disable], Verify::Nothing),
            "allow" => (&[SslMode::Disable, SslMode::Require], Verify::Nothing),
            "prefer" => (&[SslMode::Prefer, SslMode::Disable], Verify::Nothing),
            "require" if roots.is_none() => (&[SslMode::Require], Verify::Nothing),
            "require" | "verify-ca" => (&[SslMode::Require], Verify::Issuer),
            "verify-full" => (&[SslMode::Require], Verify::IssuerAndName),
            other => {
                return Err(Error::usage(format!("`{other}` is not an sslmode"))
                    .with_help("choose disable, allow, prefer, require, verify-ca or verify-full"));
            }
        };
        let (modes, verify) =
            if values.host().starts_with('/') { (&[SslMode::Disable][..], Verify::Nothing) } else { (modes, verify) };
        let identity = values.file("sslcert", ".postgresql/postgresql.crt").map(|certificate| {
            let key = values.file("sslkey", ".postgresql/postgresql.key").unwrap_or_else(|| certificate.clone());
            (certificate, key)
        });
        let config = values.driver_config()?;
        let binds_channel = values.get("channel_binding") == Some("require");
        let roots = roots.filter(|path| path.as_os_str() != "system");
        // Anyone can get a public certificate, so only the name makes one mean anything.
        if verify == Verify::Issuer && roots.is_none() {
            return Err(Error::usage("this sslmode needs a root certificate").with_help("give its file as sslrootcert"));
        }
        let mut tls = tls::config(verify, roots.as_deref(), identity, binds_channel)?;
        tls.alpn_protocols = vec![b"postgresql".to_vec()];
        Ok(Self {
            label: format!(
                "postgres://{}@{}:{}/{}",
                values.text("user"),
                values.host(),
                values.text("port"),
                values.text("dbname")
            ),
            attempts: modes.iter().map(|mode| config.clone().ssl_mode(*mode).clone()).collect(),
            tls: Arc::new(tls),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_matching_line_gives_the_password() {
        let file = "# note\r\ndb:5432:shop:other:no\r\n\r\ndb:*:*:me:a\\:b\\\\c\r\n*:*:*:*:late\r\n";
        assert_eq!(find_password(file, ["db", "5432", "shop", "me"]).as_deref(), Some("a:b\\c"));
        assert_eq!(find_password("db:5432:shop", ["db", "5432", "shop", "me"]), None);
    }
}
