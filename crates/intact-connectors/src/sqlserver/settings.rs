//! A URL or an ADO.NET connection string, as the driver's settings.

use std::collections::HashMap;

use connection_string::AdoNetString;
use intact_core::{Error, Result};
use mssql_tds::connection::client_context::{ClientContext, TdsAuthenticationMethod};
use mssql_tds::core::{EncryptionOptions, EncryptionSetting};
use mssql_tds::message::login_options::ApplicationIntent;

use super::entra::{Credential, Entra};
use crate::url;

/// Each setting's name with its other spellings, all in lower case and without blanks or underscores.
const NAMES: [&str; 17] = [
    "host server datasource address addr networkaddress",
    "port",
    "instance instancename",
    "database dbname initialcatalog",
    "user userid uid",
    "password pwd",
    "encrypt",
    "trustservercertificate",
    "hostnameincertificate",
    "servercertificate",
    "authentication",
    "accesstoken",
    "integratedsecurity trustedconnection",
    "applicationintent",
    "applicationname app",
    "connecttimeout connectiontimeout timeout",
    "multisubnetfailover",
];
/// What other programs' connection strings hold, and means nothing here.
const IGNORED: &str = "persistsecurityinfo multipleactiveresultsets pooling minpoolsize maxpoolsize commandtimeout \
    connectretrycount connectretryinterval packetsize workstationid driver provider enlist";
/// The most that the protocol allows with TLS.
const PACKET_BYTES: u16 = 16_368;

/// It has no `Debug`, since it holds secrets.
#[derive(Clone)]
pub(crate) struct Settings {
    pub label: String,
    pub(super) data_source: String,
    pub(super) context: ClientContext,
}

/// Reads the environment.
pub(super) type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

