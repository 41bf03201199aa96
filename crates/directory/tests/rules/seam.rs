//! The one way from a script to an evaluator. Only bytes, rows and numbers cross it, so another build of
//! the evaluator, such as one in WebAssembly, can stand in for the native one.

use std::collections::BTreeSet;

use covey_directory::{
    Context, Evaluated, Fault, Malformed, RowSet, Signed, StoreError, dependencies, evaluate,
};

/// Why there is no answer, in a script's word: `too_large`, `malformed` or `halts_…`.
pub(crate) type NoAnswer = &'static str;

pub(crate) trait Evaluator {
    fn dependencies(&self, command: &[u8]) -> Result<BTreeSet<String>, NoAnswer>;

    fn evaluate(&self, context: Context<'_>, command: &[u8], rows: &RowSet) -> Result<Evaluated, NoAnswer>;
}

pub(crate) struct Native;

impl Evaluator for Native {
    fn dependencies(&self, command: &[u8]) -> Result<BTreeSet<String>, NoAnswer> {
        Ok(dependencies(&parse(command)?))
    }

    fn evaluate(&self, context: Context<'_>, command: &[u8], rows: &RowSet) -> Result<Evaluated, NoAnswer> {
        evaluate(context, &parse(command)?, rows).map_err(|fault| match fault {
            Fault::Unread(_) => "halts_unread",
            Fault::ReadSetTooLarge(_) => "halts_too_large",
            Fault::Store(StoreError::Corrupt(_)) => "halts_corrupt",
            _ => "halts",
        })
    }
}

fn parse(command: &[u8]) -> Result<Signed, NoAnswer> {
    Signed::parse(command.to_vec()).map_err(|error| match error {
        Malformed::TooLarge(_) => "too_large",
        Malformed::Shape(_) | Malformed::Spelling => "malformed",
    })
}
