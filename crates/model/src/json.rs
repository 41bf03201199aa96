//! Measuring JSON before it is parsed.

/// What it would take to hold some JSON as a tree, whose nodes are far larger than their text.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct JsonShape {
    /// How deeply its arrays and objects nest.
    pub depth: usize,
    /// How many of them there are.
    pub containers: usize,
}

impl JsonShape {
    /// The deepest value of a user's. It gets wrapped in records, and parsers stop at 128.
    pub const MAX_DEPTH: usize = 100;

    /// The shape of `text`, if that is JSON.
    pub fn of(text: &[u8]) -> Self {
        let (mut bytes, mut shape, mut depth, mut quoted) = (text.iter(), Self::default(), 0, false);
        while let Some(byte) = bytes.next() {
            match byte {
                b'\\' => drop(bytes.next()),
                b'"' => quoted = !quoted,
                b'[' | b'{' if !quoted => {
                    depth += 1;
                    shape = Self { depth: shape.depth.max(depth), containers: shape.containers + 1 };
                }
                b']' | b'}' if !quoted => depth = depth.saturating_sub(1),
                _ => {}
            }
        }
        shape
    }
}
