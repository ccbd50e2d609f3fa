//! Each cloud's client, with the settings that its own tools take from the environment.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use intact_core::{Error, Result};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Amazon};
use object_store::azure::{AzureConfigKey as Azure, MicrosoftAzureBuilder};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey as Google};
use object_store::{ClientConfigKey, RetryConfig};

use super::address::{Address, Cloud};
use super::azure::Account;
use super::{Login, Service};

/// The library's own limit is too short for a part on a slow line.
const REQUEST_TIME: &str = "5m";

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn is_plain(endpoint: &str) -> String {
    endpoint.starts_with("http://").to_string()
}

fn login<S: Service>(server: String, build: impl Fn(RetryConfig) -> object_store::Result<S>) -> Result<Login> {
    let within = |max_retries, seconds| {
        let retry = RetryConfig { max_retries, retry_timeout: Duration::from_secs(seconds), ..RetryConfig::default() };
        build(retry).map(|service| Arc::new(service) as Arc<dyn Service>).map_err(Error::usage)
    };
    Ok(Login {
        // A signature lasts for 15 minutes, and a retry has the same one.
        service: within(60, 600)?,
        impatient: within(4, 10)?,
        server,
        azure: None,
    })
}

pub(super) fn sign_in(address: &Address) -> Result<Login> {
    let login = match address.cloud {
        Cloud::Amazon => amazon(address),
        Cloud::Google => google(address),
        Cloud::Azure => azure(address),
    };
    login.map_err(|error| error.with_help(address.cloud.credentials()))
}

/// A profile's settings in one of the files of the AWS tools.
fn profile(file: &str, default: &str, section: &str) -> Result<Vec<(String, String)>> {
    let path = variable(file).map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(default)));
    let Some(path) = path.filter(|path| path.is_file()) else { return Ok(Vec::new()) };
    let all = ini::Ini::load_from_file_noescape(&path).map_err(crate::files::at(&path))?;
    let settings = all.section(Some(section)).into_iter().flat_map(ini::Properties::iter);
    Ok(settings.map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect())
}

/// The library reads no profile. What the environment sets wins.
fn with_profile(mut builder: AmazonS3Builder) -> Result<AmazonS3Builder> {
    let chosen = variable("AWS_PROFILE");
    let name = chosen.as_deref().unwrap_or("default");
    let section = if name == "default" { name.to_owned() } else { format!("profile {name}") };
    let mut settings = profile("AWS_SHARED_CREDENTIALS_FILE", ".aws/credentials", name)?;
    settings.extend(profile("AWS_CONFIG_FILE", ".aws/config", &section)?);
    let setting = |name: &str| settings.iter().find(|(own, _)| own == name).map(|(_, value)| value);
    let mut keys = vec![("region", Amazon::Region), ("endpoint_url", Amazon::Endpoint)];
    if builder.get_config_value(&Amazon::AccessKeyId).is_none() {
        let is_indirect = ["role_arn", "sso_account_id", "credential_process", "login_session"]
            .into_iter()
            .any(|it| setting(it).is_some());
        // Another identity must not be taken in its place.
        if is_indirect || (chosen.is_some() && settings.is_empty()) {
            return Err(Error::usage(format!("the AWS profile {name} is missing, or gets its keys from elsewhere"))
                .with_help(
                    "put its keys in the environment: eval \"$(aws configure export-credentials --format env)\"",
                ));
        }
        keys.push(("aws_access_key_id", Amazon::AccessKeyId));
        keys.extend([("aws_secret_access_key", Amazon::SecretAccessKey), ("aws_session_token", Amazon::Token)]);
    }
    for (name, key) in keys {
        if let Some(value) = setting(name).filter(|_| builder.get_config_value(&key).is_none()) {
            builder = builder.with_config(key, value);
        }
    }
    Ok(builder)
}

