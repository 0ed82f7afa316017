//! Signed checkpoints: a chain's head under an OpenSSH signature, which whoever can verify a keyed log cannot forge.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use shimgate_audit::{Fault, Kind, Link, private};
use shimgate_compile::Source;
use ssh_key::{Algorithm, HashAlg, LineEnding, PrivateKey, PublicKey, SshSig};

/// A signature for this cannot be taken for one of any other kind.
const NAMESPACE: &str = "shimgate-checkpoint";
const FIRST_LINE: &str = "shimgate checkpoint 1";
const SIGNATURE_START: &str = "-----BEGIN SSH SIGNATURE-----";
const SIGNATURE_END: &str = "-----END SSH SIGNATURE-----";

const LIMITING_OPTIONS: [&str; 5] = ["cert-authority", "namespaces=", "valid-after=", "valid-before=", "expiry-time="];

pub struct Signer(PrivateKey);

impl Signer {
    pub fn load(path: &Path) -> Result<Signer> {
        let text = Source::read(path)?.text;
        let name = path.display();
        ensure!(PublicKey::from_openssh(&text).is_err(), "{name} is a public key; signing takes the private one");
        let how = "`ssh-keygen -t ed25519 -N '' -f FILE` makes one";
        let key = PrivateKey::from_openssh(text.trim())
            .ok()
            .with_context(|| format!("{name} is no OpenSSH Ed25519 private key; {how}"))?;
        ensure!(key.algorithm() == Algorithm::Ed25519, "{name} is no Ed25519 key; {how}");
        ensure!(!key.is_encrypted(), "{name} has a passphrase, so use a key that is only for checkpoints; {how}");
        Ok(Signer(key))
    }

    /// The checkpoint's text: three lines, and their signature.
    pub fn sign(&self, head: Link) -> Result<String> {
        let statement = format!("{FIRST_LINE}\nhead {head}\ntime {:.0}\n", Timestamp::now());
        let signature = self.0.sign(NAMESPACE, HashAlg::Sha512, statement.as_bytes())?;
        Ok(statement + &signature.to_pem(LineEnding::LF)?)
    }

    pub fn append(&self, head: Link, file: &Path) -> Result<()> {
        let checkpoint = self.sign(head)?;
        let written = private::open(File::options().append(true), file)
            .and_then(|mut file| file.write_all(checkpoint.as_bytes()));
        written.with_context(|| format!("cannot write {}", file.display()))
    }
}

/// The keys in files such as `id_ed25519.pub`, `authorized_keys` or `allowed_signers`.
fn signers(paths: &[PathBuf]) -> Result<Vec<PublicKey>> {
    let mut keys = Vec::new();
    for path in paths {
        let text = Source::read(path)?.text;
        let before = keys.len();
        let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
        for (options, key) in lines.filter_map(|line| Some(line.split_at(line.find("ssh-ed25519 ")?))) {
            let options = options.to_lowercase().replace(&format!("namespaces=\"{NAMESPACE}\""), "");
            if let Some(option) = LIMITING_OPTIONS.iter().find(|option| options.contains(*option)) {
                bail!(
                    "{} limits a key by `{option}`, which only ssh-keygen checks; give the key alone",
                    path.display()
                );
            }
            keys.extend(PublicKey::from_openssh(key));
        }
        if keys.len() == before {
            bail!("{} holds no OpenSSH Ed25519 public key, which is in a file such as id_ed25519.pub", path.display());
        }
    }
    Ok(keys)
}

/// The heads that the checkpoints in `files` vouch for, or what is wrong with the first that does not.
pub(super) fn heads(files: &[PathBuf], signer_files: &[PathBuf]) -> Result<Result<Vec<Link>, Fault>> {
    let keys = signers(signer_files)?;
    let mut heads = Vec::new();
    for path in files {
        let text = Source::read(path)?.text;
        let lines = Vec::from_iter((1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty()));
        let mut checkpoints = Vec::from_iter(lines.split_inclusive(|(_, line)| line.trim() == SIGNATURE_END));
        checkpoints.extend(lines.is_empty().then_some(&[][..]));
        for checkpoint in checkpoints {
            match check(&Vec::from_iter(checkpoint.iter().map(|(_, line)| line.trim())), &keys) {
                Ok(head) => heads.push(head),
                Err((kind, message)) => {
                    let line = checkpoint.first().map_or(1, |(number, _)| *number);
                    return Ok(Err(Fault { kind, file: path.display().to_string(), line, seq: 0, message }));
                }
            }
        }
    }
    Ok(Ok(heads))
}

fn check(lines: &[&str], keys: &[PublicKey]) -> Result<Link, (Kind, String)> {
    let damaged = |why: &str| (Kind::DamagedCheckpoint, format!("this checkpoint is damaged: {why}"));
    let lack = if lines.is_empty() { "the file is empty" } else { "it has no signature" };
    let start = lines.iter().position(|line| *line == SIGNATURE_START).ok_or_else(|| damaged(lack))?;
    let text = |lines: &[&str]| lines.join("\n") + "\n";
    let (statement, signature) = lines.split_at(start);
    let signature = SshSig::from_pem(text(signature)).map_err(|_| damaged("its signature cannot be read"))?;
    let signer = PublicKey::from(signature.public_key().clone());
    signer
        .verify(NAMESPACE, text(statement).as_bytes(), &signature)
        .map_err(|_| damaged("its text does not match its signature"))?;
    if !keys.iter().any(|key| key.key_data() == signer.key_data()) {
        let message = format!(
            "wrong signer: this checkpoint was signed by {}, which was not given",
            signer.fingerprint(HashAlg::Sha256)
        );
        return Err((Kind::WrongSigner, message));
    }
    match statement {
        [FIRST_LINE, head, ..] => head.strip_prefix("head ").and_then(|head| head.parse().ok()),
        _ => None,
    }
    .ok_or_else(|| damaged("it names no head"))
}
