//! Every limit of the directory. Times are milliseconds. All members must agree on these.

const SECOND: u64 = 1000;
const MINUTE: u64 = 60 * SECOND;
const HOUR: u64 = 60 * MINUTE;

/// One signed command.
pub const COMMAND_BYTES: usize = 64 << 10;
/// All the rows that one command reads.
pub const READ_SET_BYTES: usize = 1 << 20;
/// The body of a v1 request.
pub const V1_BODY_BYTES: usize = 1 << 20;
/// The pages in which a longer one than this is staged. They do not count towards a read-set.
pub const PAGE_BYTES: usize = 32 << 10;
/// The highest fence in v1, whose JSON numbers are exact only so far.
pub const V1_FENCE: u64 = (1 << 53) - 1;
/// The v1 requests of one device whose answers are kept.
pub const V1_REMEMBERED: usize = 32;
/// The rows in one parcel of a move.
pub const PARCEL_ITEMS: usize = 32;
/// What they may take. In base64, that leaves room for the rest of a command.
pub const PARCEL_BYTES: usize = 40 << 10;
/// One uploaded frame.
pub const FRAME_BYTES: usize = 8 << 20;
/// The frames that a receipt may name.
pub const FRAME_HINTS: usize = 512;
/// A sealed title or device name.
pub const NAME_BYTES: usize = 1 << 10;
/// A sealed grant, or a cell's sealed keys.
pub const GRANT_BYTES: usize = 4 << 10;
/// A run's sealed payload.
pub const PAYLOAD_BYTES: usize = 4 << 10;
/// A run's sealed outcome.
pub const OUTCOME_BYTES: usize = 1 << 10;
/// The id of a cell, a shelf or a run.
pub const ID_BYTES: usize = 64;
/// A session's id, a class, a platform or a capability.
pub const WORD_BYTES: usize = 32;

/// What an identity's rows may take until an administrator allows more.
pub const CEILING_BYTES: u64 = 8 << 20;
/// The most that can be allowed. A member holds a snapshot of all rows in memory while it sends one.
pub const MAX_CEILING_BYTES: u64 = 64 << 20;
/// Room outside the ceiling for each session, so that a refusal can always be recorded.
pub const SESSION_RESERVE_BYTES: u64 = 512;
/// Sessions that are open.
pub const LIVE_SESSIONS: u32 = 128;
/// Session ids, open or closed.
pub const RETAINED_SESSIONS: u32 = 4096;
/// An identity's devices, revoked ones included.
pub const DEVICES: u32 = 1024;
/// An identity's workers, revoked ones included.
pub const WORKERS: u32 = 4096;
/// The cells that are lent to one worker.
pub const LENT_CELLS: usize = 32;
/// The session ids that one worker may ever use. They take none of its identity's.
pub const WORKER_SESSIONS: u32 = 16;
/// The identities that one account may have at a time.
pub const IDENTITIES_PER_ACCOUNT: u32 = 16;
/// The items of one renewal, the rows of one purge, and one page of the outbox, of workers or of runs.
pub const BATCH: usize = 64;

/// How long a lease lasts.
pub const LEASE: u64 = 90 * SECOND;
/// Between renewals of a lease.
pub const RENEWAL: u64 = 30 * SECOND;
/// How long a beat makes a worker available.
pub const AVAILABILITY: u64 = 90 * SECOND;
/// How long a sign of life from a watching device counts.
pub const EVIDENCE: u64 = 25 * SECOND;
/// How far the time of a request may be from the directory's.
pub const SKEW: u64 = 5 * MINUTE;
/// How long a request to pair waits for a decision.
pub const LINK_LIFE: u64 = 10 * MINUTE;
/// How long its decision can then be fetched.
pub const DECISION_LIFE: u64 = 2 * MINUTE;
/// How long a retired identity stays readable: the least, the usual and the most.
pub const GRACE: [u64; 3] = [HOUR, 7 * 24 * HOUR, 30 * 24 * HOUR];

const _: () = assert!(RENEWAL + EVIDENCE < LEASE, "one late renewal must not cost a lease");