struct Given(HashMap<&'static str, String>);

impl Given {
    fn take(&mut self, name: &str) -> Option<String> {
        self.0.remove(name).filter(|value| !value.is_empty())
    }

    /// The meaning of the first choice that has the value among its spellings.
    fn choose<T: Clone>(&mut self, name: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        let Some(value) = self.take(name).as_deref().map(squeeze) else { return Ok(None) };
        let chosen = choices.iter().find(|(spellings, _)| spellings.split(' ').any(|spelling| spelling == value));
        chosen.map(|(_, meaning)| Some(meaning.clone())).ok_or_else(|| {
            let known: Vec<&str> = choices.iter().filter_map(|(spellings, _)| spellings.split(' ').next()).collect();
            Error::usage(format!("the setting `{name}` is not one of {}", known.join(", ")))
        })
    }

    fn flag(&mut self, name: &str) -> Result<Option<bool>> {
        self.choose(name, &[("true yes 1 sspi", true), ("false no 0", false)])
    }
}

fn squeeze(name: &str) -> String {
    name.to_ascii_lowercase().replace([' ', '_', '-'], "")
}

impl Settings {
    pub fn parse(text: &str, is_url: bool) -> Result<Self> {
        Self::read(text, is_url, &|name| std::env::var(name).ok().filter(|value| !value.is_empty()))
    }

    pub(super) fn read(text: &str, is_url: bool, variables: Variables<'_>) -> Result<Self> {
        let pairs = if is_url { url::settings(text)? } else { ado_pairs(text)? };
        let mut given = Given(HashMap::new());
        for (name, value) in pairs {
            let squeezed = squeeze(&name);
            match NAMES
                .iter()
                .find(|names| names.split(' ').any(|known| known == squeezed))
                .and_then(|names| names.split(' ').next())
            {
                Some(name) => drop(given.0.insert(name, value)),
                None if IGNORED.split_whitespace().any(|known| known == squeezed) => {}
                // In a connection string it may be a piece of a password that lacks its quotes.
                None if !is_url => return Err(malformed("it has an unknown keyword")),
                None => return Err(url::unknown_parameter(&squeezed, NAMES.iter().flat_map(|names| names.split(' ')))),
            }
        }
        let server = given.take("host").ok_or_else(|| Error::usage("the SQL Server's host is not given"))?;
        let mut server = server.strip_prefix("tcp:").unwrap_or(&server).to_owned();
        server.extend(given.take("instance").map(|name| format!("\\{name}")));
        server.extend(given.take("port").map(|port| format!(",{port}")));
        let data_source = format!("tcp:{server}");

        let mut context = ClientContext::with_data_source(&data_source);
        context.database = given.take("database").unwrap_or_default();
        context.application_name = given.take("applicationname").unwrap_or_else(|| "intact".to_owned());
        context.packet_size = PACKET_BYTES;
        // A session that the driver revived would have lost its snapshot and its locks unseen.
        context.connect_retry_count = 0;
        if let Some(seconds) = given.take("connecttimeout") {
            context.connect_timeout =
                seconds.parse().map_err(|_| Error::usage("the connect timeout is not a number of seconds"))?;
        }
        context.multi_subnet_failover = given.flag("multisubnetfailover")?;
        let intents = [("readwrite", ApplicationIntent::ReadWrite), ("readonly", ApplicationIntent::ReadOnly)];
        context.application_intent =
            given.choose("applicationintent", &intents)?.unwrap_or(ApplicationIntent::ReadWrite);
        let modes = [
            ("true yes mandatory", EncryptionSetting::Required),
            ("strict", EncryptionSetting::Strict),
            ("false no optional", EncryptionSetting::PreferOff),
        ];
        context.encryption_options = EncryptionOptions {
            mode: given.choose("encrypt", &modes)?.unwrap_or(EncryptionSetting::Required),
            trust_server_certificate: given.flag("trustservercertificate")?.unwrap_or(false),
            host_name_in_cert: given.take("hostnameincertificate"),
            server_certificate: given.take("servercertificate").map(Into::into),
        };
        let user = sign_in(&mut given, &mut context, variables)?.map(|user| format!("{user}@")).unwrap_or_default();
        Ok(Self {
            label: format!("sqlserver://{user}{}/{}", server.replace(',', ":"), context.database),
            data_source,
            context,
        })
    }
}

/// Says who signs in, where that is a name.
fn sign_in(given: &mut Given, context: &mut ClientContext, from_environment: Variables<'_>) -> Result<Option<String>> {
    use TdsAuthenticationMethod as Method;
    let methods = [
        ("sqlpassword", Method::Password),
        ("activedirectoryserviceprincipal", Method::ActiveDirectoryServicePrincipal),
        ("activedirectorymanagedidentity activedirectorymsi", Method::ActiveDirectoryManagedIdentity),
        ("activedirectoryazcli azurecli", Method::ActiveDirectoryDefault),
    ];

    let (method, user, password) =
        (given.choose("authentication", &methods)?, given.take("user"), given.take("password"));
    let lacks = |what: &str| Error::usage(format!("the SQL Server sign-in lacks {what}"));
    if given.flag("integratedsecurity")? == Some(true) {
        return Err(
            Error::usage("Windows authentication is not supported").with_help("use a SQL login, or Microsoft Entra ID")
        );
    }
    let credential = match (method.clone().unwrap_or(Method::Password), given.take("accesstoken")) {
        (_, Some(token)) => {
            (context.tds_authentication_method, context.access_token) = (Method::AccessToken, Some(token));
            return Ok(None);
        }
        (Method::ActiveDirectoryServicePrincipal, _) => Credential::Secret {
            client: user
                .clone()
                .or_else(|| from_environment("AZURE_CLIENT_ID"))
                .ok_or_else(|| lacks("the client id, as its user"))?,
            secret: password
                .or_else(|| from_environment("AZURE_CLIENT_SECRET"))
                .ok_or_else(|| lacks("the secret, as its password"))?,
        },
        (Method::ActiveDirectoryManagedIdentity, _) => Credential::Managed { client: user.clone() },
        (Method::ActiveDirectoryDefault, _) => Credential::Cli,
        _ => {
            context.user_name =
                user.clone().ok_or_else(|| lacks("a user").with_help("give one, or choose an `authentication`"))?;
            context.password = password.or_else(|| from_environment("SQLCMDPASSWORD")).unwrap_or_default();
            return Ok(user);
        }
    };
    context.tds_authentication_method = method.unwrap_or(Method::Password);
    context
        .auth_method_map
        .insert(context.tds_authentication_method.clone(), Box::new(Entra::new(credential, from_environment)));
    Ok(user)
}

fn malformed(why: &str) -> Error {
    Error::usage(format!("the connection string is malformed: {why}"))
        .with_help("the form is Server=HOST,PORT;Database=NAME;User ID=USER; put a value that holds ; in double quotes")
}

fn ado_pairs(text: &str) -> Result<Vec<(String, String)>> {
    let pairs: AdoNetString = text.parse().map_err(|_| malformed("it is not KEYWORD=VALUE pairs"))?;
    Ok(pairs.iter().map(|(name, value)| (name.clone(), value.clone())).collect())
}
