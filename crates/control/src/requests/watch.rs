//! Being an operator who is there: callers then wait for an answer, and noteworthy records come as they are written.

use anyhow::{Result, bail};
use jiff::Timestamp;
use shimgate_gate::approval::{Order, Reply, Summary};
use shimgate_gate::backend::{Backend, Error};

use crate::logs::Record;

pub enum News {
    Record(Box<Record>),
    /// A backend has begun to fail in this way.
    Trouble(String),
    /// A backend that failed answers again.
    Recovered,
}

/// A request that waits for an answer, or a grant.
#[derive(Clone)]
pub struct Waiting {
    pub id: String,
    pub summary: Summary,
    /// The index of its backend.
    backend: usize,
}

/// A backend, and how far its feed has been read.
struct Watched {
    backend: Backend,
    after: Option<u64>,
    trouble: Option<String>,
}

impl Watched {
    fn look(&mut self, news: &mut Vec<News>) -> Result<Vec<Summary>, Error> {
        if let Reply::Feed { lines, next } = self.backend.send(&Order::Watch { after: self.after })? {
            for mut record in lines.iter().filter_map(|line| Record::parse(line.as_bytes()).ok()) {
                record.time = Some(Timestamp::now());
                news.push(News::Record(Box::new(record)));
            }
            self.after = Some(next);
        }
        super::list(&self.backend)
    }
}

pub struct Watcher {
    backends: Vec<Watched>,
    news: Vec<News>,
}

impl Watcher {
    /// Fails if none of the backends can be watched.
    pub fn start(backends: Vec<Backend>) -> Result<Watcher> {
        let backends = backends.into_iter().map(|backend| Watched { backend, after: None, trouble: None }).collect();
        let mut watcher = Watcher { backends, news: Vec::new() };
        watcher.look();
        let troubles = Vec::from_iter(watcher.backends.iter().filter_map(|watched| watched.trouble.as_deref()));
        if troubles.len() == watcher.backends.len() {
            bail!(troubles.join("; "));
        }
        Ok(watcher)
    }

    /// Says that an operator is here, takes in the feeds, and gives the waiting requests, oldest first.
    pub fn look(&mut self) -> Vec<Waiting> {
        let mut all = self.look_at_all();
        all.retain(|held| held.summary.grant.is_none());
        all
    }

    /// The same, with the grants among them.
    pub fn look_at_all(&mut self) -> Vec<Waiting> {
        let mut waiting = Vec::new();
        for (backend, watched) in self.backends.iter_mut().enumerate() {
            let listed = watched.look(&mut self.news);
            let trouble = listed.as_ref().err().map(Error::to_string);
            if trouble != watched.trouble {
                self.news.push(trouble.clone().map_or(News::Recovered, News::Trouble));
                watched.trouble = trouble;
            }
            waiting.extend(listed.into_iter().flatten().map(|summary| Waiting {
                id: summary.id.clone(),
                summary,
                backend,
            }));
        }
        waiting.sort_by_key(|request| (request.summary.since, request.backend, request.id.clone()));
        waiting
    }

    /// What has happened since this was last asked.
    pub fn take_news(&mut self) -> Vec<News> {
        std::mem::take(&mut self.news)
    }

    pub fn backend_of(&self, request: &Waiting) -> &Backend {
        &self.backends[request.backend].backend
    }
}
