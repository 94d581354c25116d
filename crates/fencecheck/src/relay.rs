//! Where printed text goes: to this process's own streams, or from a warm process to the one that asked for the run.

use std::cell::RefCell;
use std::io::Write;
use std::os::unix::net::UnixStream;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Clone, Copy, Deserialize, Serialize)]
pub enum Stream {
    Result,
    Remarks,
}

thread_local! {
    /// Where a warm process prints, while it runs for another.
    static RELAY: RefCell<Option<UnixStream>> = const { RefCell::new(None) };
}

/// All that is printed goes to a socket until this is dropped, each piece as a line of JSON.
pub struct Relay;

pub fn relay_to(socket: UnixStream) -> Relay {
    RELAY.set(Some(socket));
    Relay
}

/// False when there is no relay.
fn relay(message: &Value) -> bool {
    RELAY.with_borrow_mut(|socket| {
        let Some(socket) = socket else { return false };
        // The same socket is read without blocking, and nothing else runs on this thread meanwhile.
        socket.set_nonblocking(false).and_then(|()| socket.write_all(format!("{message}\n").as_bytes())).ok();
        socket.set_nonblocking(true).ok();
        true
    })
}

impl Relay {
    pub fn end(&mut self, code: u8) {
        relay(&json!([null, code]));
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        RELAY.take();
    }
}

pub fn print_to(stream: Stream, text: &str) {
    match stream {
        _ if relay(&json!([stream, text])) => {}
        Stream::Result => drop(anstream::stdout().write_all(text.as_bytes())),
        Stream::Remarks => drop(anstream::stderr().write_all(text.as_bytes())),
    }
}
