//! From an HTTP request to the routes, and from their reply to a response.

use bytes::Bytes;
use covey_directory::{Code, Origin, Refusal, Reply};
use covey_drive::{Download, DriveError};
use covey_identity::Caller;
use futures_util::TryStreamExt;
use futures_util::stream::MapOk;
use http::header::{CACHE_CONTROL, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderValue, Request, Response, StatusCode};
use http_body_util::{Either, Full, StreamBody};
use hyper::body::{Body, Frame, Incoming};

use crate::Relay;
use crate::body::Unread;

/// JSON, or a frame's bytes as they are read.
pub type ResponseBody = Either<Full<Bytes>, StreamBody<MapOk<Download, fn(Bytes) -> Frame<Bytes>>>>;

impl Relay {
    /// Whether a request for `path` belongs here.
    pub fn serves(path: &str) -> bool {
        covey_directory::serves(path)
    }

    /// Answers one such request.
    pub async fn handle(&self, request: Request<Incoming>, caller: Caller) -> Response<ResponseBody> {
        let ((head, mut body), origin) =
            (request.into_parts(), Origin { address: caller.address, tls: caller.tls });
        let reply = self.0.gateway.handle(&head, Unread(&self.0.intake, &mut body), origin).await;
        if !body.is_end_stream()
            && let Some(drain) = self.0.intake.drain(body)
        {
            self.keep_running(drain);
        }
        match reply {
            Reply::Json(status, json) => json_response(status, json),
            Reply::Frame(bytes) => {
                let frames = StreamBody::new(bytes.map_ok(Frame::data as fn(_) -> _));
                response(StatusCode::OK, "application/octet-stream", Either::Right(frames))
            }
            Reply::Watch(watch) => self.open_socket(head, watch).unwrap_or_else(refuse),
        }
    }

    /// What a node that has no relay answers to one.
    pub fn disabled() -> Response<ResponseBody> {
        refuse(Refusal::new(Code::Unavailable, DriveError::ClusterDisabled))
    }
}

fn refuse(refusal: Refusal) -> Response<ResponseBody> {
    json_response(refusal.err.status(), refusal.to_json())
}

fn json_response(status: StatusCode, json: Vec<u8>) -> Response<ResponseBody> {
    response(status, "application/json", Either::Left(Full::new(json.into())))
}

fn response(status: StatusCode, content_type: &'static str, body: ResponseBody) -> Response<ResponseBody> {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    let headers =
        [(CONTENT_TYPE, content_type), (X_CONTENT_TYPE_OPTIONS, "nosniff"), (CACHE_CONTROL, "no-store")];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
