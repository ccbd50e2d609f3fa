//! The greeting, the start of TLS, and the password.

use mysql_common::collations::CollationId;
use mysql_common::constants::CapabilityFlags;
use mysql_common::packets::{AuthPlugin, AuthSwitchRequest, HandshakePacket, HandshakeResponse, SslRequest};

use super::Settings;
use super::link::{Fault, Link, MAX_PACKET_BYTES, packet, parse};

pub(super) const CAPABILITIES: CapabilityFlags = CapabilityFlags::CLIENT_PROTOCOL_41
    .union(CapabilityFlags::CLIENT_LONG_PASSWORD)
    .union(CapabilityFlags::CLIENT_LONG_FLAG)
    .union(CapabilityFlags::CLIENT_SECURE_CONNECTION)
    .union(CapabilityFlags::CLIENT_PLUGIN_AUTH)
    .union(CapabilityFlags::CLIENT_CONNECT_WITH_DB)
    .union(CapabilityFlags::CLIENT_TRANSACTIONS)
    .union(CapabilityFlags::CLIENT_LOCAL_FILES)
    .union(CapabilityFlags::CLIENT_MULTI_STATEMENTS)
    .union(CapabilityFlags::CLIENT_MULTI_RESULTS);

/// What `caching_sha2_password` says if it knows the password already, and if it needs all of it.
const IS_CACHED: &[u8] = &[1, 3];
const WANTS_PASSWORD: &[u8] = &[1, 4];
const SEND_PUBLIC_KEY: &[u8] = &[2];
/// What fits under the smallest key that a server makes.
const MAX_ENCRYPTED_BYTES: usize = 214;

/// Gives the link and the session's id.
pub(super) fn log_in(settings: &Settings) -> Result<(Link, u32), Fault> {
    let mut link = Link::open(settings)?;
    let greeting = parse::<HandshakePacket<'_>>(link.receive()?, ())?.into_owned();
    let (mut capabilities, mut is_private) = (CAPABILITIES, settings.socket.is_some());
    match &settings.tls {
        Some(config) if greeting.capabilities().contains(CapabilityFlags::CLIENT_SSL) => {
            capabilities |= CapabilityFlags::CLIENT_SSL;
            let collation = CollationId::UTF8MB4_GENERAL_CI as u8;
            link.send(&packet(&SslRequest::new(capabilities, MAX_PACKET_BYTES, collation)))?;
            (link, is_private) = (link.encrypt(config.clone(), &settings.host)?, true);
        }
        Some(_) if !settings.tls_optional => return Err(Fault::Unusable("the server offers no TLS".to_owned())),
        _ => {}
    }
    let plugin = greeting.auth_plugin().filter(|plugin| *plugin == AuthPlugin::CachingSha2Password);
    let (plugin, mut nonce) = (plugin.unwrap_or(AuthPlugin::MysqlNativePassword), greeting.nonce());
    link.send(&packet(&HandshakeResponse::new(
        Some(proof(settings, &plugin, &nonce)?),
        // This only chooses utf8mb4.
        (8, 0, 0),
        Some(settings.user.as_bytes()),
        Some(settings.database.as_bytes()),
        Some(plugin),
        capabilities,
        None,
        MAX_PACKET_BYTES,
    )))?;
    loop {
        let answer = match link.receive()? {
            [0, ..] => return Ok((link, greeting.connection_id())),
            IS_CACHED => continue,
            WANTS_PASSWORD if is_private => terminated(settings),
            WANTS_PASSWORD => SEND_PUBLIC_KEY.to_vec(),
            [1, key @ ..] if key.starts_with(b"-----BEGIN ") => encrypted(settings, &nonce, key)?,
            // The shortest form of the request below.
            [0xfe] => proof(settings, &AuthPlugin::MysqlOldPassword, &nonce)?,
            switch => {
                let switch = parse::<AuthSwitchRequest<'_>>(switch, ())?;
                nonce = switch.plugin_data().to_vec();
                proof(settings, &switch.auth_plugin(), &nonce)?
            }
        };
        link.send(&answer)?;
    }
}

fn terminated(settings: &Settings) -> Vec<u8> {
    [settings.password.as_bytes(), b"\0"].concat()
}

fn encrypted(settings: &Settings, nonce: &[u8], key: &[u8]) -> Result<Vec<u8>, Fault> {
    let masked: Vec<u8> = terminated(settings).iter().zip(nonce.iter().cycle()).map(|(own, mask)| own ^ mask).collect();
    if masked.len() > MAX_ENCRYPTED_BYTES {
        return Err(Fault::Unusable("a password this long can be sent only under TLS".to_owned()));
    }
    // The library panics at a key that it cannot use.
    std::panic::catch_unwind(|| mysql_common::crypto::encrypt(&masked, key))
        .map_err(|_| Fault::Unusable("the server's public key cannot be used, so the password needs TLS".to_owned()))
}

fn proof(settings: &Settings, plugin: &AuthPlugin<'_>, nonce: &[u8]) -> Result<Vec<u8>, Fault> {
    let name = String::from_utf8_lossy(plugin.as_bytes());
    match plugin {
        AuthPlugin::CachingSha2Password | AuthPlugin::MysqlNativePassword => {
            Ok(plugin.gen_data(Some(&settings.password), nonce).as_ref().map(packet).unwrap_or_default())
        }
        AuthPlugin::MysqlClearPassword if settings.allows_cleartext => Ok(terminated(settings)),
        AuthPlugin::MysqlClearPassword => Err(Fault::Unusable(
            "the server wants the password in the clear, which needs enable-cleartext-plugin=true".to_owned(),
        )),
        _ => Err(Fault::Unusable(format!(
            "the user signs in by {name}, and Intact by caching_sha2_password, mysql_native_password or in the clear"
        ))),
    }
}
