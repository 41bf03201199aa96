//! Getting a verdict through a [`Link`]: sending again, and keeping up with the directory's clock.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use bytes::Bytes;
use covey_directory::{Code, Refusal};
use covey_model::Time;
use http::StatusCode;
use serde::de::DeserializeOwned;

use crate::{Error, Link, Reply, Request};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_millis(800);

/// Committed time can move on between a refusal and the next attempt, but not for ever.
const CLOCK_CORRECTIONS: u32 = 3;

#[derive(Clone)]
pub(crate) struct Line {
    pub(crate) link: Arc<dyn Link>,
    /// The committed time, if that has been found to be ahead of this device's clock.
    floor: Arc<AtomicU64>,
}

impl Line {
    pub(crate) fn new(link: Arc<dyn Link>) -> Self {
        Self { link, floor: Arc::default() }
    }

    /// The time to sign with.
    pub(crate) fn now(&self) -> u64 {
        u64::try_from(Time::now().millis()).unwrap_or(0).max(self.floor.load(Relaxed))
    }

    /// Sends what `make` signs for the time it is given. Every request of the directory is safe to repeat.
    pub(crate) fn exchange(&self, make: impl Fn(u64) -> Request) -> Result<Bytes, Error> {
        let (mut pause, mut corrections) = (FIRST_PAUSE, 0);
        let (mut first_failure, mut reason) = (None, None);
        loop {
            let now = self.now();
            let error = match self.link.send(&make(now)).map_err(Error::from).and_then(verdict) {
                Err(Error::Refused(Refusal { err: Code::Skew, now: Some(committed), .. }))
                    if committed > now && corrections < CLOCK_CORRECTIONS =>
                {
                    self.floor.fetch_max(committed, Relaxed);
                    corrections += 1;
                    continue;
                }
                Err(error) if error.is_outage() => error,
                settled => return settled,
            };
            // A relay's own account of what is wrong says more than a dead line does.
            let error = reason.take().filter(|it: &Error| it.code().is_some()).unwrap_or(error);
            if first_failure.is_some_and(|at: Instant| at.elapsed() >= self.link.patience()) {
                return Err(error);
            }
            first_failure.get_or_insert_with(Instant::now);
            reason = Some(error);
            self.link.turn_elsewhere();
            std::thread::sleep(pause);
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    pub(crate) fn ask<T: DeserializeOwned>(&self, make: impl Fn(u64) -> Request) -> Result<T, Error> {
        serde_json::from_slice(&self.exchange(make)?).map_err(Error::Unreadable)
    }

    /// For a request that takes no signature.
    pub(crate) fn ask_openly<T: DeserializeOwned>(&self, request: &Request) -> Result<T, Error> {
        self.ask(|_| request.clone())
    }
}

fn verdict(Reply { status, body }: Reply) -> Result<Bytes, Error> {
    if status == StatusCode::OK || status == StatusCode::PARTIAL_CONTENT {
        return Ok(body);
    }
    Err(serde_json::from_slice(&body).map_or(Error::NoDirectory(status), Error::Refused))
}
