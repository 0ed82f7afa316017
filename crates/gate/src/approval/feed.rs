//! Who is watching, and the noteworthy records of all gates for them to see. Nothing is kept while nobody watches.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;

use nix::errno::Errno;
use nix::sys::signal::kill;
use nix::unistd::Pid;
use shimgate_audit::private;

use super::Reply;
use super::store::{is_fresh, touch};
use crate::event::Encoded;

/// Past this the file starts again.
const MOST_BYTES: u64 = 2 << 20;
/// A longer record is only in the chain.
const MOST_LINE_BYTES: usize = 256 << 10;

pub(super) struct Feed {
    pub dir: PathBuf,
}

impl Feed {
    pub fn is_watched(&self) -> bool {
        let is_there = |file: &fs::DirEntry| {
            let pid = file.file_name().to_str().and_then(|name| name.parse().ok()).filter(|pid| *pid > 0);
            is_fresh(&file.path()) && pid.is_none_or(|pid| kill(Pid::from_raw(pid), None) != Err(Errno::ESRCH))
        };
        fs::read_dir(self.dir.join("watchers")).into_iter().flatten().flatten().any(|file| is_there(&file))
    }

    pub fn add(&self, Encoded { kind, fields }: &Encoded) {
        if fields.len() <= MOST_LINE_BYTES && self.is_watched() {
            let line = [br#"{"event":""#, kind.name().as_bytes(), b"\",", &fields[1..], b"\n"].concat();
            let file = private::open(File::options().append(true), &self.dir.join("feed"));
            // The chain has the record, so a failure here costs only a line on the operator's screen.
            let _ = file.and_then(|mut file| {
                if file.metadata()?.len() > MOST_BYTES {
                    file.set_len(0)?;
                }
                file.write_all(&line)
            });
        }
    }

    /// Notes that `pid` is watching. Gives the lines past `after`, and the offset of the next.
    pub fn watch(&self, pid: u32, after: Option<u64>) -> io::Result<Reply> {
        let watchers = self.dir.join("watchers");
        private::make_directory(&watchers)?;
        for gone in fs::read_dir(&watchers)?.flatten().filter(|file| after.is_none() && !is_fresh(&file.path())) {
            let _ = fs::remove_file(gone.path());
        }
        let file = File::open(self.dir.join("feed"));
        let length = file.as_ref().map_or(0, |file| file.metadata().map_or(0, |metadata| metadata.len()));
        touch(&watchers.join(pid.to_string()))?;
        let start = after.map_or(length, |after| if after > length { 0 } else { after });
        let mut bytes = Vec::new();
        if let Ok(mut file) = file {
            file.seek(SeekFrom::Start(start))?;
            file.take(MOST_BYTES).read_to_end(&mut bytes)?;
        }
        let whole = bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1);
        let lines = String::from_utf8_lossy(&bytes[..whole]).lines().map(str::to_owned).collect();
        Ok(Reply::Feed { lines, next: start + whole as u64 })
    }
}
