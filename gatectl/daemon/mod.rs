//! `gatectl serve`: a [`LocalBackend`] behind a unix socket, for an account that alone holds the key, the log and the grants.

mod checkpoints;
mod clients;
mod protocol;

use std::fs::{self, Permissions};
use std::os::unix::fs::{FileTypeExt, PermissionsExt, chown};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use nix::unistd::{Group, User};
use shimgate_audit::Log;
use shimgate_control::disk::files::{self, absolute};
use shimgate_control::disk::keys;
use shimgate_control::gates;
use shimgate_control::spec::Homes;
use shimgate_engine::text::printable;
use shimgate_gate::approval::LocalBackend;
use shimgate_gate::event::{Event, Serve};
use shimgate_gate::{LogPlace, layout, sys, to_path, to_text};

use self::protocol::Daemon;
use crate::ui::output::warn;

#[derive(clap::Args)]
pub struct Args {
    /// Where to listen
    #[arg(long, value_name = "FILE", default_value = layout::SERVER)]
    socket: PathBuf,
    /// The directory for the log, the key and the grants [default: under this account's state directory]
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
    /// The log [default: audit.jsonl in that directory]
    #[arg(long, value_name = "FILE")]
    audit_log: Option<PathBuf>,
    /// The key [default: `key` in that directory, made if it is missing]
    #[arg(long, value_name = "FILE")]
    audit_key: Option<PathBuf>,
    /// An account, by name or number, that may approve; may repeat. Root and the daemon's own account always may
    #[arg(long, value_name = "USER", value_parser = account)]
    operator: Vec<u32>,
    /// A group whose members may approve; may repeat
    #[arg(long, value_name = "GROUP")]
    operator_group: Vec<String>,
    /// Let this group read the log, as a forwarder that drops its privileges must. This account has to be in it
    #[arg(long, value_name = "GROUP")]
    log_group: Option<String>,
    /// Flush each record to the disk before answering
    #[arg(long)]
    fsync: bool,
    /// The size past which the log moves on to a new file
    #[arg(long, value_name = "BYTES", default_value_t = Log::DEFAULT_ROTATE_AT)]
    rotate_at: u64,
    #[command(flatten)]
    checkpoints: checkpoints::Args,
}

fn account(name: &str) -> Result<u32> {
    name.parse().or_else(|_| Ok(User::from_name(name)?.context("there is no such account")?.uid.as_raw()))
}

fn listen(path: &Path) -> Result<UnixListener> {
    if path.symlink_metadata().is_ok_and(|metadata| metadata.file_type().is_socket()) {
        ensure!(UnixStream::connect(path).is_err(), "another daemon is listening there");
        fs::remove_file(path)?;
    }
    let listener = UnixListener::bind(path)?;
    // Anyone may log and ask. The kernel says who they are.
    fs::set_permissions(path, Permissions::from_mode(0o666))?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

/// Each new file of the log takes over the group and the mode of the last. The key and the grants stay private.
fn share_log(log: &Path, group: &str) -> Result<()> {
    let gid = Group::from_name(group)?.context("there is no such group")?.gid.as_raw();
    let directory = log.parent().context("the log has no directory")?;
    for (path, rights) in [(directory, 0o5), (log, 0o4)] {
        let mode = path.metadata()?.permissions().mode();
        if mode & rights != rights {
            chown(path, None, Some(gid)).context("this account may not be in that group")?;
            fs::set_permissions(path, Permissions::from_mode(mode & !0o070 | rights << 3))?;
        }
    }
    Ok(())
}

pub fn run(args: Args) -> Result<u8> {
    sys::ignore_write_signals();
    for group in &args.operator_group {
        Group::from_name(group)?.with_context(|| format!("there is no group `{group}`"))?;
    }
    let state = to_path(&args.state.as_deref().map_or_else(|| Ok(Homes::find()?.served()), absolute)?);
    files::make_private(&state)?;
    let checkpoints = checkpoints::Checkpoints::of(args.checkpoints, &state)?;
    let key = args.audit_key.clone().unwrap_or(state.join("key"));
    if args.audit_key.is_none() && !key.exists() {
        keys::make(&key)?;
    }
    let path = absolute(args.audit_log.as_deref().unwrap_or(&state.join("audit.jsonl")))?;
    let log = LogPlace { path, key: Some(absolute(&key)?), rotate_at: args.rotate_at, fsync: args.fsync };
    gates::prepare_log(&log)?;
    if let Some(group) = &args.log_group {
        share_log(&to_path(&log.path), group)
            .with_context(|| format!("cannot let the group `{group}` read the log"))?;
    }
    let listener = listen(&args.socket).with_context(|| format!("cannot listen on {}", args.socket.display()))?;
    let serve = Serve { operators: args.operator.clone(), operator_groups: args.operator_group.clone() };
    let started = Event::Serve(serve).encode()?;
    log.open()?.append_json(started.kind.name(), &started.fields)?;
    checkpoints.map(|checkpoints| checkpoints.start(to_path(&log.path))).transpose()?;
    warn(format!("serving on {}, log {}", args.socket.display(), printable(&log.path)));

    let local = LocalBackend::new(to_text(state.join("approvals")), Some(log)).lasting();
    clients::serve(&listener, &Daemon { local, operators: args.operator, operator_groups: args.operator_group })
}
