//! Signed HTTP between nodes, over TLS pinned to node keys.
