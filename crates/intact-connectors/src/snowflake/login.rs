//! What a login sends.

use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{KeyPair, RSA_PKCS1_SHA256, RsaKeyPair};
use base64::prelude::*;
use intact_core::{Error, Result};
use pkcs8::{EncryptedPrivateKeyInfoRef, SecretDocument};
use serde_json::{Value, json};

use super::Settings;

/// A signed token is for one login.
const SIGNED_SECONDS: i64 = 120;

#[derive(Clone)]
pub(super) enum Credentials {
    Password(String),
    Key {
        file: String,
        passphrase: Option<String>,
    },
    Token {
        kind: &'static str,
        token: String,
    },
    /// It is read for each login, since whoever wrote it may renew it.
    TokenFile {
        kind: &'static str,
        file: String,
    },
}

fn read(file: &str) -> Result<String> {
    std::fs::read_to_string(file).map_err(crate::files::at(file.as_ref()))
}

fn private_key(file: &str, passphrase: Option<&str>) -> Result<RsaKeyPair> {
    let unfit = || {
        Error::usage(format!("{file} is not an RSA private key of at least 2048 bits in PEM"))
            .with_help("name the file that `openssl pkcs8 -topk8` has written")
    };
    let text = read(file)?;
    let (label, document) = SecretDocument::from_pem(text.trim()).map_err(|_| unfit())?;
    let key = match label {
        "RSA PRIVATE KEY" => RsaKeyPair::from_der(document.as_bytes()),
        "ENCRYPTED PRIVATE KEY" => {
            let sealed = EncryptedPrivateKeyInfoRef::try_from(document.as_bytes()).map_err(|_| unfit())?;
            let opened = passphrase.and_then(|passphrase| sealed.decrypt(passphrase).ok()).ok_or_else(|| {
                Error::usage(format!("{file} is encrypted, and its passphrase is missing or wrong"))
                    .with_help("give it in PRIVATE_KEY_PASSPHRASE")
            })?;
            RsaKeyPair::from_pkcs8(opened.as_bytes())
        }
        _ => RsaKeyPair::from_pkcs8(document.as_bytes()),
    };
    key.map_err(|_| unfit())
}

fn signed_token(settings: &Settings, key: &RsaKeyPair) -> Result<String> {
    let unsigned = |_| Error::failed("the private key cannot sign");
    let public = key.public_key().as_der().map_err(unsigned)?;
    let fingerprint = BASE64_STANDARD.encode(digest(&SHA256, public.as_ref()));
    let (subject, now) = (format!("{}.{}", settings.account, settings.user.to_uppercase()), jiff::Timestamp::now());
    let claims = json!({
        "iss": format!("{subject}.SHA256:{fingerprint}"),
        "sub": subject,
        "iat": now.as_second(),
        "exp": now.as_second() + SIGNED_SECONDS,
    });
    let parts = [json!({"alg": "RS256", "typ": "JWT"}), claims];
    let signed = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let mut signature = vec![0; key.public_modulus_len()];
    key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature).map_err(unsigned)?;
    Ok(format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature)))
}

pub(super) fn request(settings: &Settings) -> Result<Value> {
    let (authenticator, field, secret) = match &settings.credentials {
        Credentials::Password(password) => ("SNOWFLAKE", "PASSWORD", password.clone()),
        Credentials::Key { file, passphrase } => {
            ("SNOWFLAKE_JWT", "TOKEN", signed_token(settings, &private_key(file, passphrase.as_deref())?)?)
        }
        Credentials::Token { kind, token } => (*kind, "TOKEN", token.clone()),
        Credentials::TokenFile { kind, file } => (*kind, "TOKEN", read(file)?.trim().to_owned()),
    };
    Ok(json!({"data": {
        // Only a driver that the server knows is given Arrow, and JSON results round floats.
        "CLIENT_APP_ID": "Go",
        "CLIENT_APP_VERSION": "1.17.0",
        "CLIENT_ENVIRONMENT": {"APPLICATION": "Intact", "OS": std::env::consts::OS},
        "ACCOUNT_NAME": settings.account,
        "LOGIN_NAME": settings.user,
        "AUTHENTICATOR": authenticator,
        field: secret,
        // An account or a user may have other defaults, which would change names or values.
        "SESSION_PARAMETERS": {
            "ABORT_DETACHED_QUERY": true,
            "AUTOCOMMIT": true,
            "BINARY_INPUT_FORMAT": "HEX",
            "CLIENT_RESULT_CHUNK_SIZE": 48,
            "CLIENT_VALIDATE_DEFAULT_PARAMETERS": true,
            "DATE_INPUT_FORMAT": "AUTO",
            "ERROR_ON_NONDETERMINISTIC_MERGE": true,
            "GEOGRAPHY_OUTPUT_FORMAT": "EWKB",
            "GEOMETRY_OUTPUT_FORMAT": "EWKB",
            "GO_QUERY_RESULT_FORMAT": "ARROW",
            "JSON_INDENT": 0,
            "LOCK_TIMEOUT": 600,
            "QUOTED_IDENTIFIERS_IGNORE_CASE": false,
            "ROWS_PER_RESULTSET": 0,
            "TIME_INPUT_FORMAT": "AUTO",
            "TIMESTAMP_INPUT_FORMAT": "AUTO",
            "TIMESTAMP_TZ_OUTPUT_FORMAT": "YYYY-MM-DD HH24:MI:SS.FF9TZH:TZM",
            "TIMEZONE": "UTC",
        },
    }}))
}
