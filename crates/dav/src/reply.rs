//! The few shapes that a reply takes.

use bytes::Bytes;
use covey_drive::Written;
use http::header::{CACHE_CONTROL, CONTENT_TYPE, ETAG, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderName, HeaderValue, Response, StatusCode};

use crate::DavBody;
use crate::headers::OC_MTIME;

pub(crate) type Reply = Response<DavBody>;

/// Proxies cache by file extension unless told not to, and change the ETag of what they compress.
pub(crate) const PRIVATE: HeaderValue = HeaderValue::from_static("private, no-cache, no-transform");

pub(crate) fn empty(status: StatusCode) -> Reply {
    let mut reply = Response::new(DavBody::whole(Bytes::new()));
    *reply.status_mut() = status;
    reply
}

pub(crate) fn typed(status: StatusCode, content_type: &'static str, body: DavBody) -> Reply {
    let mut reply = Response::new(body);
    *reply.status_mut() = status;
    let headers = reply.headers_mut();
    // Room for all that a download adds.
    headers.reserve(12);
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    headers.insert(CACHE_CONTROL, PRIVATE);
    headers.insert(X_CONTENT_TYPE_OPTIONS, const { HeaderValue::from_static("nosniff") });
    reply
}

pub(crate) fn text(status: StatusCode, text: impl Into<Bytes>) -> Reply {
    typed(status, "text/plain; charset=utf-8", DavBody::whole(text))
}

pub(crate) fn xml(status: StatusCode, body: DavBody) -> Reply {
    typed(status, "application/xml; charset=utf-8", body)
}

/// The reply to a PUT, COPY or MOVE. `dated` says that the request's `X-OC-Mtime` was applied.
pub(crate) fn written(written: &Written, dated: bool) -> Reply {
    let mut reply = empty(if written.replaced { StatusCode::NO_CONTENT } else { StatusCode::CREATED });
    set(&mut reply, ETAG, written.entry.etag());
    if dated {
        reply.headers_mut().insert(OC_MTIME, const { HeaderValue::from_static("accepted") });
    }
    reply
}

/// Sets a header, unless `value` cannot stand in one.
pub(crate) fn set(reply: &mut Reply, name: HeaderName, value: String) {
    if let Ok(value) = HeaderValue::try_from(value) {
        reply.headers_mut().insert(name, value);
    }
}
