//! A blocking HTTP client that shares no code with the product's. One connection a request.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::de::DeserializeOwned;

use super::PATIENCE;

#[must_use]
pub(crate) struct Request {
    port: u16,
    head: String,
    body: Vec<u8>,
    /// Whether the test frames the body itself.
    framed: bool,
}

impl Request {
    /// `target` is sent as it is given.
    pub(crate) fn new(port: u16, method: &str, target: &str) -> Self {
        let head = format!("{method} {target} HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\nConnection: close\r\n");
        Self { port, head, body: Vec::new(), framed: false }
    }

    /// Giving `Content-Length` or `Transfer-Encoding` leaves the body's framing to the caller.
    pub(crate) fn header(mut self, name: &str, value: impl std::fmt::Display) -> Self {
        self.framed |= ["content-length", "transfer-encoding"].contains(&name.to_ascii_lowercase().as_str());
        self.head += &format!("{name}: {value}\r\n");
        self
    }

    pub(crate) fn login(self, user: &str, password: &str) -> Self {
        self.header("Authorization", format!("Basic {}", STANDARD.encode(format!("{user}:{password}"))))
    }

    pub(crate) fn body(self, body: impl AsRef<[u8]>) -> Self {
        Self { body: body.as_ref().to_vec(), ..self }
    }

    /// Sends the request and gives the connection, for a test that breaks off or sends more.
    pub(crate) fn open(self) -> io::Result<TcpStream> {
        let length =
            if self.framed { String::new() } else { format!("Content-Length: {}\r\n", self.body.len()) };
        let mut stream = TcpStream::connect(("127.0.0.1", self.port))?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.set_write_timeout(Some(PATIENCE))?;
        stream.set_nodelay(true)?;
        stream.write_all(format!("{}{length}\r\n", self.head).as_bytes())?;
        // A node may refuse before it has read the body. Its answer then tells more than this error.
        let _refused = stream.write_all(&self.body);
        Ok(stream)
    }

    /// The same as [`try_send`](Self::try_send), for a client that does not wait long.
    pub(crate) fn try_within(self, limit: Duration) -> io::Result<Response> {
        let stream = self.open()?;
        stream.set_read_timeout(Some(limit))?;
        Response::read(BufReader::new(stream), true)
    }

    /// Fails if the node is down, or if its answer is cut short.
    pub(crate) fn try_send(self) -> io::Result<Response> {
        let has_body = !self.head.starts_with("HEAD ");
        Response::read(BufReader::new(self.open()?), has_body)
    }

    #[track_caller]
    pub(crate) fn send(self) -> Response {
        self.try_send().unwrap()
    }
}

pub(crate) struct Response {
    pub(crate) status: u16,
    pub(crate) body: Vec<u8>,
    headers: Vec<(String, String)>,
}

impl Response {
    fn read(mut from: impl BufRead, has_body: bool) -> io::Result<Self> {
        let status = line(&mut from)?.split(' ').nth(1).unwrap().parse().unwrap();
        let mut response = Self { status, body: Vec::new(), headers: Vec::new() };
        while let Some((name, value)) = line(&mut from)?.split_once(':') {
            response.headers.push((name.to_owned(), value.trim().to_owned()));
        }
        if !has_body {
            return Ok(response);
        }
        if response.header("Transfer-Encoding").is_some() {
            while let length @ 1.. = usize::from_str_radix(&line(&mut from)?, 16).unwrap() {
                append(&mut from, length, &mut response.body)?;
                line(&mut from)?;
            }
        } else {
            let length = response.header("Content-Length").map_or(0, |length| length.parse().unwrap());
            append(&mut from, length, &mut response.body)?;
        }
        Ok(response)
    }

    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.headers
            .iter()
            .find(|(other, _)| other.eq_ignore_ascii_case(name))
            .map(|(_, value)| value.as_str())
    }

    pub(crate) fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    /// Asserts a status of 2xx.
    #[track_caller]
    pub(crate) fn ok(self) -> Self {
        assert!((200..300).contains(&self.status), "status {}: {}", self.status, self.text());
        self
    }

    #[track_caller]
    pub(crate) fn json<T: DeserializeOwned>(self) -> T {
        serde_json::from_slice(&self.ok().body).unwrap()
    }
}

fn line(from: &mut impl BufRead) -> io::Result<String> {
    let mut line = String::new();
    from.read_line(&mut line)?;
    line.strip_suffix("\r\n").map(str::to_owned).ok_or(io::ErrorKind::UnexpectedEof.into())
}

fn append(from: &mut impl Read, length: usize, body: &mut Vec<u8>) -> io::Result<()> {
    let start = body.len();
    body.resize(start + length, 0);
    from.read_exact(&mut body[start..])
}
