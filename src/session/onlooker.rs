//! What each process tells the page as it goes: the text that it receives, and what it keeps between calls.
//!
//! Nothing here touches a probe or a port, or takes text from a client.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Weak};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Host;
use crate::base::local_socket::Connection;
use crate::streams::{Mirror, Piece, Stream, serial};

const INTERVAL: Duration = Duration::from_millis(50);

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Source {
    /// A serial port by its resolved path, with the probe whose console it is known to be.
    Port {
        device: String,
        probe: Option<String>,
    },
    Rtt {
        probe: String,
        channel: usize,
    },
}

/// What a process has of a board between calls.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Kept {
    pub held_by: Option<String>,
    pub is_at_stop: bool,
    pub reads_rtt: bool,
    /// The speed and framing of its console, while that is open.
    pub console: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub enum Sight {
    Heard(Source, Vec<Piece>),
    /// By probe. It replaces the last.
    Kept(BTreeMap<String, Kept>),
}

pub(super) async fn answer(host: Weak<Host>, mut connection: Connection) -> io::Result<()> {
    let Some(host) = host.upgrade() else { return Ok(()) };
    let (mut mirrors, mut told) = (BTreeMap::new(), BTreeMap::new());
    loop {
        // A command ends as soon as its text has come, and that text is still passed on.
        let is_last = host.closing.is_cancelled();
        for (source, stream, first) in streams(&host) {
            // The mirror keeps its stream, so no other can get that address.
            let mirror = mirrors.entry(Arc::as_ptr(&stream).addr()).or_insert_with(|| Mirror::of(stream));
            let pieces = mirror.news(first);
            if !pieces.is_empty() {
                connection.send(&Sight::Heard(source, pieces)).await?;
            }
        }
        let now = kept(&host);
        if now != told {
            connection.send(&Sight::Kept(now.clone())).await?;
            told = now;
        }
        if is_last {
            return Ok(());
        }
        host.closing.run_until_cancelled(tokio::time::sleep(INTERVAL)).await;
    }
}

/// Each with the cursor from which its text is this process's to tell. A shared port is told by whoever reads it.
fn streams(host: &Host) -> Vec<(Source, Arc<Stream>, u64)> {
    let mut all = Vec::new();
    for line in host.ports.lines() {
        if let Some((path, first)) = line.path().zip(line.own_since()) {
            let (device, probe) = (device_at(&path), line.owner().map(|(serial, _)| serial.to_string()));
            all.push((Source::Port { device, probe }, line.stream.clone(), first));
        }
    }
    for serial in host.known_probes() {
        for (channel, stream) in host.status(&serial, |status| status.rtt.clone()) {
            all.push((Source::Rtt { probe: serial.to_string(), channel }, stream, 0));
        }
    }
    all
}

pub fn device_at(path: &str) -> String {
    serial::resolved(path).to_string_lossy().into_owned()
}

fn kept(host: &Host) -> BTreeMap<String, Kept> {
    let lines = host.ports.lines();
    let of = |serial| {
        let mut own = lines.iter().filter(|line| line.owner().is_some_and(|(owner, _)| owner == serial));
        let console = own.find_map(|line| line.speed().filter(|_| line.trouble().is_none()));
        let kept = host.status(&serial, |status| Kept {
            held_by: status.held_by.clone(),
            is_at_stop: status.held_by.is_some() && status.is_at_stop,
            reads_rtt: status.keeps_reading_rtt,
            console: console.map(|speed| speed.to_string()),
        });
        (serial.to_string(), kept)
    };
    host.known_probes().into_iter().map(of).filter(|(_, kept)| *kept != Kept::default()).collect()
}
