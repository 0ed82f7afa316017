//! The files on devices that clients of this gate have made. Overwriting one loses nothing, while it is as they left it.

use std::collections::HashMap;
use std::sync::Mutex;

use crate::protocol::sync::Stat;
use crate::{Server, locked};

/// More files than this are not remembered.
const MOST_FILES: usize = 10_000;

/// By serial and path. A file that is still being written has no `Stat`.
type Files = HashMap<(String, String), Option<Stat>>;

#[derive(Default)]
pub struct Made(Mutex<Files>);

fn key(serial: &str, path: &str) -> (String, String) {
    (serial.to_owned(), path.to_owned())
}

impl Made {
    /// Those of `paths` that hold nothing of the user's. If the device does not say, they all do.
    pub fn disposable(&self, server: &Server, serial: &str, paths: Vec<String>) -> Vec<String> {
        let found = server.look(serial, &paths).unwrap_or_default();
        let files = locked(&self.0);
        let is_ours =
            |path: &str, now| files.get(&key(serial, path)).is_some_and(|left| left.is_none_or(|left| left == now));
        let disposable = paths.into_iter().zip(found).filter(|(path, now)| now.is_empty() || is_ours(path, *now));
        disposable.map(|(path, _)| path).collect()
    }

    pub fn begin(&self, serial: &str, paths: &[String]) {
        let mut files = locked(&self.0);
        let room = MOST_FILES.saturating_sub(files.len());
        files.extend(paths.iter().take(room).map(|path| (key(serial, path), None)));
    }

    /// Notes how a client has left `paths`.
    pub fn finish(&self, server: &Server, serial: &str, paths: &[String]) {
        let found = server.look(serial, paths).unwrap_or_default();
        let mut files = locked(&self.0);
        for (index, path) in paths.iter().enumerate() {
            if let (Some(_), Some(left)) = (files.remove(&key(serial, path)), found.get(index)) {
                files.insert(key(serial, path), Some(*left));
            }
        }
    }
}
