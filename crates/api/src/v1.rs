//! The routes under `/api/v1/`.

pub mod wire;
