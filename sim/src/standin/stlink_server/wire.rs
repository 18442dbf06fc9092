//! stlink-server's TCP protocol: listing probes, opening one and passing USB commands to it.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::path::Path;

use super::probe::{Probe, USB_IDS, word_at};
use crate::link::{Holder, Link};

const REFRESH: u8 = 0;
const COUNT: u8 = 1;
const DESCRIBE: u8 = 2;
const OPEN: u8 = 3;
const CLOSE: u8 = 4;
const USB_COMMAND: u8 = 5;
const VERSION: u8 = 6;

const DONE: u32 = 1;
const REFUSED: u32 = 0;
/// The protocol's version, then the server's three numbers.
const VERSIONS: [u32; 4] = [2, 2, 1, 0];
const SERIAL_FIELD: usize = 32;
const TO_PROBE: u8 = 0;
/// A probe's commands give their length in 16 bits.
const LONGEST_TRANSFER: usize = 1 << 16;

/// Answers one client until it leaves, or sends what is no request. It can have one probe open.
pub fn serve(mut stream: TcpStream, bench: &Path) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let probes = Link::connect(bench)?.probes().map_err(io::Error::other)?;
    let mut opened = None;
    loop {
        let request = read_request(&mut stream)?;
        let reply = match request[0] {
            VERSION => words(&VERSIONS),
            REFRESH => words(&[DONE]),
            COUNT => words(&[probes.len() as u32]),
            // A probe's handle is its place in the list, counted from 1.
            DESCRIBE => {
                let probe = probes.get(usize::from(request[1])).ok_or(io::ErrorKind::InvalidInput)?;
                let mut serial = probe.serial.clone().into_bytes();
                serial.resize(SERIAL_FIELD, 0);
                // One that the daemon holds can be shared.
                let in_use = u8::from(probe.holder == Some(Holder::OneTool));
                [&words(&[DONE, u32::from(request[1]) + 1])[..], &serial, &USB_IDS, &[in_use]].concat()
            }
            OPEN => {
                let handle = word_at(&request, 4);
                let probe = probes.get((handle as usize).wrapping_sub(1));
                opened = probe.and_then(|probe| Probe::open(bench, probe));
                words(&[if opened.is_some() { DONE } else { REFUSED }, handle])
            }
            CLOSE => words(&[opened.take().map_or(REFUSED, |_| DONE)]),
            _ => pass_on(&request, &mut stream, opened.as_mut())?,
        };
        stream.write_all(&reply)?;
    }
}

fn read_request(stream: &mut TcpStream) -> io::Result<[u8; 32]> {
    let mut request = [0; 32];
    stream.read_exact(&mut request[..1])?;
    let len = match request[0] {
        COUNT => 1,
        REFRESH => 2,
        VERSION => 4,
        DESCRIBE | OPEN | CLOSE => 8,
        USB_COMMAND => 32,
        _ => return Err(io::ErrorKind::InvalidInput.into()),
    };
    stream.read_exact(&mut request[1..len])?;
    Ok(request)
}

/// The request has the probe's command at byte 8, and then the direction and length of its data.
fn pass_on(request: &[u8; 32], stream: &mut TcpStream, probe: Option<&mut Probe>) -> io::Result<Vec<u8>> {
    let len = word_at(request, 28) as usize;
    if len > LONGEST_TRANSFER {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    let (sent, wanted) = if request[24] == TO_PROBE { (len, 0) } else { (0, len) };
    let mut data = vec![0; sent];
    stream.read_exact(&mut data)?;
    let answer = probe.and_then(|probe| probe.answer(&request[8..24], &data));
    let mut reply = words(&[if answer.is_some() { DONE } else { REFUSED }]);
    reply.extend(answer.unwrap_or_default().into_iter().chain(std::iter::repeat(0)).take(wanted));
    Ok(reply)
}

pub fn words(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}
