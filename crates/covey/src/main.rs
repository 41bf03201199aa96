//! One drive across a household's or a lab's machines.
fn main() {}
