//! Which cloud and which bucket a URL names.

use std::path::PathBuf;

use intact_core::{Error, Result};
use percent_encoding::percent_decode_str;

const AZURE_HOSTS: [&str; 2] = [".core.windows.net", ".fabric.microsoft.com"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cloud {
    Amazon,
    Google,
    Azure,
}

impl Cloud {
    pub(super) fn credentials(self) -> &'static str {
        match self {
            Self::Amazon => {
                "check AWS_REGION, AWS_ENDPOINT_URL, and the credentials and their permissions: AWS_ACCESS_KEY_ID with \
                 AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"
            }
            Self::Google => "check the credentials and their permissions: GOOGLE_APPLICATION_CREDENTIALS, or gcloud's",
            Self::Azure => {
                "check the credentials and their permissions: AZURE_STORAGE_CONNECTION_STRING, AZURE_STORAGE_ACCOUNT \
                 with AZURE_STORAGE_KEY, or AZURE_TENANT_ID with AZURE_CLIENT_ID and AZURE_CLIENT_SECRET"
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Address {
    pub cloud: Cloud,
    pub bucket: String,
    /// An Azure account's.
    pub host: Option<String>,
    /// The URL up to the bucket.
    pub root: PathBuf,
    /// The whole URL, without escapes.
    pub path: PathBuf,
}

fn malformed(why: &str) -> Error {
    Error::usage(format!("the storage URL is malformed: {why}")).with_help(
        "the forms are s3://BUCKET/PATH, gs://BUCKET/PATH, az://CONTAINER/PATH and \
         abfss://CONTAINER@ACCOUNT.dfs.core.windows.net/PATH; credentials come from the environment",
    )
}

impl Address {
    /// The cloud, and what follows the scheme.
    fn split(text: &str) -> Option<(Cloud, String, &str)> {
        let (scheme, rest) = text.split_once("://").map(|(scheme, rest)| (scheme.to_lowercase(), rest))?;
        let host = rest.split(['/', '?']).next().unwrap_or_default().to_lowercase();
        let cloud = match scheme.as_str() {
            "s3" | "s3a" => Cloud::Amazon,
            "gs" => Cloud::Google,
            "az" | "abfs" | "abfss" => Cloud::Azure,
            "https" if AZURE_HOSTS.iter().any(|end| host.ends_with(end)) => Cloud::Azure,
            _ => return None,
        };
        Some((cloud, scheme, rest))
    }

    pub fn is_one(text: &str) -> bool {
        Self::split(text).is_some()
    }

    /// `None` if the text names no cloud. No error quotes it, since it may hold a signature.
    pub fn parse(text: &str) -> Result<Option<Self>> {
        let Some((cloud, scheme, rest)) = Self::split(text) else { return Ok(None) };
        if rest.contains('?') {
            return Err(malformed("it takes no parameters"));
        }
        // The clouds' own tools take the other forms as they are typed.
        let rest = match scheme.as_str() {
            "https" => percent_decode_str(rest).decode_utf8().map_err(|_| malformed("an escape is not UTF-8"))?,
            _ => rest.into(),
        };
        let (authority, key) = rest.split_once('/').unwrap_or((&rest, ""));
        let (root, bucket, host, key) = match authority.split_once('@') {
            _ if scheme == "https" => {
                let (container, key) = key.split_once('/').unwrap_or((key, ""));
                (format!("{authority}/{container}"), container, Some(authority), key)
            }
            Some((container, host)) if cloud == Cloud::Azure => (authority.to_owned(), container, Some(host), key),
            _ => (authority.to_owned(), authority, None, key),
        };
        let is_host = |host: &str| host.chars().all(|c| c.is_ascii_alphanumeric() || ['.', '-'].contains(&c));
        if bucket.is_empty() || bucket.contains([':', '@']) || !host.is_none_or(is_host) {
            return Err(malformed("it needs a bucket or a container, and takes no login or port"));
        }
        let key = key.strip_suffix('/').unwrap_or(key);
        if !key.is_empty() && key.split('/').any(|part| ["", ".", ".."].contains(&part)) {
            return Err(malformed("a part of its path is empty, or only dots"));
        }
        let root = PathBuf::from(format!("{scheme}://{root}"));
        let path = if key.is_empty() { root.clone() } else { root.join(key) };
        Ok(Some(Self { cloud, bucket: bucket.to_owned(), host: host.map(str::to_lowercase), root, path }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_gives_its_bucket_and_path() -> Result<()> {
        let lake = "onelake.dfs.fabric.microsoft.com";
        for (text, bucket, host, path) in [
            ("S3://b/a%20b/", "b", None, "s3://b/a%20b".to_owned()),
            ("gs://b/", "b", None, "gs://b".to_owned()),
            (&format!("abfss://w@{lake}/x"), "w", Some(lake), format!("abfss://w@{lake}/x")),
            (&format!("https://{lake}/my%20w/x/"), "my w", Some(lake), format!("https://{lake}/my w/x")),
        ] {
            let found = Address::parse(text)?.ok_or_else(|| Error::failed(text))?;
            assert_eq!((&*found.bucket, found.host.as_deref(), found.path.to_str()), (bucket, host, Some(&*path)));
        }
        assert_eq!(Address::parse("https://example.org/a.core.windows.net")?, None);
        Ok(())
    }

    #[test]
    fn a_url_with_a_secret_is_refused_unquoted() {
        for text in ["az://c/x?sig=hush", "s3://id:hush@b/x", "s3://id:hu/sh@b/x", "s3:///hush", "s3://b/../hush"] {
            assert!(Address::parse(text).is_err_and(|error| !error.to_string().contains("hu")), "{text}");
        }
    }
}
