//! Deciding which certificates to accept.

use std::sync::{Arc, OnceLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{Resumption, verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use super::{NODE_PROTOCOL, PROVIDER};
use crate::PublicKey;

/// How a certificate's SubjectPublicKeyInfo starts when the key is Ed25519 (RFC 8410).
const ED25519_KEY_INFO: &[u8] = b"\x30\x2a\x30\x05\x06\x03\x2b\x65\x70\x03\x21\x00";

static SYSTEM_ROOTS: OnceLock<RootCertStore> = OnceLock::new();

/// Reads the system's roots, which most nodes never need.
pub(crate) async fn load_system_roots() {
    let load = || {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        roots
    };
    // If the runtime is shutting down the roots stay unloaded, and no ordinary certificate passes.
    let _ = tokio::task::spawn_blocking(move || SYSTEM_ROOTS.get_or_init(load)).await;
}

/// The node key that a connection asks for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Pin {
    Key(PublicKey),
    AnyNode,
}

/// Accepts a certificate that passes any one of its rules.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Verifier {
    pub(crate) pin: Option<Pin>,
    pub(crate) system_roots: bool,
    pub(crate) anything: bool,
}

impl Verifier {
    /// Whether a refusal may be due only to [`load_system_roots`] not having run.
    pub(crate) fn lacks_roots(&self) -> bool {
        self.system_roots && SYSTEM_ROOTS.get().is_none()
    }

    pub(crate) fn into_config(self) -> Result<Arc<ClientConfig>, Error> {
        let mut config = ClientConfig::builder_with_provider(PROVIDER.clone())
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(self))
            .with_no_client_auth();
        config.resumption = Resumption::disabled();
        config.alpn_protocols.extend(self.pin.map(|_| NODE_PROTOCOL.to_vec()));
        config.alpn_protocols.push(b"http/1.1".to_vec());
        Ok(Arc::new(config))
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let certificate = ParsedCertificate::try_from(certificate)?;
        // Only the key counts for a pin: no name, and no date that a wrong clock could spoil.
        let pinned = match (self.pin, certificate.subject_public_key_info().strip_prefix(ED25519_KEY_INFO)) {
            (Some(Pin::Key(expected)), Some(key)) => key == expected.as_bytes(),
            (Some(Pin::AnyNode), Some(_)) => true,
            _ => false,
        };
        if !pinned && !self.anything {
            let roots =
                SYSTEM_ROOTS.get().filter(|_| self.system_roots).ok_or(CertificateError::UnknownIssuer)?;
            let algorithms = PROVIDER.signature_verification_algorithms.all;
            verify_server_cert_signed_by_trust_anchor(&certificate, roots, intermediates, now, algorithms)?;
            verify_server_name(&certificate, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &PROVIDER.signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &PROVIDER.signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        PROVIDER.signature_verification_algorithms.supported_schemes()
    }
}
