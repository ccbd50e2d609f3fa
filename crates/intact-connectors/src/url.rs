//! The parts of a database URL. Unlike a web URL, it may name several hosts, or none.

use std::collections::HashMap;
use std::time::Duration;

use intact_core::{Error, Result};
use percent_encoding::percent_decode_str;

/// The settings in `user:password@host:port,host:port/database?name=value`, in order, under libpq's names.
///
/// No error quotes the text: in a URL that does not parse, any part may be a piece of the password.
pub(crate) fn settings(url: &str) -> Result<Vec<(String, String)>> {
    let (place, query) = url.split_once('?').unwrap_or((url, ""));
    let (authority, database) = place.split_once('/').unwrap_or((place, ""));
    let (login, servers) = authority.rsplit_once('@').unwrap_or(("", authority));
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    if database.contains('@') {
        return Err(malformed("it has an @ after the host"));
    }
    let (mut hosts, mut ports) = (Vec::new(), Vec::new());
    for server in servers.split(',') {
        let (host, port) = server.rsplit_once(':').filter(|_| !server.ends_with(']')).unwrap_or((server, ""));
        if !port.is_empty() && port.parse::<u16>().is_err() {
            return Err(malformed("its port is not a number from 0 to 65535"));
        }
        hosts.push(host.trim_start_matches('[').trim_end_matches(']'));
        ports.push(port);
    }
    let (hosts, ports) = (hosts.join(","), ports.join(","));
    let mut parts =
        vec![("user", user), ("password", password), ("host", &hosts), ("port", &ports), ("dbname", database)];
    parts.retain(|(_, value)| !value.is_empty());
    for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
        let pair = parameter.split_once('=').filter(|(name, _)| !name.contains('@'));
        parts.push(pair.ok_or_else(|| malformed("a parameter is not NAME=VALUE"))?);
    }
    let decode = |text| percent_decode_str(text).decode_utf8().map_err(|_| malformed("an escape in it is not UTF-8"));
    parts.into_iter().map(|(name, value)| Ok((name.to_owned(), decode(value)?.into_owned()))).collect()
}

fn malformed(why: &str) -> Error {
    Error::usage(format!("the database URL is malformed: {why}"))
        .with_help("the form is SCHEME://USER:PASSWORD@HOST:PORT/DATABASE; in a password write / as %2F and ? as %3F")
}

pub(crate) fn unknown_parameter<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Error {
    let error = Error::usage(format!("the database URL has the unknown parameter `{name}`"));
    match intact_core::nearest(name, known) {
        Some(known) => error.with_help(format!("did you mean `{known}`?")),
        None => error,
    }
}

/// A URL's settings by name, of which the last counts.
pub(crate) struct Given(HashMap<String, String>);

impl Given {
    pub fn parse(url: &str, known: &[&str]) -> Result<Self> {
        let given = settings(url)?;
        match given.iter().find(|(name, _)| !known.contains(&name.as_str())) {
            Some((name, _)) => Err(unknown_parameter(name, known.iter().copied())),
            None => Ok(Self(given.into_iter().collect())),
        }
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// Or else the variable `{engine}_{NAME}`.
    pub fn secret(&self, engine: &str, name: &str) -> Option<String> {
        self.0.get(name).cloned().or_else(|| std::env::var(format!("{engine}_{}", name.to_uppercase())).ok())
    }

    /// `HOST:PORT`.
    pub fn address(&self, host: &str, usual_port: &str) -> String {
        let port = self.get("port").unwrap_or(usual_port);
        if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
    }

    pub fn connect_timeout(&self) -> Result<Duration> {
        let seconds = self.get("connect_timeout").map_or(Ok(30), str::parse);
        seconds.map(Duration::from_secs).map_err(|_| Error::usage("connect_timeout is a number of seconds"))
    }
}

/// A name stands for its upper case, unless it is in double quotes.
pub(crate) fn folded_up(name: &str) -> String {
    let quoted = name.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    quoted.map_or_else(|| name.to_uppercase(), |inner| inner.replace("\"\"", "\""))
}
