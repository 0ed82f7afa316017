//! A session of the file protocol, in which each request is admitted by itself.

use std::io::{self, Read};
use std::net::Shutdown;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use shimgate_engine::Obstacle;

use crate::admission::{Admission, Subject};
use crate::protocol::sync::{self, Chunk, Operation, Request};
use crate::relay::Relay;
use crate::session::unreadable;
use crate::stream::Stream;

/// adb does not wait for one file's answer before it sends the next. So after a refusal the device is told to quit, all its
/// answers are passed on, and only then comes the refusal. The session ends there, as it does after a failure of adbd's own.
pub fn serve(admission: &Admission, serial: &str, upstream: &Stream) {
    let client = admission.stream;
    let is_refusing = AtomicBool::new(false);
    let refusal = std::thread::scope(|scope| {
        let answers = std::thread::Builder::new().spawn_scoped(scope, || {
            Relay::new(upstream, client).all();
            if !is_refusing.load(SeqCst) {
                client.shut(Shutdown::Write);
            }
        });
        let ended = answers.and_then(|_| pass_requests(admission, serial, upstream));
        is_refusing.store(!matches!(ended, Ok(None)), SeqCst);
        match ended {
            Ok(Some(_)) => drop(upstream.send(sync::QUIT)),
            Ok(None) => upstream.shut(Shutdown::Write),
            Err(_) => upstream.shut(Shutdown::Both),
        }
        ended.unwrap_or_else(|error| Some(unreadable(&error)))
    });
    if let Some(message) = refusal {
        let _ = client.end_with(&sync::message(b"FAIL", message.trim_end()));
    }
}

/// Gives the refusal that ends the session, if one does.
fn pass_requests(admission: &Admission, serial: &str, upstream: &Stream) -> io::Result<Option<String>> {
    let client = admission.stream;
    let mut relay = Relay::new(client, upstream);
    let mut has_pushed = false;
    while let Some(mut input) = client.next()? {
        let request = Request::read(&mut input)?;
        let words = request.words();
        let subject = Subject::new(Some(serial), &words);
        let admitted = match request.operation {
            Operation::Quit => Ok(()),
            Operation::Unknown => Err(admission.refuse(subject, Obstacle::UnknownRequest)),
            _ => admission.admit(subject),
        };
        if let Err(stop) = admitted {
            if request.has_data() {
                each_chunk(client, |chunk| discard(client, chunk))?;
            }
            let stop = if has_pushed { stop.midway("the files before it were pushed") } else { stop };
            return Ok(Some(stop.text()));
        }
        has_pushed |= request.operation == Operation::Push;
        // If the device has failed, its reason is on the way to the client, which may not read it before it has sent all.
        let mut is_heard = upstream.send(&request.bytes).is_ok();
        if request.has_data() {
            each_chunk(client, |chunk| match is_heard {
                true => relay.exactly(&chunk.header, chunk.length.unwrap_or(0)),
                false => discard(client, chunk),
            })?;
        }
        is_heard &= request.operation != Operation::Quit;
        if !is_heard {
            client.next()?;
            break;
        }
    }
    Ok(None)
}

fn each_chunk(client: &Stream, mut take: impl FnMut(&Chunk) -> io::Result<()>) -> io::Result<()> {
    loop {
        let chunk = Chunk::read(&mut client.next()?.ok_or(io::ErrorKind::UnexpectedEof)?)?;
        take(&chunk)?;
        if chunk.length.is_none() {
            return Ok(());
        }
    }
}

fn discard(client: &Stream, chunk: &Chunk) -> io::Result<()> {
    io::copy(&mut client.promptly().take(chunk.length.unwrap_or(0) as u64), &mut io::sink()).map(drop)
}
