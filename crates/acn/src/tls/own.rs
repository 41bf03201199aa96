//! The user's own certificate for browsers and WebDAV clients, which some other program renews.

use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;

use super::{PROVIDER, ServerTls, TlsError};

const MAX_FILE_BYTES: u64 = 1 << 20;

/// Two PEM files, which may be one and the same.
#[derive(Debug, Clone)]
pub struct OwnCertificate {
    /// The certificate, then those that vouch for it.
    pub chain: PathBuf,
    /// Its private key.
    pub key: PathBuf,
}

impl OwnCertificate {
    /// Has `tls` show the certificate that the files now hold, and says whether it is a new one. Blocks.
    pub fn install(&self, tls: &ServerTls) -> Result<bool, TlsError> {
        let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&read(&self.chain)?).collect();
        let chain = chain.ok().filter(|chain| !chain.is_empty());
        let chain = chain.ok_or_else(|| unusable(&self.chain, "it holds no certificate"))?;
        let key = PrivateKeyDer::from_pem_slice(&read(&self.key)?);
        let key =
            key.map_err(|_| unusable(&self.key, "it holds no private key, or one under a passphrase"))?;
        let certified = CertifiedKey::from_der(chain, key, &PROVIDER).map_err(|cause| match cause {
            rustls::Error::InconsistentKeys(_) => unusable(&self.key, "it is not the certificate's key"),
            cause => unusable(&self.key, cause),
        })?;
        Ok(tls.show(certified))
    }

    /// Installs each renewal, for ever. While the files are half written or wrong, the last good pair stays.
    pub async fn follow(self, tls: ServerTls, interval: Duration) {
        let mut complaint = None;
        loop {
            tokio::time::sleep(interval).await;
            let (files, tls) = (self.clone(), tls.clone());
            let Ok(outcome) = tokio::task::spawn_blocking(move || files.install(&tls)).await else { return };
            let before = std::mem::replace(&mut complaint, outcome.as_ref().err().map(ToString::to_string));
            match outcome {
                Ok(true) => tracing::info!(file = %self.chain.display(), "loaded a renewed certificate"),
                Err(error) if complaint != before => tracing::warn!(%error, "keeping the old certificate"),
                _ => {}
            }
        }
    }
}

fn read(path: &Path) -> Result<Vec<u8>, TlsError> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MAX_FILE_BYTES).read_to_end(&mut bytes));
    read.map_err(|cause| unusable(path, cause))?;
    // Windows editors put a byte-order mark before the first line.
    Ok(bytes.strip_prefix(b"\xef\xbb\xbf").map(<[u8]>::to_vec).unwrap_or(bytes))
}

fn unusable(path: &Path, cause: impl Display) -> TlsError {
    TlsError::Own { path: path.to_owned(), cause: cause.to_string() }
}
