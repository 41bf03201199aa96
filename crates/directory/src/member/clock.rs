//! Which time a leader commits. That can never be taken back, so no one clock decides it.

use super::{Member, Request};
use crate::limits::SKEW;
use crate::{Code, Refusal, Role, Store};

/// What a device's own clock said of a request. A member's says nothing new.
pub(super) fn signed_at(request: &Request) -> Option<u64> {
    match request {
        Request::Command(signed) => {
            let is_from_relay = matches!(signed.command.change.role(), Role::Effects | Role::Anchor);
            (!is_from_relay).then_some(signed.command.now)
        }
        Request::Query(sender, _) => sender.time(),
        _ => None,
    }
}

impl<S: Store> Member<S> {
    /// The time, as this member believes it. Where the committed time is far ahead of its clock, either one
    /// has been wrong. It then counts on from the committed time, so that leases still run out.
    pub(super) fn look_at_clock(&mut self) -> u64 {
        let committed = self.disk.progress.time;
        let now = match self.serving.looked {
            Some((clock, then)) if self.clock.saturating_add(SKEW) < committed => {
                then.max(committed).saturating_add(self.clock.saturating_sub(clock).min(SKEW))
            }
            _ => committed.max(self.clock),
        };
        self.serving.looked = Some((self.clock, now.min(committed.saturating_add(SKEW))));
        now
    }

    /// Refuses a device whose clock is far from `now`. It is never told this member's own clock,
    /// since its next try will second whatever it is told.
    pub(super) fn skew_of(&self, request: &Request, now: u64) -> Option<Refusal> {
        let told = if now > self.clock { now } else { 0 };
        (signed_at(request)?.abs_diff(now) > SKEW).then(|| Refusal { now: Some(told), ..Code::Skew.into() })
    }

    /// `now`, if it is a small step or has been seconded, by a device or by another member. Otherwise zero.
    pub(super) fn ingress(&self, now: u64, is_vouched_for: bool) -> u64 {
        let known = self.peers.values().map(|peer| peer.clock).fold(self.disk.progress.time, u64::max);
        if is_vouched_for || now <= known.saturating_add(SKEW) { now } else { 0 }
    }
}
