//! The operations that need no member. They are the very functions that a member and its routes call.

use covey_directory::{Context, Evaluated, RowSet, Signed, v1};

use crate::Failure;
use crate::codec::{Reader, Writer};

pub(crate) fn dependencies(mut request: Reader) -> Result<Writer, Failure> {
    let command = request.blob()?;
    request.end()?;
    Ok(Writer::default().list(covey_directory::dependencies(&Signed::parse(command.into())?), Writer::blob))
}

pub(crate) fn evaluate(mut request: Reader) -> Result<Writer, Failure> {
    let (command, cluster) = (request.blob()?, request.text()?);
    let context = Context { cluster: &cluster, committed: request.u64()?, ingress: request.u64()? };
    let rows: RowSet = request.list(|row| Ok((row.text()?, row.optional()?)))?;
    request.end()?;
    let Evaluated { answer, now, writes } =
        covey_directory::evaluate(context, &Signed::parse(command.into())?, &rows)?;
    Ok(Writer::default().u64(now).json(&answer).list(writes, |to, (key, value)| to.blob(key).optional(value)))
}

pub(crate) fn translate(mut request: Reader) -> Result<Writer, Failure> {
    let (cluster, proof) = (request.text()?, request.json()?);
    let (method, uri, body) = (request.text()?, request.text()?, request.blob()?);
    request.end()?;
    Ok(Writer::default().list(v1::translate(&cluster, proof, &method, &uri, &body)?, Writer::blob))
}
