//! Requests to pair wait in the memory of the node that was asked. The other nodes find them by asking everyone.

use std::sync::Arc;
use std::time::Duration;

use covey_acn::{Call, CallError, Reply, Request};
use covey_directory::{Applicant, Code, LinkCall, LinkView, Mailbox, Refusal};
use covey_membership::Membership;
use covey_model::{NodeId, Timing};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, Semaphore};
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

use crate::host::{now, unavailable};

const ROUTE: &str = "directory/link";
const FORMAT: u32 = 1;

/// Long polls at once. Anyone can make one, and each holds a connection.
const MAX_WAITING: usize = 256;

/// A device that tried two nodes waits in two mailboxes. Once one has answered, the others get this long.
const STRAGGLERS: Duration = Duration::from_millis(500);

#[derive(Serialize, Deserialize)]
struct Asked {
    code: String,
    call: LinkCall,
    /// How long a look may wait for a decision.
    wait_millis: u32,
}

pub(crate) struct Links {
    own: Arc<OwnMailbox>,
    membership: Membership,
    timing: Timing,
    waiting: Semaphore,
}

struct OwnMailbox {
    mailbox: Mutex<Mailbox>,
    delivered: Notify,
    stopping: CancellationToken,
}

impl OwnMailbox {
    async fn answer(&self, Asked { code, call, wait_millis }: &Asked) -> Result<LinkView, Code> {
        let end = Instant::now() + Duration::from_millis((*wait_millis).into());
        loop {
            let delivered = self.delivered.notified();
            let view = self.mailbox.lock().call(code, call, now())?;
            if matches!(call, LinkCall::Deliver(..)) {
                self.delivered.notify_waiters();
            }
            let wait = self.stopping.run_until_cancelled(timeout_at(end, delivered));
            if view.decision.is_some() || *wait_millis == 0 || wait.await != Some(Ok(())) {
                return Ok(view);
            }
        }
    }

    async fn answer_peer(self: Arc<Self>, call: Call) -> Result<Reply, covey_acn::Refusal> {
        call.require_format(FORMAT)?;
        Ok(Reply::json(&self.answer(&call.json()?).await))
    }
}

impl Links {
    /// An empty mailbox, which the other members can call on.
    pub(crate) fn serve(membership: Membership, timing: Timing, stopping: CancellationToken) -> Self {
        let own = Arc::new(OwnMailbox { mailbox: Mutex::default(), delivered: Notify::new(), stopping });
        let served = own.clone();
        membership.routes().add(ROUTE, move |call| served.clone().answer_peer(call));
        Self { own, membership, timing, waiting: Semaphore::new(MAX_WAITING) }
    }

    pub(crate) fn post(&self, applicant: Applicant, address: &str) -> Result<LinkView, Refusal> {
        Ok(self.own.mailbox.lock().post(applicant, address, now())?)
    }

    /// A look goes to any mailbox that has the code, and every other call to all of them.
    pub(crate) async fn call(&self, code: &str, call: LinkCall) -> Result<LinkView, Refusal> {
        self.ask(Asked { code: code.to_owned(), call, wait_millis: 0 }).await
    }

    /// Looks at a request once it has a decision, or after `wait`.
    pub(crate) async fn look(&self, code: &str, wait: Duration) -> Result<LinkView, Refusal> {
        let _place = self.waiting.try_acquire().map_err(|_| Code::TooMany)?;
        let wait_millis = wait.as_millis().try_into().unwrap_or(u32::MAX);
        let look = self.ask(Asked { code: code.to_owned(), call: LinkCall::Look, wait_millis });
        let seen = self.own.stopping.run_until_cancelled(look).await;
        seen.unwrap_or_else(|| Err(unavailable("this node is stopping; use another")))
    }

    async fn ask(&self, asked: Asked) -> Result<LinkView, Refusal> {
        let (mut found, roster) = (self.own.answer(&asked).await, self.membership.roster());
        let mut answers: FuturesUnordered<_> =
            roster.peers().map(|peer| self.ask_peer(&peer.id, &asked)).collect();
        // A node that is silent may have the request, but its device cannot hear from it either, and asks anew.
        while found == Err(Code::Gone)
            && let Some(answer) = answers.next().await
        {
            found = answer.unwrap_or(found);
        }
        if found.is_ok() && asked.call != LinkCall::Look {
            _ = timeout(STRAGGLERS, answers.count()).await;
        }
        found.map_err(|code| match code {
            Code::Gone => Refusal::new(code, Code::RequestGone),
            code => code.into(),
        })
    }

    async fn ask_peer(&self, peer: &NodeId, asked: &Asked) -> Result<Result<LinkView, Code>, CallError> {
        let transport = self.membership.transport();
        let patience = if transport.is_failing(peer) { STRAGGLERS } else { self.timing.connect_timeout };
        let limit = patience + Duration::from_millis(asked.wait_millis.into());
        let reply =
            transport.call(peer, Request::json(ROUTE, asked)?.query("format", FORMAT).timeout(limit)).await?;
        serde_json::from_slice(&reply).map_err(|cause| CallError::json(ROUTE, cause))
    }
}
