//! The ABI's encoding: little-endian integers, and blobs that follow their 32-bit length.

use bytes::{Buf, Bytes};
use serde::de::DeserializeOwned;

use crate::Failure;

pub(crate) struct Reader(Bytes);

fn cut_short<E>(_: E) -> Failure {
    Failure::abi("the message is cut short")
}

impl Reader {
    pub(crate) fn new(message: impl Into<Bytes>) -> Self {
        Self(message.into())
    }

    pub(crate) fn u32(&mut self) -> Result<u32, Failure> {
        self.0.try_get_u32_le().map_err(cut_short)
    }

    pub(crate) fn u64(&mut self) -> Result<u64, Failure> {
        self.0.try_get_u64_le().map_err(cut_short)
    }

    /// It keeps the whole message in memory.
    pub(crate) fn blob(&mut self) -> Result<Bytes, Failure> {
        let length = self.u32()? as usize;
        if length > self.0.len() { Err(cut_short(())) } else { Ok(self.0.split_to(length)) }
    }

    pub(crate) fn text(&mut self) -> Result<String, Failure> {
        String::from_utf8(self.blob()?.into()).map_err(Failure::abi)
    }

    pub(crate) fn json<T: DeserializeOwned>(&mut self) -> Result<T, Failure> {
        serde_json::from_slice(&self.blob()?).map_err(Failure::abi)
    }

    /// A flag, and a blob if that is set.
    pub(crate) fn optional(&mut self) -> Result<Option<Vec<u8>>, Failure> {
        match self.u32()? {
            0 => Ok(None),
            1 => Ok(Some(self.blob()?.into())),
            _ => Err(Failure::abi("a flag is neither 0 nor 1")),
        }
    }

    /// A count, and as many items.
    pub(crate) fn list<T, List: FromIterator<T>>(
        &mut self,
        item: impl Fn(&mut Self) -> Result<T, Failure>,
    ) -> Result<List, Failure> {
        (0..self.u32()?).map(|_| item(self)).collect()
    }

    pub(crate) fn end(self) -> Result<(), Failure> {
        if self.0.is_empty() { Ok(()) } else { Err(Failure::abi("the message goes on after its end")) }
    }
}

/// Gathers pieces and joins them once, so that a frame is not copied again whenever a buffer grows.
#[derive(Default)]
pub(crate) struct Writer(Vec<Bytes>);

impl Writer {
    pub(crate) fn u32(self, number: u32) -> Self {
        self.raw(number.to_le_bytes().to_vec())
    }

    pub(crate) fn u64(self, number: u64) -> Self {
        self.raw(number.to_le_bytes().to_vec())
    }

    pub(crate) fn blob(self, bytes: impl Into<Bytes>) -> Self {
        let bytes = bytes.into();
        self.u32(bytes.len() as u32).raw(bytes)
    }

    pub(crate) fn json(self, value: &impl serde::Serialize) -> Self {
        self.blob(json(value))
    }

    pub(crate) fn optional(self, bytes: Option<Vec<u8>>) -> Self {
        match bytes {
            Some(bytes) => self.u32(1).blob(bytes),
            None => self.u32(0),
        }
    }

    pub(crate) fn list<T>(
        self,
        items: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>,
        item: impl FnMut(Self, T) -> Self,
    ) -> Self {
        let items = items.into_iter();
        let counted = self.u32(items.len() as u32);
        items.fold(counted, item)
    }

    pub(crate) fn then(mut self, rest: Self) -> Self {
        self.0.extend(rest.0);
        self
    }

    pub(crate) fn finish(self) -> Vec<u8> {
        self.0.concat()
    }

    fn raw(mut self, bytes: impl Into<Bytes>) -> Self {
        self.0.push(bytes.into());
        self
    }
}

pub(crate) fn json(value: &impl serde::Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("every map that is sent has text keys")
}
