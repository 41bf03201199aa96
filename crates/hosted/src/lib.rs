//! The hosted member.
#![expect(unsafe_code, reason = "exports")]
/// The ABI's version.
#[unsafe(no_mangle)]
pub extern "C" fn version() -> u32 { covey_directory::Signed::parse(vec![1]).is_err() as u32 }
