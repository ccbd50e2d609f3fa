//! Certificate checks, with the meanings that PostgreSQL's and MySQL's own clients give their modes.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use intact_core::{Error, Result};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, aws_lc_rs};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use x509_cert::der::Decode;
use x509_cert::der::oid::db::{rfc4519, rfc5280};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verify {
    Nothing,
    Issuer,
    IssuerAndName,
}

/// Without `roots`, the system's are trusted. `identity` is a client certificate's file and its key's.
pub(crate) fn config(
    verify: Verify,
    roots: Option<&Path>,
    identity: Option<(PathBuf, PathBuf)>,
    binds_channel: bool,
) -> Result<ClientConfig> {
    let trusted = match roots {
        _ if verify == Verify::Nothing => Vec::new(),
        Some(path) => certificates(path)?,
        None => rustls_native_certs::load_native_certs().certs,
    };
    let mut store = RootCertStore::empty();
    store.add_parsable_certificates(trusted.iter().cloned());
    let provider = aws_lc_rs::default_provider();
    let algorithms = provider.signature_verification_algorithms;
    let verifier =
        Verifier { verify, trusted, store, algorithms, signatures: binds_channel || verify != Verify::Nothing };
    let builder = ClientConfig::builder_with_provider(Arc::new(provider))
        .with_safe_default_protocol_versions()
        .map_err(Error::failed)?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    Ok(match identity {
        Some((certificate, key)) => {
            let private = PrivateKeyDer::from_pem_file(&key).map_err(|error| unreadable(&key, error))?;
            builder
                .with_client_auth_cert(certificates(&certificate)?, private)
                .map_err(|error| unreadable(&key, error))?
        }
        None => builder.with_no_client_auth(),
    })
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let all: Result<Vec<_>, _> = CertificateDer::pem_file_iter(path).and_then(Iterator::collect);
    Some(all.map_err(|error| unreadable(path, error))?)
        .filter(|all| !all.is_empty())
        .ok_or_else(|| unreadable(path, "it holds no certificate"))
}

pub(crate) fn unreadable(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::failed(format!("cannot use the certificate or key {}: {cause}", path.display()))
        .with_help("it must be a PEM file, with no passphrase")
}

#[derive(Debug)]
struct Verifier {
    verify: Verify,
    trusted: Vec<CertificateDer<'static>>,
    store: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
    /// Where any certificate will do, its signature proves nothing, and old forms of it need not be parsed.
    signatures: bool,
}

/// libpq goes by the common name of a certificate that lists no other names.
fn has_only_common_name(certificate: &x509_cert::Certificate, host: &str) -> bool {
    let facts = &certificate.tbs_certificate;
    let mut names = facts.subject.0.iter().flat_map(|name| name.0.iter()).filter(|part| part.oid == rfc4519::CN);
    !facts.extensions.iter().flatten().any(|extension| extension.extn_id == rfc5280::ID_CE_SUBJECT_ALT_NAME)
        && names.any(|name| name.value.value().eq_ignore_ascii_case(host.as_bytes()))
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if self.verify == Verify::Nothing {
            return Ok(ServerCertVerified::assertion());
        }
        let parsed = ParsedCertificate::try_from(certificate)?;
        let fields = x509_cert::Certificate::from_der(certificate).map_err(|_| CertificateError::BadEncoding)?;
        if self.trusted.contains(certificate) {
            // A self-signed certificate that is its own root.
            if fields.tbs_certificate.validity.not_after.to_unix_duration().as_secs() < now.as_secs() {
                return Err(CertificateError::Expired.into());
            }
        } else {
            rustls::client::verify_server_cert_signed_by_trust_anchor(
                &parsed,
                &self.store,
                intermediates,
                now,
                self.algorithms.all,
            )?;
        }
        if self.verify == Verify::IssuerAndName && !has_only_common_name(&fields, &host.to_str()) {
            rustls::client::verify_server_name(&parsed, host)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.if_it_counts(rustls::crypto::verify_tls12_signature(message, certificate, signed, &self.algorithms))
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.if_it_counts(rustls::crypto::verify_tls13_signature(message, certificate, signed, &self.algorithms))
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

impl Verifier {
    fn if_it_counts(
        &self,
        checked: Result<HandshakeSignatureValid, rustls::Error>,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        if self.signatures { checked } else { Ok(HandshakeSignatureValid::assertion()) }
    }
}

/// The hash of a server's certificate by which a sign-in is bound to its channel, where RFC 5929 gives it one.
#[cfg(feature = "postgres")]
pub(crate) fn end_point(certificate: &[u8]) -> Option<Vec<u8>> {
    use sha2::{Digest, Sha256, Sha384, Sha512};
    use x509_cert::der::oid::db::rfc5912 as known;
    Some(
        match <x509_cert::Certificate as x509_cert::der::Decode>::from_der(certificate).ok()?.signature_algorithm.oid {
            known::SHA_1_WITH_RSA_ENCRYPTION | known::SHA_256_WITH_RSA_ENCRYPTION | known::ECDSA_WITH_SHA_256 => {
                Sha256::digest(certificate).to_vec()
            }
            known::SHA_384_WITH_RSA_ENCRYPTION | known::ECDSA_WITH_SHA_384 => Sha384::digest(certificate).to_vec(),
            known::SHA_512_WITH_RSA_ENCRYPTION => Sha512::digest(certificate).to_vec(),
            _ => return None,
        },
    )
}
