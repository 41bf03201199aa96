//! The hosted member: the directory's own [`Member`](covey_directory::member::Member) and
//! [`Gateway`](covey_directory::Gateway), behind an ABI of bytes in and bytes out.
//!
//! Every decision is made here. The host in `hosted/` keeps a table, a bucket and sockets, and lets nothing that a
//! step gives out leave before what that step wrote is durable. docs/hosted.md describes the ABI.

mod bucket;
mod codec;
mod door;
mod duties;
mod events;
#[cfg(target_family = "wasm")]
mod exports;
mod host;
mod instance;
mod login;
mod pure;
mod table;
mod watch;
mod world;

use bytes::Bytes;
use covey_directory::{Fault, Malformed, Refusal, StoreError};

use self::codec::{Reader, Writer};
use self::instance::Instance;
pub use self::table::Import;

/// The number that every request and reply begins with.
pub const VERSION: u32 = 1;

const CREATE: u32 = 1;
const DROP: u32 = 2;
const STEP: u32 = 3;
const EVALUATE: u32 = 10;
const DEPENDENCIES: u32 = 11;
const TRANSLATE: u32 = 29;

/// Why a call has no result. It displays as a word for programs, a colon, and the cause.
#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("abi: {0}; build the module and its host from one release")]
    Abi(String),
    #[error("{word}: {0}", word = if matches!(.0, Malformed::TooLarge(_)) { "too_large" } else { "malformed" })]
    Malformed(#[from] Malformed),
    #[error("{word}: {0}", word = word_for(.0))]
    Halted(#[from] Fault),
    #[error("refused: {}", String::from_utf8_lossy(&.0.to_json()))]
    Refused(#[from] Refusal),
}

impl Failure {
    fn abi(cause: impl ToString) -> Self {
        Self::Abi(cause.to_string())
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        Self::Halted(error.into())
    }
}

fn word_for(fault: &Fault) -> &'static str {
    match fault {
        Fault::Unread(_) => "halts_unread",
        Fault::ReadSetTooLarge(_) => "halts_too_large",
        Fault::Store(StoreError::Corrupt(_)) => "halts_corrupt",
        _ => "halts",
    }
}

/// What is behind the exports.
pub struct Module {
    import: Import,
    instance: Option<Instance>,
}

impl Module {
    /// A module whose member, once it is created, reaches its table through `import`.
    pub const fn new(import: Import) -> Self {
        Self { import, instance: None }
    }

    /// Answers one request.
    pub fn call(&mut self, request: Bytes) -> Vec<u8> {
        let (error, result) = match self.operate(Reader::new(request)) {
            Ok(result) => (String::new(), result),
            Err(failure) => (failure.to_string(), Writer::default()),
        };
        Writer::default().u32(VERSION).blob(error).then(result).finish()
    }

    fn operate(&mut self, mut request: Reader) -> Result<Writer, Failure> {
        let version = request.u32()?;
        if version != VERSION {
            return Err(Failure::abi(format_args!("this is version {VERSION}, and not {version}")));
        }
        match request.u32()? {
            CREATE if self.instance.is_some() => Err(Failure::abi("there is a member already")),
            CREATE => {
                self.instance = Some(Instance::create(self.import, request)?);
                Ok(Writer::default())
            }
            DROP => {
                request.end()?;
                self.instance = None;
                Ok(Writer::default())
            }
            STEP => {
                // One that has failed is not put back: a member that has halted must get no other turn.
                let mut instance = self.instance.take().ok_or_else(|| Failure::abi("there is no member"))?;
                let outputs = instance.step(request)?;
                self.instance = Some(instance);
                Ok(outputs)
            }
            EVALUATE => pure::evaluate(request),
            DEPENDENCIES => pure::dependencies(request),
            TRANSLATE => pure::translate(request),
            other => Err(Failure::abi(format_args!("there is no operation {other}"))),
        }
    }
}
