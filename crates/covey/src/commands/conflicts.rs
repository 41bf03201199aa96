//! `covey conflicts`.

use crate::client::Client;
use crate::error::Error;
use crate::output::{Output, date, size};

pub(super) async fn run(client: &Client, out: Output) -> Result<(), Error> {
    let (mut conflicts, mut any) = (client.conflicts(), false);
    while let Some(entry) = conflicts.next().await? {
        out.result(
            &entry,
            format_args!("{:>11}  {}  {}", size(entry.size), date(entry.modified), entry.path),
        )?;
        any = true;
    }
    out.text(if any {
        "Each was written without sight of the file beside it. Compare them, then rename or remove the copy."
    } else {
        "There are no conflict copies."
    })
}
