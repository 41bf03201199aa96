//! A node's member of the committed directory, and its store of encrypted frames.
