//! The replicated index of the drive.
