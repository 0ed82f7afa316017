//! What the gate has told the hook so far. A supervisor writes to it through its descriptor.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::FileExt;

pub struct Transcript {
    file: File,
}

impl Transcript {
    /// It lies in memory, since an agent's sandbox may leave no directory writable.
    #[cfg(target_os = "linux")]
    pub fn new() -> io::Result<Transcript> {
        use nix::sys::memfd::{MFdFlags, memfd_create};
        Ok(Transcript { file: memfd_create("stop", MFdFlags::MFD_CLOEXEC)?.into() })
    }

    #[cfg(not(target_os = "linux"))]
    pub fn new() -> io::Result<Transcript> {
        Ok(Transcript { file: tempfile::tempfile()? })
    }

    pub fn descriptor(&self) -> RawFd {
        self.file.as_raw_fd()
    }

    pub fn add(&self, line: &str) {
        let _ = (&self.file).write_all(format!("shimgate: {line}\n").as_bytes());
    }

    /// Reading leaves the offset alone, because a supervisor shares it and may still be writing.
    pub fn read(&self) -> String {
        let length = self.file.metadata().map_or(0, |metadata| metadata.len());
        let mut bytes = vec![0; length as usize];
        let length = self.file.read_at(&mut bytes, 0).unwrap_or(0);
        String::from_utf8_lossy(&bytes[..length]).into_owned()
    }
}
