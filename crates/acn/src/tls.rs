//! TLS on the one port.
//!
//! A node asks for the certificate of its peer's node key by offering [`NODE_PROTOCOL`] in ALPN, which a
//! proxy ignores. Everyone else gets an ECDSA certificate, because browsers take no Ed25519 ones.

mod client;
mod own;
mod server;

use std::sync::{Arc, LazyLock};

use rustls::CipherSuite;
use rustls::crypto::CryptoProvider;

pub(crate) use self::client::{Pin, Verifier, load_system_roots};
pub use self::own::OwnCertificate;
pub use self::server::{ServerTls, TlsError};

const NODE_PROTOCOL: &[u8] = b"covey-node/1";

/// rustls asks its socket for 4 KiB at a time and writes 64 KiB at most; bulk data wants more of both.
pub(crate) const BUFFER_BYTES: usize = 128 << 10;

static PROVIDER: LazyLock<Arc<CryptoProvider>> = LazyLock::new(|| {
    let fastest = if has_aes_instructions() {
        CipherSuite::TLS13_AES_128_GCM_SHA256
    } else {
        CipherSuite::TLS13_CHACHA20_POLY1305_SHA256
    };
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but needs only a C compiler")]
    let mut provider = rustls::crypto::ring::default_provider();
    provider.cipher_suites.sort_by_key(|suite| suite.suite() != fastest);
    Arc::new(provider)
});

fn has_aes_instructions() -> bool {
    cfg_select! {
        any(target_arch = "x86", target_arch = "x86_64") => std::arch::is_x86_feature_detected!("aes"),
        target_arch = "aarch64" => std::arch::is_aarch64_feature_detected!("aes"),
        _ => false,
    }
}
