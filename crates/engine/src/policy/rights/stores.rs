//! The stores of secrets that `--confine-secrets` hides.

use super::configured::expand;
use super::{Charter, Configuration, Service};
use crate::path::{self, Files, is_listed, is_within};
use crate::policy::capabilities::Secrets;
use crate::{Entry, Rulebook, World};

/// A store's own path, and each file outside it that one of its entries is a link to, as a manager of dotfiles leaves them.
fn with_linked(world: &dyn World, store: &str) -> Vec<String> {
    let files = Files::new(world);
    let real = files.real(store);
    let inside = files.list(&real).into_iter().map(|name| files.real(&path::join(&real, &name)));
    let mut found = Vec::from_iter(inside.filter(|path| !is_within(path, &real) && world.entry(path) == Entry::File));
    found.push(real);
    found
}

pub(super) fn of(service: &Service, world: &dyn World, configuration: &dyn Configuration) -> Vec<String> {
    let stores = service.stores.split_whitespace().flat_map(|template| expand(template, configuration));
    stores.flat_map(|store| with_linked(world, &store)).collect()
}

impl Charter {
    /// The stores that exist now. Those in the agent's own state stay open, since it reads and rewrites them all the time.
    pub fn secrets(&self, book: &Rulebook, world: &dyn World, agent_state: &[String]) -> Secrets {
        let files = Files::new(world);
        let places = &book.policy.places;
        let lists = book.paths();
        let in_home = lists.secret_directories.split_whitespace().chain(lists.secrets_in_home.split_whitespace());
        let mut named = Vec::from_iter(in_home.map(|store| path::join(&places.home, store)));
        let is_secret = |name: &String| is_listed(&lists.secret_names, name) && !is_listed(&lists.harmless_names, name);
        let loose = files.list(&places.home).into_iter().filter(is_secret).map(|name| path::join(&places.home, &name));
        named.extend(loose.filter(|path| world.entry(&files.real(path)) == Entry::File));
        named.extend_from_slice(&places.secrets);
        let of_tools = self.data.services.iter().flat_map(|service| service.stores.split_whitespace());
        named.extend(of_tools.flat_map(|template| expand(template, &*self.configuration)));

        let open = Vec::from_iter(agent_state.iter().chain(&self.policy.readable).map(|path| files.real(path)));
        let is_hidden = |path: &String| {
            matches!(world.entry(path), Entry::File | Entry::Directory)
                && !open.iter().any(|root| is_within(path, root))
                && !is_within(&places.home, path)
                && !path.starts_with("/dev/")
        };
        named.retain(|store| is_hidden(&files.real(store)));
        named.sort();
        named.dedup();
        let hidden = named.iter().flat_map(|store| with_linked(world, store)).filter(is_hidden).collect();
        let public = self.data.public_files.split_whitespace().flat_map(|pattern| files.glob(&places.home, pattern));
        let public = public
            .map(|name| files.real(&path::join(&places.home, &name)))
            .chain(self.policy.readable.iter().cloned())
            .collect();
        Secrets { named, hidden, public }
    }
}
