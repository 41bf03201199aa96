//! WebDAV, translated to calls on the drive.
