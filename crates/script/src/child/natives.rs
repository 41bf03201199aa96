//! `host(name, args, text)`, the one function that leads out of the engine.
//!
//! Calls that move a file's bytes are carried out here. The rest go to the node as they are.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use md5::{Digest, Md5};
use serde_json::{Value, json};

use super::images;
use super::link::{Link, WHOLE};
use crate::wire::{self, Args, Ending, Fault, MAX_LINE_BYTES};

pub(super) enum Returned {
    Json(Vec<u8>),
    Text(String),
}

impl From<Value> for Returned {
    fn from(value: Value) -> Self {
        Self::Json(value.to_string().into_bytes())
    }
}

pub(super) struct Natives {
    link: Rc<Link>,
    /// By handle, the start of a character that the last piece of a file ended in.
    halves: RefCell<HashMap<u64, Vec<u8>>>,
}

impl Natives {
    pub(super) fn new(link: Rc<Link>) -> Self {
        Self { link, halves: RefCell::default() }
    }

    pub(super) fn call(&self, name: &str, json: &str, text: String) -> Result<Returned, Fault> {
        let link = &*self.link;
        if wire::NOTES.contains(&name) {
            link.send(name, json.as_bytes(), wire::cut(text, MAX_LINE_BYTES).as_bytes());
            return Ok(Value::Null.into());
        }
        let Some(name) = name.strip_prefix("local.") else {
            return Ok(Returned::Json(link.call(name, json, text.as_bytes())?.json));
        };
        let args = Args::parse(json.as_bytes())?;
        let path = args.text(0);
        match name {
            "delay" => std::thread::sleep(Duration::from_millis(args.count(0))),
            // No `catch` or `finally` can get in the way of this.
            "exit" => {
                let content_type = wire::cut(path.to_owned(), MAX_LINE_BYTES);
                link.end(&Ending::Finished { content_type, exited: true }, text.as_bytes());
                std::process::exit(0);
            }
            "readText" => {
                return Ok(Returned::Text(wire::text(link.read(path, args.count(1), args.count(2))?)));
            }
            "readHex" => {
                return Ok(Returned::Text(hex::encode(link.read(path, args.count(1), args.count(2))?)));
            }
            "readPiece" => return self.read_piece(path, args.count(1)),
            "writeText" => link.write(path, text.as_bytes())?,
            "writeHex" => {
                let bytes =
                    hex::decode(text).map_err(|error| Fault::file(format!("this is not hex: {error}")));
                link.write(path, &bytes?)?;
            }
            "md5" => {
                let (mut piece, mut sum) = (link.open(path, 0, WHOLE)?, Md5::new());
                while piece.left > 0 {
                    sum.update(&piece.bytes);
                    piece = link.next(piece.handle)?;
                }
                return Ok(Returned::Text(hex::encode(sum.chain_update(&piece.bytes).finalize())));
            }
            _ => return images::call(link, name, &args).map(Into::into),
        }
        Ok(Value::Bool(true).into())
    }

    /// Whole characters, and the handle for those that follow. The handle before the start and after the end is 0.
    fn read_piece(&self, path: &str, handle: u64) -> Result<Returned, Fault> {
        let piece = if handle == 0 { self.link.open(path, 0, WHOLE)? } else { self.link.next(handle)? };
        let mut bytes = self.halves.borrow_mut().remove(&handle).unwrap_or_default();
        bytes.extend(piece.bytes);
        if piece.left == 0 {
            return Ok(json!([wire::text(bytes), 0]).into());
        }
        let last = (bytes.len().saturating_sub(3)..bytes.len()).rfind(|at| bytes[*at] >= 0xc0);
        self.halves.borrow_mut().extend(last.map(|at| (piece.handle, bytes.split_off(at))));
        Ok(json!([wire::text(bytes), piece.handle]).into())
    }
}
