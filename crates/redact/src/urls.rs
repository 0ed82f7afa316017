//! Credentials that are part of an address: a URL's password, and the path of a webhook.

use std::ops::Range;

use crate::names::{is_placeholder, looks_generated};
use crate::{end_of_run, glimpse, is_token_byte};

/// The end of a host's name, and the start of the paths there whose remainder is a credential.
const WEBHOOKS: [(&str, &str); 12] = [
    ("hooks.slack.com", "/services/"),
    ("hooks.slack.com", "/workflows/"),
    ("hooks.slack.com", "/triggers/"),
    ("discord.com", "/api/webhooks/"),
    ("discordapp.com", "/api/webhooks/"),
    ("api.telegram.org", "/bot"),
    ("webhook.local.com", "/webhookb2/"),
    ("outlook.local.com", "/webhook/"),
    ("hooks.zapier.com", "/hooks/catch/"),
    ("open.feishu.cn", "/open-apis/bot/v2/hook/"),
    ("api.netlify.com", "/build_hooks/"),
    ("hc-ping.com", "/"),
];
/// How far past a `/` a password is followed.
const LONGEST_PASSWORD: usize = 96;

fn ends_address(byte: u8) -> bool {
    byte.is_ascii_whitespace() || matches!(byte, b'\'' | b'"')
}

/// The password, or the token that stands for a user's name, in the authority that starts at `start`.
pub(crate) fn password(text: &str, start: usize) -> Option<Range<usize>> {
    let end = end_of_run(text, start, |byte| byte != b'/' && !ends_address(byte));
    let authority = &text[start..end];
    let Some((user_info, _)) = authority.rsplit_once('@') else {
        return password_with_slash(text, start..end);
    };
    let (user, password) = user_info.split_once(':').unwrap_or((user_info, ""));
    if user.len() >= 16 && looks_generated(user) && !user.contains(['@', '%', '.', '-', '$']) {
        return Some(start..start + user_info.len());
    }
    let is_given = !password.is_empty() && !is_placeholder(password);
    is_given.then(|| start + user.len() + 1..start + user_info.len())
}

/// A password should have its `/` escaped, but often does not. What comes before it is then no port.
fn password_with_slash(text: &str, authority: Range<usize>) -> Option<Range<usize>> {
    let (user, port) = text[authority.clone()].split_once(':')?;
    let is_port = port.bytes().all(|byte| byte.is_ascii_digit()) || is_placeholder(port);
    if is_port || !user.bytes().all(is_token_byte) {
        return None;
    }
    let rest = glimpse(&text[authority.end..], LONGEST_PASSWORD);
    let length = end_of_run(rest, 0, |byte| byte != b'@' && !ends_address(byte));
    rest[length..].starts_with('@').then(|| authority.start + user.len() + 1..authority.end + length)
}

/// The password of `user:password@tcp(host)` or of `thin:user/password@host`, where `word` ends at `at`.
pub(crate) fn driver_password(text: &str, word: &str, at: usize) -> Option<Range<usize>> {
    let rest = glimpse(text[at..].strip_prefix(':')?, LONGEST_PASSWORD);
    let length = end_of_run(rest, 0, |byte| !matches!(byte, b'@' | b':') && !ends_address(byte));
    let after = &rest[length..];
    let skipped = if word == "thin" && after.starts_with('@') {
        rest[..length].find('/')? + 1
    } else if after.starts_with("@tcp(") || after.starts_with("@unix(") {
        0
    } else {
        return None;
    };
    (!is_placeholder(&rest[skipped..length])).then(|| at + 1 + skipped..at + 1 + length)
}

/// The password of `host:5432:database:user:password`, where the host ends at `at`.
pub(crate) fn pgpass(text: &str, at: usize) -> Option<Range<usize>> {
    let rest = text[at..].strip_prefix(":5432:")?;
    let line = &rest[..end_of_run(glimpse(rest, LONGEST_PASSWORD), 0, |byte| !ends_address(byte))];
    let password = line.splitn(3, ':').nth(2).filter(|password| !is_placeholder(password))?;
    let end = text.len() - rest.len() + line.len();
    Some(end - password.len()..end)
}

/// The secret part of the path, if `host`, which ends at `at`, takes webhooks.
pub(crate) fn webhook(text: &str, host: &str, at: usize) -> Option<Range<usize>> {
    let (_, path) = WEBHOOKS.iter().find(|(own, path)| host.ends_with(own) && text[at..].starts_with(path))?;
    let start = at + path.len();
    Some(start..end_of_run(text, start, |byte| is_token_byte(byte) || b"/:@".contains(&byte)))
}
