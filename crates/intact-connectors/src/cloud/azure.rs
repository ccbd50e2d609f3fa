//! Two requests that the library makes otherwise. Its rename is a copy, which is not atomic; and its delete is a batch,
//! which OneLake does not take.

use std::path::Path;
use std::time::Duration;

use http::{Request, StatusCode};
use intact_core::{Error, Result};
use object_store::ClientOptions;
use object_store::azure::{AzureAuthorizer, AzureCredential, AzureCredentialProvider, MicrosoftAzureBuilder};
use object_store::client::{HttpClient, HttpConnector, HttpRequestBody, ReqwestConnector};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::Bucket;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'_').remove(b'-');
const ATTEMPTS: u32 = 30;

pub(super) struct Account {
    client: HttpClient,
    credentials: AzureCredentialProvider,
    name: String,
    /// The one for blobs.
    endpoint: String,
}

impl Account {
    pub fn new(builder: MicrosoftAzureBuilder, name: String, endpoint: &str) -> object_store::Result<Self> {
        let options = ClientOptions::new().with_allow_http(endpoint.starts_with("http://"));
        Ok(Self {
            client: ReqwestConnector::default().connect(&options)?,
            credentials: builder.build()?.credentials().clone(),
            name,
            endpoint: endpoint.to_owned(),
        })
    }

    /// Sends a request until it is done or turned down, and gives the answer.
    fn send(
        &self,
        bucket: &Bucket,
        path: &Path,
        request: impl Fn(&AzureCredential) -> http::request::Builder,
    ) -> Result<StatusCode> {
        let mut last = "no answer".to_owned();
        for attempt in 0..ATTEMPTS {
            let credential = bucket.ask(path, self.credentials.get_credential())?;
            let mut request = request(&credential).body(HttpRequestBody::empty()).map_err(Error::failed)?;
            AzureAuthorizer::new(&credential, &self.name).try_authorize(&mut request).map_err(Error::failed)?;
            match bucket.wait(self.client.execute(request))?.map(|answer| answer.status()) {
                Ok(status) if !status.is_server_error() && status != StatusCode::TOO_MANY_REQUESTS => {
                    return Ok(status);
                }
                Ok(status) => last = status.to_string(),
                Err(_) => {}
            }
            bucket.cancel.sleep(Duration::from_millis(100 << attempt.min(7)))?;
        }
        Err(bucket.failure(path, &format!("{ATTEMPTS} requests for it got {last}")))
    }

    pub fn delete(&self, bucket: &Bucket, file: &Path) -> Result<()> {
        let url = format!("{}{}", self.endpoint, spelled(bucket, file)?);
        match self.send(bucket, file, |_| Request::delete(&url))? {
            status if status.is_success() || status == StatusCode::NOT_FOUND => Ok(()),
            status => Err(bucket.failure(file, &format!("the request to delete it got {status}"))),
        }
    }
}

fn spelled(bucket: &Bucket, file: &Path) -> Result<String> {
    Ok(utf8_percent_encode(&format!("/{}/{}", bucket.address.bucket, bucket.key(file)?), ESCAPED).to_string())
}

#[cfg(feature = "fabric-mirror")]
impl Bucket {
    pub fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        let account = self.login.azure.as_ref().ok_or_else(|| Error::usage("this storage cannot rename a file"))?;
        let (url, source) = (account.endpoint.replace(".blob.", ".dfs.") + &spelled(self, to)?, spelled(self, from)?);
        let status = account.send(self, to, |credential| {
            let mut source = source.clone();
            if let AzureCredential::SASToken(pairs) = credential {
                let pair =
                    |(name, value): &(_, String)| format!("{name}={}", utf8_percent_encode(value, NON_ALPHANUMERIC));
                source = format!("{source}?{}", Vec::from_iter(pairs.iter().map(pair)).join("&"));
            }
            Request::put(&url)
                .header("x-ms-rename-source", source)
                .header("if-none-match", "*")
                .header("content-length", 0)
        })?;
        // An earlier attempt may have done it, and only its answer been lost.
        if status.is_success() || self.look(from).map(|()| self.stamp(from))?.is_none() {
            return Ok(());
        }
        Err(self.failure(to, &format!("the rename to it got {status}")))
    }
}
