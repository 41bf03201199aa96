//! A device's open socket: notices of change go down it, and its pongs keep leases and presence alive.

use super::{Gateway, Host};
use crate::wire::{Caller, Notice};
use crate::{Change, Code, Hold, Query, Refusal, Sender};

/// The state of one socket. Its host sends [`Watch::notice`] at once, calls [`Gateway::refresh`] when the
/// identity's version has risen and [`Gateway::renew`] when a ping is answered, and closes it on any refusal.
#[derive(Debug)]
pub struct Watch {
    sender: Sender,
    holds: Vec<Hold>,
    version: u64,
    /// The directory's time less the host's, at the latest read.
    offset: i64,
}

impl Watch {
    /// Who is watching.
    pub fn sender(&self) -> Sender {
        self.sender
    }

    /// The latest version that was read for it.
    pub fn notice(&self) -> Notice {
        Notice { version: self.version }
    }

    fn note(&mut self, caller: &Caller, now: u64) {
        (self.version, self.offset) = (caller.version, caller.now.wrapping_sub(now).cast_signed());
    }

    fn directory_time(&self, host_time: u64) -> u64 {
        host_time.saturating_add_signed(self.offset)
    }
}

impl<H: Host> Gateway<H> {
    pub(super) async fn watch(&self, sender: Sender, holds: Vec<Hold>) -> Result<Watch, Refusal> {
        let mut watch = Watch { sender, holds, version: 0, offset: 0 };
        watch.note(&self.device_or_worker(sender, Query::Caller).await?, self.host.now());
        Ok(watch)
    }

    /// Checks the device's authority anew, behind the barrier, and reads the version.
    pub async fn refresh(&self, watch: &mut Watch) -> Result<(), Refusal> {
        let caller = self.device_or_worker(watch.sender.still_there(), Query::Caller).await?;
        watch.note(&caller, self.host.now());
        Ok(())
    }

    /// Refreshes, and records that the device was alive at `heard`, by the host's clock. That renews the leases
    /// which it still holds.
    pub async fn renew(&self, watch: &mut Watch, heard: u64) -> Result<(), Refusal> {
        self.refresh(watch).await?;
        let (device, evidence) = (watch.sender.device(), watch.directory_time(heard));
        let renewal = Change::RenewHolds { device, evidence, holds: watch.holds.clone() };
        let answer = self.sign_and_submit(watch.sender.identity(), renewal).await?;
        // A frozen identity renews nothing, but its devices still want to hear what becomes of it.
        if answer.code != Code::Rotated {
            let mut verdicts = answer.require_ok()?.items.into_iter();
            watch.holds.retain(|_| verdicts.next() == Some(Code::Ok));
        }
        Ok(())
    }
}
