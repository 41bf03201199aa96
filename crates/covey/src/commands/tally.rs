//! Carrying on past a failed item, as `cp` and `rm` do.

use crate::error::Error;
use crate::output::Output;

/// Counts how the items of one command went.
pub(crate) struct Tally {
    out: Output,
    seen: u64,
    failed: u64,
    /// The first item's failure. If no other item follows, it is the command's own.
    held: Option<Error>,
}

impl Tally {
    pub(crate) fn new(out: Output) -> Self {
        Self { out, seen: 0, failed: 0, held: None }
    }

    /// Reports a failure, or passes it on if there is no point in going further.
    pub(crate) fn record(&mut self, result: Result<(), Error>) -> Result<(), Error> {
        if let Some(first) = self.held.take() {
            self.out.error(&first);
        }
        self.seen += 1;
        let Err(error) = result else { return Ok(()) };
        self.failed += 1;
        if error.is_fatal() {
            return Err(error);
        } else if self.seen == 1 {
            self.held = Some(error);
        } else {
            self.out.error(&error);
        }
        Ok(())
    }

    /// The value of a step that items depend on, or none once its failure is recorded.
    pub(crate) fn check<T>(&mut self, result: Result<T, impl Into<Error>>) -> Result<Option<T>, Error> {
        match result {
            Ok(value) => Ok(Some(value)),
            Err(error) => self.record(Err(error.into())).map(|()| None),
        }
    }

    /// Whether recording a success would print nothing.
    pub(crate) fn is_quiet(&self) -> bool {
        self.held.is_none()
    }

    pub(crate) fn failed(&self) -> u64 {
        self.failed
    }

    pub(crate) fn finish(self) -> Result<(), Error> {
        match self.held {
            Some(only) => Err(only),
            None if self.failed > 0 => Err(Error::Incomplete(self.failed)),
            None => Ok(()),
        }
    }
}
