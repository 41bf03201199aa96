//! A line to a node that a test can watch, stall and cut.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

/// Passes TCP connections on to a port on loopback. Give a node its URL to put it between peers.
pub(crate) struct Relay {
    port: u16,
    line: Arc<Mutex<Line>>,
}

#[derive(Default)]
struct Line {
    /// None while the line is cut.
    target: Option<u16>,
    /// Bytes in both directions.
    passed: u64,
    stall_at: Option<u64>,
    streams: Vec<TcpStream>,
    dropped: bool,
    /// The process whose connections are not let through.
    barred: Option<u32>,
}

impl Relay {
    /// A relay that is cut until [`Relay::connect`].
    pub(crate) fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay = Self { port: listener.local_addr().unwrap().port(), line: Arc::default() };
        let line = relay.line.clone();
        thread::spawn(move || {
            for near in listener.incoming().flatten().take_while(|_| !line.lock().unwrap().dropped) {
                let mut state = line.lock().unwrap();
                let target = state.target.filter(|_| !state.barred.is_some_and(|pid| comes_from(&near, pid)));
                let Some(Ok(far)) = target.map(|port| TcpStream::connect(("127.0.0.1", port))) else {
                    continue;
                };
                for (from, to) in [(&near, &far), (&far, &near)] {
                    let (from, to, line) = (from.try_clone().unwrap(), to.try_clone().unwrap(), line.clone());
                    thread::spawn(move || pass(from, to, &line));
                }
                state.streams.extend([near, far]);
            }
        });
        relay
    }

    pub(crate) fn url(&self, scheme: &str) -> String {
        format!("{scheme}://127.0.0.1:{}", self.port)
    }

    /// Leads new connections to `port`, with no stall.
    pub(crate) fn connect(&self, port: u16) {
        let mut line = self.line.lock().unwrap();
        (line.target, line.stall_at, line.barred) = (Some(port), None, None);
    }

    /// Breaks every connection, and hangs up on those of this process until [`Relay::connect`].
    pub(crate) fn bar(&self, pid: u32) {
        let mut line = self.line.lock().unwrap();
        line.barred = Some(pid);
        line.break_all();
    }

    /// Breaks every connection and hangs up on new ones.
    pub(crate) fn cut(&self) {
        let mut line = self.line.lock().unwrap();
        line.target = None;
        line.break_all();
    }

    /// Lets about this many more bytes through. A connection that sends more hangs until it is cut.
    pub(crate) fn stall_after(&self, bytes: u64) {
        let mut line = self.line.lock().unwrap();
        line.stall_at = Some(line.passed + bytes);
    }

    pub(crate) fn is_stalled(&self) -> bool {
        self.line.lock().unwrap().is_stalled()
    }

    /// The bytes that have passed, in both directions together.
    pub(crate) fn passed(&self) -> u64 {
        self.line.lock().unwrap().passed
    }
}

impl Line {
    fn break_all(&mut self) {
        for stream in self.streams.drain(..) {
            let _already_closed = stream.shutdown(Shutdown::Both);
        }
    }

    fn is_stalled(&self) -> bool {
        self.stall_at.is_some_and(|limit| self.passed >= limit)
    }
}

/// Whether the other end of `stream` is a socket of that process.
fn comes_from(stream: &TcpStream, pid: u32) -> bool {
    let (Ok(far), Ok(near)) = (stream.peer_addr(), stream.local_addr()) else { return true };
    let ends = format!(":{:04X} 0100007F:{:04X} ", far.port(), near.port());
    let table = std::fs::read_to_string("/proc/net/tcp").unwrap();
    let inode = table.lines().find(|row| row.contains(&ends)).and_then(|row| row.split_whitespace().nth(9));
    let mut files = std::fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    inode.is_none_or(|inode| {
        files.any(|file| {
            file.path().read_link().is_ok_and(|it| it.as_os_str() == &*format!("socket:[{inode}]"))
        })
    })
}

fn pass(mut from: TcpStream, mut to: TcpStream, line: &Mutex<Line>) {
    let mut block = vec![0; 64 << 10];
    let _closed = to.set_nodelay(true);
    while let Ok(read @ 1..) = from.read(&mut block) {
        let mut state = line.lock().unwrap();
        if state.is_stalled() {
            return;
        }
        state.passed += read as u64;
        drop(state);
        if to.write_all(&block[..read]).is_err() {
            break;
        }
    }
    let _already_closed = to.shutdown(Shutdown::Write);
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.cut();
        self.line.lock().unwrap().dropped = true;
        let _wakes_the_listener = TcpStream::connect(("127.0.0.1", self.port));
    }
}
