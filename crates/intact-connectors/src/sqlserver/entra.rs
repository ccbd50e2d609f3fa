//! Access tokens from Microsoft Entra ID.

use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use mssql_tds::connection::client_context::{EntraIdTokenFactory, TdsAuthenticationMethod};
use mssql_tds::core::TdsResult;
use parking_lot::Mutex;
use ureq::tls::{RootCerts, TlsConfig, TlsProvider};

use super::settings::Variables;

/// Entra ID's hosts in each of Azure's clouds. A secret goes to no other that a server names.
const AUTHORITIES: [&str; 5] = [
    "login.microsoftonline.com",
    "login.windows.net",
    "login.microsoftonline.us",
    "login.chinacloudapi.cn",
    "login.partner.microsoftonline.cn",
];
/// Nor does a server get a token for anything but databases.
const RESOURCES: [&str; 3] = ["database.windows.net", "database.usgovcloudapi.net", "database.chinacloudapi.cn"];
const INSTANCE_METADATA: &str = "http://169.254.169.254/metadata/identity/oauth2/token";
/// A token that the Azure CLI hands out has at least five minutes left.
const REUSED_FOR: Duration = Duration::from_secs(120);

#[derive(Clone)]
pub(super) enum Credential {
    Secret {
        client: String,
        secret: String,
    },
    /// Without a client id, the system-assigned identity.
    Managed {
        client: Option<String>,
    },
    Cli,
}

#[derive(Clone)]
pub(super) struct Entra {
    credential: Credential,
    /// From the environment: another authority, and the endpoint and header of a host that has a managed identity.
    authority: Option<String>,
    endpoint: Option<(String, String)>,
    latest: Arc<Mutex<Option<(Instant, String)>>>,
}

fn host_and_path(url: &str) -> (&str, &str) {
    let rest = url.strip_prefix("https://").unwrap_or_default();
    rest.split_once('/').unwrap_or((rest, ""))
}

fn token_in(answer: &str) -> Result<String, String> {
    let answer: serde_json::Value = serde_json::from_str(answer).map_err(|_| "the answer is not JSON".to_owned())?;
    let field = |names: [&str; 2]| names.iter().find_map(|name| answer[name].as_str()).map(str::to_owned);
    field(["access_token", "accessToken"])
        .ok_or_else(|| field(["error_description", "message"]).unwrap_or("the answer has no token".to_owned()))
}

impl Entra {
    pub fn new(credential: Credential, variable: Variables<'_>) -> Self {
        let endpoint = variable("IDENTITY_ENDPOINT").zip(variable("IDENTITY_HEADER"));
        Self { credential, authority: variable("AZURE_AUTHORITY_HOST"), endpoint, latest: Arc::default() }
    }

    /// The server names the resource, and the tenant's authority.
    fn fetch(&self, resource: &str, authority: &str) -> Result<String, String> {
        let ((resource, _), (host, path)) = (host_and_path(resource), host_and_path(authority));
        let tenant = path
            .split('/')
            .next()
            .filter(|tenant| tenant.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c)));
        let Some(tenant) = tenant.filter(|_| AUTHORITIES.contains(&host) && RESOURCES.contains(&resource)) else {
            return Err(format!("the server asks for a token from {host} for {resource}, which are not Azure's"));
        };
        let resource = format!("https://{resource}/");
        let tls = TlsConfig::builder().provider(TlsProvider::NativeTls).root_certs(RootCerts::PlatformVerifier).build();
        let config = ureq::Agent::config_builder().tls_config(tls).http_status_as_error(false).max_redirects(0);
        let config = config.timeout_global(Some(Duration::from_secs(30)));

        let answer = match &self.credential {
            Credential::Cli => return from_cli(&resource),
            Credential::Secret { client, secret } => {
                let base = self.authority.clone().unwrap_or(format!("https://{host}"));
                let scope = format!("{resource}.default");
                let form = [
                    ("grant_type", "client_credentials"),
                    ("client_id", client),
                    ("client_secret", secret),
                    ("scope", &scope),
                ];
                config
                    .build()
                    .new_agent()
                    .post(format!("{}/{tenant}/oauth2/v2.0/token", base.trim_end_matches('/')))
                    .send_form(form)
            }
            Credential::Managed { client } => {
                let agent = config.proxy(None).build().new_agent();
                // App Service and Container Apps have an endpoint of their own.
                let request = match &self.endpoint {
                    Some((url, header)) => {
                        agent.get(url).header("X-IDENTITY-HEADER", header).query("api-version", "2019-08-01")
                    }
                    None => agent.get(INSTANCE_METADATA).header("Metadata", "true").query("api-version", "2018-02-01"),
                };
                request
                    .query("resource", &resource)
                    .query_pairs(client.iter().map(|client| ("client_id", client)))
                    .call()
            }
        };
        token_in(&answer.and_then(|mut answer| answer.body_mut().read_to_string()).map_err(|error| error.to_string())?)
    }
}

fn from_cli(resource: &str) -> Result<String, String> {
    let mut command = Command::new(if cfg!(windows) { "az.cmd" } else { "az" });
    let output = command.args(["account", "get-access-token", "--output", "json", "--resource", resource]).output();
    match output.map_err(|error| format!("cannot run the Azure CLI: {error}"))? {
        output if output.status.success() => token_in(&String::from_utf8_lossy(&output.stdout)),
        output => Err(String::from_utf8_lossy(&output.stderr).trim().to_owned()),
    }
}

#[async_trait::async_trait]
impl EntraIdTokenFactory for Entra {
    async fn create_token(
        &self,
        resource: String,
        authority: String,
        _method: TdsAuthenticationMethod,
    ) -> TdsResult<Vec<u8>> {
        let mut latest = self.latest.lock();
        let (taken, token) = match latest.take().filter(|(taken, _)| taken.elapsed() < REUSED_FOR) {
            Some(fresh) => fresh,
            None => {
                let failed =
                    |why| mssql_tds::error::Error::UsageError(format!("no token from Microsoft Entra ID: {why}"));
                (Instant::now(), self.fetch(&resource, &authority).map_err(failed)?)
            }
        };
        Ok(latest.insert((taken, token)).1.encode_utf16().flat_map(u16::to_le_bytes).collect())
    }
}
