//! A session's temporary stage, which ends with it. Files go up to the cloud that the account is in.

use std::collections::HashMap;

use bytes::Bytes;
use intact_core::dialect::SqlDialect;
use intact_core::dialect::snowflake::Snowflake;
use intact_core::{Cause, Error, Result};
use object_store::aws::AmazonS3Builder;
use object_store::{ClientOptions, ObjectStoreExt};
use serde::Deserialize;

use super::link::Link;
use super::web::{self, Task, Web};
use crate::sql::odd_answer;

const CANNOT: &str = "cannot stage a file";
/// No value is trimmed, or taken for NULL or for text.
const OPTIONS: &str = "FILE_FORMAT = (TYPE = PARQUET BINARY_AS_TEXT = FALSE TRIM_SPACE = FALSE NULL_IF = ()) \
    ON_ERROR = ABORT_STATEMENT FORCE = TRUE PURGE = TRUE";

/// Where a `PUT` says that a file goes, with credentials for just that.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct StageInfo {
    location_type: String,
    /// A bucket or container, and a folder in it.
    location: String,
    region: Option<String>,
    end_point: Option<String>,
    storage_account: Option<String>,
    presigned_url: Option<String>,
    creds: HashMap<String, Option<String>>,
}

/// An endpoint is a host, unless the storage is a private one.
fn origin(endpoint: &str, subdomain: &str) -> String {
    if endpoint.contains("://") { endpoint.to_owned() } else { format!("https://{subdomain}{endpoint}") }
}

impl StageInfo {
    fn credential(&self, name: &str) -> Result<String> {
        self.creds.get(name).cloned().flatten().ok_or_else(odd_answer)
    }

    async fn put_in_s3(&self, path: &str, file: Bytes) -> Result<()> {
        let ((bucket, key), region) = path.split_once('/').zip(self.region.as_ref()).ok_or_else(odd_answer)?;
        let endpoint = self.end_point.clone().filter(|host| !host.is_empty());
        let endpoint = origin(&endpoint.unwrap_or_else(|| format!("s3.{region}.amazonaws.com")), &format!("{bucket}."));
        let options =
            ClientOptions::new().with_allow_http(endpoint.starts_with("http://")).with_timeout(web::PATIENT * 5);
        let mut builder = AmazonS3Builder::new()
            .with_bucket_name(bucket)
            .with_region(region)
            .with_virtual_hosted_style_request(endpoint.starts_with(&format!("https://{bucket}.")))
            .with_endpoint(endpoint)
            .with_client_options(options)
            .with_access_key_id(self.credential("AWS_KEY_ID")?)
            .with_secret_access_key(self.credential("AWS_SECRET_KEY")?);
        if let Ok(token) = self.credential("AWS_TOKEN") {
            builder = builder.with_token(token);
        }
        let put = builder.build().map_err(Error::failed)?.put(&key.into(), file.into()).await;
        // The rest of its answer may quote the token.
        let said = |error| crate::with_causes(&error).split('<').next().unwrap_or_default().to_owned();
        put.map(drop).map_err(|error| Error::failed(said(error)).context(CANNOT).because(Cause::Passing))
    }

    async fn put(self, name: String, file: Bytes) -> Result<()> {
        let (web, path) = (Web::shared()?, format!("{}/{name}", self.location.trim_end_matches('/')));
        let endpoint = self.end_point.as_deref().filter(|host| !host.is_empty());
        let (url, header) =
            match (self.location_type.as_str(), self.presigned_url.clone().filter(|url| !url.is_empty())) {
                ("S3", _) => return self.put_in_s3(&path, file).await,
                ("AZURE", _) => {
                    let (account, endpoint) = self.storage_account.as_ref().zip(endpoint).ok_or_else(odd_answer)?;
                    let (origin, signature) =
                        (origin(endpoint, &format!("{account}.")), self.credential("AZURE_SAS_TOKEN")?);
                    let url = format!("{origin}/{path}?{}", signature.trim_start_matches('?'));
                    (url, Some(("x-ms-blob-type", "BlockBlob".to_owned())))
                }
                ("GCS", Some(url)) => (url, None),
                ("GCS", None) => {
                    let url = format!("{}/{path}", origin(endpoint.unwrap_or("storage.googleapis.com"), ""));
                    (url, Some(("authorization", format!("Bearer {}", self.credential("GCS_ACCESS_TOKEN")?))))
                }
                (other, _) => {
                    return Err(Error::failed(format!("{CANNOT}: the stage is in {other}, which Intact lacks")));
                }
            };
        let request = || {
            let request = web.http.put(&url).body(file.clone());
            header.iter().fold(request, |request, (name, value)| request.header(*name, value))
        };
        web::transfer(request, CANNOT).await.map(drop)
    }
}

pub(super) struct Stage {
    name: String,
    /// The login whose session has it.
    pub login: u32,
    loads: u64,
}

/// The files of one load, in a folder of their own.
pub(super) struct Folder {
    location: String,
    pub files: usize,
    sending: Option<Task<()>>,
}

impl Stage {
    /// Storage encrypts its files, so the client need not.
    pub fn create(link: &mut Link, schema: &str) -> Result<Self> {
        let name = format!("INTACT_{:016X}", fastrand::u64(..));
        link.run(&format!("USE SCHEMA {}", Snowflake.quote(schema)))?;
        link.run_in_session(&format!("CREATE TEMPORARY STAGE {name} ENCRYPTION = (TYPE = 'SNOWFLAKE_SSE')"))?;
        Ok(Self { name, login: link.logins, loads: 0 })
    }

    pub fn folder(&mut self) -> Folder {
        self.loads += 1;
        Folder { location: format!("@{}/{}/", self.name, self.loads), files: 0, sending: None }
    }
}

impl Folder {
    /// Waits until its files are up.
    pub fn settle(&mut self, link: &Link) -> Result<()> {
        self.sending.take().map_or(Ok(()), |task| task.wait(&link.cancel))
    }

    /// The file goes up while the next is made.
    pub fn put(&mut self, link: &mut Link, file: Bytes) -> Result<()> {
        self.settle(link)?;
        self.files += 1;
        let name = format!("{}.parquet", self.files);
        let put = format!("PUT 'file:///intact/{name}' {} AUTO_COMPRESS = FALSE OVERWRITE = TRUE", self.location);
        let answer = link.run_in_session(&put)?;
        if answer.encryption_material.get("queryStageMasterKey").is_some_and(|key| !key.is_null()) {
            return Err(Error::failed(format!("{CANNOT}: the account demands that clients encrypt them")));
        }
        self.sending = Some(Web::shared()?.start(answer.stage_info.ok_or_else(odd_answer)?.put(name, file)));
        Ok(())
    }

    /// Loads the files and removes them. `start` is the statement up to its `FROM`. Says how many rows they had.
    pub fn copy(mut self, link: &mut Link, start: &str) -> Result<u64> {
        self.settle(link)?;
        let answer = link.run_in_session(&format!("{start} FROM {}) {OPTIONS}", self.location))?;
        let files = answer.named(["status", "rows_parsed", "rows_loaded", "first_error"], &link.cancel)?;
        if let Some([status, .., why]) =
            files.iter().find(|[status, parsed, loaded, _]| status != "LOADED" || parsed != loaded)
        {
            return Err(Error::failed(format!("a staged file was not loaded whole: {status} {why}")));
        }
        if files.len() != self.files {
            return Err(Error::failed(format!("{} files were staged, and {} were loaded", self.files, files.len())));
        }
        files.iter().map(|[_, _, rows, _]| rows.parse::<u64>().map_err(|_| odd_answer())).sum()
    }
}
