//! What a member does unasked. Any member may, at any time and from the start: every step can be repeated.

use super::{Gateway, Host, wrong_view};
use crate::limits::RENEWAL;
use crate::{Change, Code, Identity, LinkCall, Outcome, Refusal, Survey, Undelivered, View};

impl<H: Host> Gateway<H> {
    /// Delivers the decisions in the outbox, and purges the identities whose grace is over. Says in how many
    /// milliseconds time alone will have made more to do, if ever.
    pub async fn do_duties(&self) -> Result<Option<u64>, Refusal> {
        let replay = self.replay_outbox().await?;
        Ok(sooner(replay, self.purge_retired().await?))
    }

    async fn replay_outbox(&self) -> Result<Option<u64>, Refusal> {
        let (mut after, mut due) = (None, None);
        loop {
            let View::Outbox(mut page) = self.host.survey(Survey::Outbox { after }).await? else {
                return Err(wrong_view());
            };
            for item in &page {
                due = sooner(due, self.deliver(item).await?);
            }
            after = page.pop();
            if after.is_none() {
                return Ok(due);
            }
        }
    }

    /// Says how long the decision can still be delivered, if it could not be now.
    async fn deliver(&self, item: &Undelivered) -> Result<Option<u64>, Refusal> {
        let (now, join) = match self.host.survey(Survey::Join(item.clone())).await {
            Ok(View::Join { now, join }) => (now, join),
            Ok(_) => return Err(wrong_view()),
            Err(refusal) if refusal.err == Code::RequestGone => return Ok(None),
            Err(refusal) => return Err(refusal),
        };
        let (Some(decision), None) = (join.decision, join.outcome) else { return Ok(None) };
        let (Undelivered { identity, code }, hash) = (item.clone(), decision.hash());
        let outcome = match self.host.call_link(&code, LinkCall::Deliver(identity, decision)).await {
            Ok(_) => Outcome::Delivered,
            // A device whose mailbox has forgotten it asks again, and its long poll brings us back here.
            Err(_) if now < join.request.expires => return Ok(self.wait(now, join.request.expires)),
            Err(_) => Outcome::Gone,
        };
        // The only verdict against it is that another member has been quicker.
        self.sign_and_submit(identity, Change::CompleteJoin { code, decision: hash, outcome }).await?;
        Ok(None)
    }

    async fn purge_retired(&self) -> Result<Option<u64>, Refusal> {
        let (mut after, mut due) = (None, None);
        loop {
            let View::Identities { now, identities } = self.host.survey(Survey::Identities { after }).await?
            else {
                return Err(wrong_view());
            };
            let Some(last) = identities.last() else { return Ok(due) };
            after = Some(last.root.identity());
            for identity in identities.iter().filter(|identity| !identity.purged) {
                match identity.rotation.as_ref().and_then(|rotation| rotation.retire_at) {
                    Some(end) if end <= now => self.purge(identity).await?,
                    end => due = sooner(due, end.and_then(|end| self.wait(now, end))),
                }
            }
        }
    }

    /// How long until the committed time, which is `now`, can have reached `end`. Never, if it is long overdue:
    /// then nobody seconds this host's clock, and trying again would be a loop without an end.
    fn wait(&self, now: u64, end: u64) -> Option<u64> {
        match self.host.now().max(now) {
            clock if clock < end => Some(end - clock),
            clock => (clock - end < 2 * RENEWAL).then_some(RENEWAL),
        }
    }

    /// Its frames stay: they are its successor's.
    async fn purge(&self, identity: &Identity) -> Result<(), Refusal> {
        let id = identity.root.identity();
        loop {
            let View::Keys(rows) = self.host.survey(Survey::Keys(id)).await? else {
                return Err(wrong_view());
            };
            let (is_last, account) = (rows.is_empty(), identity.account.clone());
            self.sign_and_submit(id, Change::Purge { account, rows }).await?.require_ok()?;
            if is_last {
                return Ok(());
            }
        }
    }
}

fn sooner(one: Option<u64>, other: Option<u64>) -> Option<u64> {
    one.into_iter().chain(other).min()
}
