//! One request, kept apart from its connection so that it can be made again.

use std::fmt::Display;

use bytes::Bytes;
use covey_api::wire;
use covey_model::Vpath;
use http::header::CONTENT_TYPE;
use http::{HeaderName, Method};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;

const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

/// A request to a route below `/api/v1`.
pub(crate) struct Call {
    pub(super) method: Method,
    pub(super) body: Bytes,
    target: String,
    headers: Vec<(HeaderName, String)>,
}

impl Call {
    fn new(method: Method, route: &str) -> Self {
        Self { method, body: Bytes::new(), target: format!("{}{route}", wire::PREFIX), headers: Vec::new() }
    }

    pub(crate) fn get(route: &str) -> Self {
        Self::new(Method::GET, route)
    }

    pub(crate) fn post(route: &str) -> Self {
        Self::new(Method::POST, route)
    }

    pub(crate) fn put(route: &str) -> Self {
        Self::new(Method::PUT, route)
    }

    pub(crate) fn patch(route: &str) -> Self {
        Self::new(Method::PATCH, route)
    }

    pub(crate) fn delete(route: &str) -> Self {
        Self::new(Method::DELETE, route)
    }

    /// Appends one segment to the route, whatever characters it has.
    pub(crate) fn segment(mut self, segment: impl Display) -> Self {
        self.target.push('/');
        self.target.extend(utf8_percent_encode(&segment.to_string(), SEGMENT));
        self
    }

    pub(crate) fn query(mut self, query: &impl Serialize) -> Self {
        self.target.push('?');
        self.target += &serde_urlencoded::to_string(query).expect("a query type has only flat fields");
        self
    }

    /// The query of the routes that take just a path.
    pub(crate) fn path(self, path: &Vpath) -> Self {
        self.query(&wire::PathQuery { path: path.to_string() })
    }

    pub(crate) fn json(self, body: &impl Serialize) -> Self {
        let body = serde_json::to_vec(body).expect("a body type has only text keys");
        Self { body: body.into(), ..self }.header(CONTENT_TYPE, "application/json")
    }

    pub(crate) fn header(mut self, name: HeaderName, value: impl Display) -> Self {
        self.headers.push((name, value.to_string()));
        self
    }

    pub(super) fn head(&self, base_path: &str) -> http::request::Builder {
        let head = http::Request::builder().method(&self.method).uri(format!("{base_path}{}", self.target));
        self.headers.iter().fold(head, |head, (name, value)| head.header(name, value))
    }
}