fn amazon(address: &Address) -> Result<Login> {
    let builder = with_profile(AmazonS3Builder::from_env())?.with_bucket_name(&address.bucket);
    let endpoint = builder.get_config_value(&Amazon::S3Endpoint).or(builder.get_config_value(&Amazon::Endpoint));
    let endpoint = endpoint.unwrap_or_default();
    let builder = builder
        .with_config(Amazon::Client(ClientConfigKey::AllowHttp), is_plain(&endpoint))
        .with_config(Amazon::Client(ClientConfigKey::Timeout), REQUEST_TIME)
        .with_config(Amazon::DisableBulkDelete, "true");
    login(endpoint, |retry| builder.clone().with_retry(retry).build())
}

fn google(address: &Address) -> Result<Login> {
    let builder = GoogleCloudStorageBuilder::from_env().with_bucket_name(&address.bucket);
    let endpoint = builder.get_config_value(&Google::BaseUrl).unwrap_or_default();
    let builder = builder
        .with_config(Google::Client(ClientConfigKey::AllowHttp), is_plain(&endpoint))
        .with_config(Google::Client(ClientConfigKey::Timeout), REQUEST_TIME)
        .with_config(Google::DisableBulkDelete, "true");
    login(endpoint, |retry| builder.clone().with_retry(retry).build())
}

/// What the Azure tools' own variables say of the account, which the library does not read.
fn azure_account() -> Vec<(Azure, String)> {
    let text = variable("AZURE_STORAGE_CONNECTION_STRING").unwrap_or_default();
    let field = |name: &str| {
        let mut pairs = text.split(';').filter_map(|pair| pair.split_once('='));
        pairs.find(|(own, _)| own.trim().eq_ignore_ascii_case(name)).map(|(_, value)| value.trim().to_owned())
    };
    let by_suffix = || Some(format!("https://{}.blob.{}", field("AccountName")?, field("EndpointSuffix")?));
    let endpoint = field("BlobEndpoint").or_else(by_suffix);
    let in_endpoint = || Some(endpoint.as_ref()?.split_once("://")?.1.split('.').next()?.to_owned());
    let settings = [
        (Azure::AccountName, field("AccountName").or_else(in_endpoint).or(variable("AZURE_STORAGE_ACCOUNT"))),
        (Azure::AccessKey, field("AccountKey").or(variable("AZURE_STORAGE_KEY"))),
        (Azure::SasKey, field("SharedAccessSignature")),
        (Azure::Endpoint, endpoint),
    ];
    settings.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
}

fn azure(address: &Address) -> Result<Login> {
    let mut builder = MicrosoftAzureBuilder::from_env().with_container_name(&address.bucket);
    let named = address.host.as_deref().and_then(|host| host.split('.').next());
    let mut settings = azure_account();
    if settings.iter().any(|(key, value)| *key == Azure::AccountName && named.is_some_and(|named| named != value)) {
        settings.clear();
    }
    settings.extend(
        address.host.iter().map(|host| (Azure::Endpoint, format!("https://{}", host.replace(".dfs.", ".blob.")))),
    );
    for (key, value) in settings {
        if builder.get_config_value(&key).is_none() {
            builder = builder.with_config(key, value);
        }
    }
    let account = named.map(str::to_owned).or(builder.get_config_value(&Azure::AccountName));
    let account = account.ok_or_else(|| Error::usage("neither the URL nor AZURE_STORAGE_ACCOUNT names its account"))?;
    let endpoint = builder.get_config_value(&Azure::Endpoint);
    let endpoint = endpoint.unwrap_or_else(|| format!("https://{account}.blob.core.windows.net"));
    let endpoint = endpoint.trim_end_matches('/');
    let builder = builder
        .with_account(&account)
        .with_endpoint(endpoint.to_owned())
        .with_config(Azure::Client(ClientConfigKey::AllowHttp), is_plain(endpoint))
        .with_config(Azure::Client(ClientConfigKey::Timeout), REQUEST_TIME);
    let login = login(endpoint.to_owned(), |retry| builder.clone().with_retry(retry).build())?;
    Ok(Login { azure: Some(Account::new(builder, account, endpoint).map_err(Error::usage)?), ..login })
}
