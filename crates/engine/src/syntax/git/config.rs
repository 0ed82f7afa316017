//! git's configuration, gathered as git gathers it: each file in its turn with its includes in place, then the
//! variables, then the command line.

use gix_glob::wildmatch::Mode;

use super::Repository;
use super::config_syntax::{self, Setting, is_true};
use super::refs::{Head, Refs};
use crate::path::{self, Files};
use crate::text;
use crate::world::World;

/// Which of these a git reads depends on where it was installed.
const SYSTEM_FILES: [&str; 3] = ["/etc/gitconfig", "/usr/local/etc/gitconfig", "/opt/homebrew/etc/gitconfig"];
/// git's own limit.
const MOST_INCLUDE_DEPTH: usize = 10;
const MOST_FILES: usize = 1000;

/// All that decides which settings are in force.
pub(crate) struct Sources<'s> {
    pub files: &'s Files<'s>,
    pub variable: &'s dyn Fn(&str) -> Option<String>,
    /// The directory that git works in.
    pub dir: &'s str,
    pub repository: Option<&'s Repository>,
    pub head: &'s Head,
    /// From `-c` and `--config-env`.
    pub options: &'s [Setting],
}

#[derive(Default)]
pub(crate) struct Config {
    /// The weakest first.
    pub settings: Vec<Setting>,
    /// The first file or variable that could not be read. It might have set anything.
    pub unreadable: Option<String>,
}

impl Config {
    pub fn read(sources: &Sources) -> Config {
        let first = Reader::read(sources, &[]);
        if !first.asks_for_urls {
            return first.config;
        }
        let urls = Vec::from_iter(first.config.subsections("remote", "url").map(|(_, url)| url));
        Reader::read(sources, &urls).config
    }

    pub fn last(&self, key: &str) -> Option<&Setting> {
        self.settings.iter().rfind(|setting| setting.key == key)
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.last(key)?.value.as_deref()
    }

    pub fn all(&self, key: &str) -> Vec<&str> {
        self.settings.iter().filter(|setting| setting.key == key).filter_map(|own| own.value.as_deref()).collect()
    }

    /// The subsection and the value of each `SECTION.SUBSECTION.NAME`.
    pub fn subsections<'c>(&'c self, section: &'c str, name: &'c str) -> impl Iterator<Item = (&'c str, &'c str)> {
        self.settings.iter().filter_map(move |setting| {
            let after_section = setting.key.strip_prefix(section)?.strip_prefix('.')?;
            Some((after_section.strip_suffix(name)?.strip_suffix('.')?, setting.value.as_deref()?))
        })
    }
}

/// What `git config --list` prints in `dir`, as keys and values. The error names what could not be read.
pub fn git_settings(world: &dyn World, dir: &str) -> Result<Vec<(String, Option<String>)>, String> {
    let files = &Files::new(world);
    let repository = Repository::discover(files, dir);
    let head = &repository.as_ref().map_or(Head::Unknown, |found| Refs::of(files, found).head());
    let variable = &|name: &str| world.variable(name);
    let config = Config::read(&Sources { files, variable, dir, repository: repository.as_ref(), head, options: &[] });
    config.unreadable.map_or(Ok(config.settings.into_iter().map(|own| (own.key, own.value)).collect()), Err)
}

struct Reader<'r> {
    sources: &'r Sources<'r>,
    /// The remotes' URLs, which a first reading has to find.
    urls: &'r [&'r str],
    asks_for_urls: bool,
    files_read: usize,
    config: Config,
}

/// The file that a setting stands in, and how many includes led to it. A variable or an option has no file.
#[derive(Clone, Copy, Default)]
struct Origin<'o> {
    file: Option<&'o str>,
    depth: usize,
}

