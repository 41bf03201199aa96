//! LOCK and UNLOCK.

use std::time::{Duration, Instant};

use covey_drive::{Condition, ErrorKind, WriteOptions};
use covey_model::Vpath;
use http::StatusCode;

use crate::DavBody;
use crate::call::{Call, require};
use crate::client::Client;
use crate::error::DavError;
use crate::headers::{self, LOCK_TOKEN};
use crate::incoming::{Incoming, RequestBody};
use crate::locks::{Lock, Reach};
use crate::properties::push_active_lock;
use crate::reply::{self, Reply};
use crate::xml::{self, Element, XmlError};

/// Also how long a client that has crashed keeps others from its file.
const LONGEST: Duration = Duration::from_secs(3600);
const SHORTEST: Duration = Duration::from_secs(1);
/// Office does not refresh any sooner, whatever it is told.
const SHORTEST_FOR_OFFICE: Duration = Duration::from_secs(180);

const MAX_OWNER_BYTES: usize = 2048;

pub(crate) async fn lock(call: &Call<'_>, body: &mut Incoming<impl RequestBody>) -> Result<Reply, DavError> {
    let at = call.target.on_drive()?;
    let request = body.xml().await?;
    // Or whoever may only read a file could keep its writers from it.
    call.drive.require_write(call.who, at, headers::is_deep(call.headers)?).await?;
    let entry = call.find(at).await?;
    require(&call.condition().await?, entry.as_ref().map(|entry| entry.etag()).as_deref())?;
    let Some(request) = request else { return refresh(call, at) };

    let (exclusive, owner_xml) = parse(&request)?;
    let lock = Lock {
        token: format!("opaquelocktoken:{}", uuid::Uuid::new_v4()),
        root: at.path.clone(),
        on_folder: entry.as_ref().is_some_and(|entry| entry.is_folder()),
        deep: headers::is_deep(call.headers)?,
        exclusive,
        user: call.who.id.clone(),
        owner_xml,
        expires: expiry(call),
    };
    if entry.is_none() {
        drop(call.begin(at, Reach::Name).await?);
    }
    let grant = call.locks.grant(call.who, at.space, &lock).await?;
    let created = entry.is_none() && create_empty(call, at).await?;
    grant.keep();

    let mut reply = describe(call, if created { StatusCode::CREATED } else { StatusCode::OK }, &lock);
    reply::set(&mut reply, LOCK_TOKEN, format!("<{}>", lock.token));
    Ok(reply)
}

pub(crate) fn unlock(call: &Call<'_>) -> Result<Reply, DavError> {
    call.locks.release(call.who, call.target.on_drive()?, headers::lock_token(call.headers)?)?;
    Ok(reply::empty(StatusCode::NO_CONTENT))
}

fn refresh(call: &Call<'_>, at: &Vpath) -> Result<Reply, DavError> {
    if !call.headers.contains_key("if") {
        return Err(XmlError::Expected("a DAV:lockinfo, or an If header with the lock to refresh").into());
    }
    let lock = call.locks.refresh(call.who, at, &call.keys(), expiry(call));
    Ok(describe(call, StatusCode::OK, &lock.ok_or(DavError::Precondition("If"))?))
}

/// Whether the lock is to be exclusive, and its owner.
fn parse(request: &Element) -> Result<(bool, String), XmlError> {
    let has = |group, choice| request.dav_child(group).is_some_and(|group| group.dav_child(choice).is_some());
    let exclusive = has("lockscope", "exclusive");
    if !request.is_dav("lockinfo") || !has("locktype", "write") || exclusive == has("lockscope", "shared") {
        return Err(XmlError::Expected("a DAV:lockinfo for an exclusive or shared write lock"));
    }
    let owner_xml = request.dav_child("owner").map(Element::to_xml).unwrap_or_default();
    if owner_xml.len() > MAX_OWNER_BYTES {
        return Err(XmlError::TooMany(MAX_OWNER_BYTES, "bytes in the lock's owner"));
    }
    Ok((exclusive, owner_xml))
}

fn expiry(call: &Call<'_>) -> Instant {
    let shortest = if call.client == Client::Microsoft { SHORTEST_FOR_OFFICE } else { SHORTEST };
    Instant::now() + headers::lock_timeout(call.headers).unwrap_or(LONGEST).clamp(shortest, LONGEST)
}

/// Returns false if something has appeared at the path meanwhile, which is then left alone.
async fn create_empty(call: &Call<'_>, at: &Vpath) -> Result<bool, DavError> {
    let options = WriteOptions { size: Some(0), condition: Condition::absent(), ..WriteOptions::default() };
    match async { call.drive.write(call.who, at, options).await?.finish().await }.await {
        Ok(_) => Ok(true),
        Err(error) if error.kind() == ErrorKind::Precondition => Ok(false),
        Err(error) => Err(error.into()),
    }
}

fn describe(call: &Call<'_>, status: StatusCode, lock: &Lock) -> Reply {
    let mut out = [xml::PROLOG, "<D:prop xmlns:D=\"DAV:\"><D:lockdiscovery>"].concat();
    push_active_lock(&mut out, lock, call.target.space(), call.client, Instant::now());
    out.push_str("</D:lockdiscovery></D:prop>\n");
    reply::xml(status, DavBody::whole(out))
}