impl<'r> Reader<'r> {
    fn read(sources: &'r Sources, urls: &'r [&'r str]) -> Reader<'r> {
        let mut reader = Reader { sources, urls, asks_for_urls: false, files_read: 0, config: Config::default() };
        for file in system_files(sources).into_iter().chain(global_files(sources)).filter(|file| !file.is_empty()) {
            reader.add_file(&path::join(sources.dir, &file), 0);
        }
        if let Some(repository) = sources.repository {
            reader.add_repository(repository);
        }
        reader.add_variables();
        reader.add(sources.options.to_vec(), Origin::default());
        reader
    }

    fn fail(&mut self, source: &str) {
        self.config.unreadable.get_or_insert_with(|| source.to_owned());
    }

    fn add_repository(&mut self, repository: &Repository) {
        if !self.sources.files.exists(&path::join(&repository.git_dir, "HEAD")) {
            self.fail(&repository.git_dir);
        }
        let first = self.config.settings.len();
        self.add_file(&path::join(&repository.common_dir, "config"), 0);
        let extension = self.config.settings[first..].iter().rfind(|own| own.key == "extensions.worktreeconfig");
        if extension.is_some_and(Setting::is_true) {
            self.add_file(&path::join(&repository.git_dir, "config.worktree"), 0);
        }
    }

    fn add_variables(&mut self) {
        let variable = self.sources.variable;
        let count = variable("GIT_CONFIG_COUNT").and_then(|count| count.trim_start().parse().ok()).unwrap_or(0usize);
        let numbered = (0..count).map_while(|number| {
            let key = variable(&format!("GIT_CONFIG_KEY_{number}"))?;
            Some(Setting::new(&key, Some(&variable(&format!("GIT_CONFIG_VALUE_{number}"))?)))
        });
        self.add(numbered.collect(), Origin::default());
        match config_syntax::parse_parameters(&variable("GIT_CONFIG_PARAMETERS").unwrap_or_default()) {
            Some(settings) => self.add(settings, Origin::default()),
            None => self.fail("$GIT_CONFIG_PARAMETERS"),
        }
    }

    fn add_file(&mut self, file: &str, depth: usize) {
        let files = self.sources.files;
        let real = files.real(file);
        if real == "/dev/null" || !files.exists(&real) {
            return;
        }
        self.files_read += 1;
        if depth > MOST_INCLUDE_DEPTH || self.files_read > MOST_FILES {
            return self.fail(file);
        }
        match files.read(&real).and_then(|bytes| config_syntax::parse_file(&bytes)) {
            Some(settings) => self.add(settings, Origin { file: Some(file), depth }),
            None => self.fail(file),
        }
    }

    fn add(&mut self, settings: Vec<Setting>, origin: Origin) {
        for setting in settings {
            let condition = setting.key.strip_prefix("includeif.").and_then(|rest| rest.strip_suffix(".path"));
            let includes = setting.key == "include.path" || condition.is_some_and(|own| self.holds(own, origin));
            let included = if includes { setting.value.clone() } else { None };
            self.config.settings.push(setting);
            if let Some(included) = included {
                let directory = origin.file.map_or(self.sources.dir, parent);
                self.add_file(&path::join(directory, &self.expand_home(&included)), origin.depth + 1);
            }
        }
    }

    /// `path` with a leading `~` or `~USER` spelled out.
    fn expand_home(&self, path: &str) -> String {
        let Some(after_tilde) = path.strip_prefix('~') else { return path.to_owned() };
        let (user, rest) = after_tilde.split_at(after_tilde.find('/').unwrap_or(after_tilde.len()));
        let home_of_user = || {
            let accounts = self.sources.files.read_text("/etc/passwd")?;
            let account = accounts.lines().find(|line| line.split(':').next() == Some(user))?;
            account.split(':').nth(5).map(str::to_owned)
        };
        let home = if user.is_empty() { (self.sources.variable)("HOME") } else { home_of_user() };
        home.map_or(path.to_owned(), |home| self.sources.files.real(&home) + rest)
    }

    /// Whether the condition of an `includeIf` holds. One that git does not know never does.
    fn holds(&mut self, condition: &str, origin: Origin) -> bool {
        let Some((kind, pattern)) = condition.split_once(':') else { return false };
        let mode = if kind.ends_with("/i") { Mode::IGNORE_CASE } else { Mode::empty() };
        let repository = self.sources.repository;
        match kind {
            "gitdir" | "gitdir/i" => {
                let pattern = self.path_pattern(pattern, origin);
                repository.is_some_and(|own| self.names_of_git_dir(own).iter().any(|dir| matches(&pattern, dir, mode)))
            }
            "worktree" | "worktree/i" => {
                repository.is_some_and(|own| matches(&self.path_pattern(pattern, origin), &own.root, mode))
            }
            "onbranch" if *self.sources.head == Head::Unreadable => {
                self.fail("HEAD");
                false
            }
            "onbranch" => {
                self.sources.head.branch().is_some_and(|branch| matches(&with_all_under(pattern), branch, mode))
            }
            "hasconfig" => {
                self.asks_for_urls = true;
                let pattern = pattern.strip_prefix("remote.*.url:");
                pattern.is_some_and(|pattern| self.urls.iter().any(|url| matches(pattern, url, mode)))
            }
            _ => false,
        }
    }

    /// git also tries the name that the shell knows the directory by, with its links unresolved.
    fn names_of_git_dir(&self, repository: &Repository) -> Vec<String> {
        let files = self.sources.files;
        let roots = (self.sources.variable)("PWD").into_iter().chain([repository.root.clone()]);
        let unresolved =
            roots.map(|root| path::join(&root, ".git")).filter(|dir| files.real(dir) == repository.git_dir);
        unresolved.chain([repository.git_dir.clone()]).collect()
    }

    fn path_pattern(&self, pattern: &str, origin: Origin) -> String {
        let pattern = self.expand_home(pattern);
        with_all_under(&match (pattern.strip_prefix("./"), origin.file) {
            (Some(rest), Some(file)) => {
                let directory = crate::pattern::escape(parent(&self.sources.files.real(file))).replace('[', "\\[");
                format!("{directory}/{rest}")
            }
            _ if pattern.starts_with('/') => pattern,
            _ => format!("**/{pattern}"),
        })
    }
}

fn system_files(sources: &Sources) -> Vec<String> {
    if (sources.variable)("GIT_CONFIG_NOSYSTEM").is_some_and(|value| is_true(&value)) {
        return Vec::new();
    }
    (sources.variable)("GIT_CONFIG_SYSTEM").map_or(SYSTEM_FILES.map(str::to_owned).into(), |file| vec![file])
}

fn global_files(sources: &Sources) -> Vec<String> {
    if let Some(file) = (sources.variable)("GIT_CONFIG_GLOBAL") {
        return vec![file];
    }
    let in_home = |name: &str| Some(path::join(&(sources.variable)("HOME")?, name));
    let xdg = (sources.variable)("XDG_CONFIG_HOME").filter(|dir| !dir.is_empty()).or_else(|| in_home(".config"));
    xdg.map(|dir| path::join(&dir, "git/config")).into_iter().chain(in_home(".gitconfig")).collect()
}

fn parent(file: &str) -> &str {
    file.rsplit_once('/').map_or("", |(directory, _)| directory)
}

/// A pattern that ends in a slash takes in all that lies under it.
fn with_all_under(pattern: &str) -> String {
    if pattern.ends_with('/') { format!("{pattern}**") } else { pattern.to_owned() }
}

fn matches(pattern: &str, subject: &str, mode: Mode) -> bool {
    let mode = mode | Mode::NO_MATCH_SLASH_LITERAL;
    gix_glob::wildmatch((*text::to_bytes(pattern)).into(), (*text::to_bytes(subject)).into(), mode)
}
