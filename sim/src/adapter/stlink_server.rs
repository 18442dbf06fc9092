//! stlink-server's TCP protocol: listing probes, opening one and passing USB commands to it.

use std::io::{self, BufReader, Read, Write};
use std::net::TcpStream;

use super::{RETRY_INTERVAL, hang, has_left};
use crate::link::{Holder, ProbeInfo, Refusal, Reply, Request, Tool, UsbCommand, word_at, words};
use crate::mishap::Mishap;
use crate::timing::{self, Timing};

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
/// The stand-in process lists every probe as this, so that one configuration serves all boards.
const V2_USB_IDS: [u16; 2] = [0x0483, 0x3748];
const TO_PROBE: u8 = 0;
const FROM_TRACE: u8 = 3;
/// A probe's commands give their length in 16 bits.
const LONGEST_TRANSFER: usize = 1 << 16;

struct Client<'a, B> {
    stream: &'a TcpStream,
    bench: B,
    timing: Timing,
}

/// Answers one client until it leaves, or sends what is no request. It can have one probe open.
pub fn serve(
    mut stream: &TcpStream,
    bench: impl FnMut(Request) -> Result<Reply, Refusal>,
    timing: Timing,
    shared: bool,
) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let (mut input, mut client) = (BufReader::new(stream), Client { stream, bench, timing });
    let mut probes = client.probes()?;
    loop {
        let request = read_request(&mut input)?;
        let reply = match request[0] {
            VERSION => words(&VERSIONS),
            REFRESH => {
                probes = client.probes()?;
                words(&[DONE])
            }
            COUNT => words(&[probes.len() as u32]),
            DESCRIBE => describe(&probes, request[1], shared).ok_or(io::ErrorKind::InvalidInput)?,
            OPEN => {
                let handle = word_at(&request, 4);
                let probe = probes.get((handle as usize).wrapping_sub(1)).ok_or(io::ErrorKind::InvalidInput)?;
                let opened =
                    client.ask(|| Request::Open { serial: probe.serial.clone(), tool: Tool::Direct, shared })?;
                words(&[opened.map_or(REFUSED, |_| DONE), handle])
            }
            CLOSE => words(&[client.ask(|| Request::Close)?.map_or(REFUSED, |_| DONE)]),
            _ => client.pass_on(&request, &mut input)?,
        };
        stream.write_all(&reply)?;
    }
}

/// A probe's handle is its place in the list, counted from 1.
fn describe(probes: &[ProbeInfo], index: u8, shared: bool) -> Option<Vec<u8>> {
    let probe = probes.get(usize::from(index))?;
    let mut serial = probe.serial.clone().into_bytes();
    serial.resize(SERIAL_FIELD, 0);
    let ids = if shared { V2_USB_IDS } else { probe.usb_ids };
    let ids = ids.map(u16::to_le_bytes);
    // One that the daemon holds can be shared.
    let in_use = u8::from(probe.holder == Some(Holder::OneTool));
    Some([&words(&[DONE, u32::from(index) + 1])[..], &serial, ids.as_flattened(), &[in_use]].concat())
}

fn read_request(input: &mut impl Read) -> io::Result<[u8; 32]> {
    let mut request = [0; 32];
    input.read_exact(&mut request[..1])?;
    let len = match request[0] {
        COUNT => 1,
        REFRESH => 2,
        VERSION => 4,
        DESCRIBE | OPEN | CLOSE => 8,
        USB_COMMAND => 32,
        _ => return Err(io::ErrorKind::InvalidInput.into()),
    };
    input.read_exact(&mut request[1..len])?;
    Ok(request)
}

impl<B: FnMut(Request) -> Result<Reply, Refusal>> Client<'_, B> {
    fn probes(&mut self) -> io::Result<Vec<ProbeInfo>> {
        match self.ask(|| Request::Probes)? {
            Some(Reply::Probes(probes)) => Ok(probes),
            _ => Err(io::ErrorKind::InvalidData.into()),
        }
    }

    /// The request has the probe's command at byte 8, and then the direction and length of its data.
    fn pass_on(&mut self, request: &[u8; 32], input: &mut impl Read) -> io::Result<Vec<u8>> {
        let len = word_at(request, 28) as usize;
        if len > LONGEST_TRANSFER {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        let (sent, wanted) = if request[24] == TO_PROBE { (len, 0) } else { (0, len) };
        let mut data = vec![0; sent];
        input.read_exact(&mut data)?;
        self.timing.spend(timing::probe_command(len));
        let command = std::array::from_fn(|at| request[8 + at]);
        let answer = self.ask(|| match request[24] {
            FROM_TRACE => Request::Usb(UsbCommand::ReadTrace { len }),
            _ => Request::Usb(UsbCommand::Command { command, data: data.clone() }),
        })?;
        let (status, mut answer) = match answer {
            Some(Reply::Bytes(bytes)) => (DONE, bytes),
            _ => (REFUSED, Vec::new()),
        };
        answer.resize(wanted, 0);
        Ok([words(&[status]), answer].concat())
    }

    /// `None` for a refusal. An error ends the connection, which is all that the bench can do to a real debugger.
    fn ask(&mut self, request: impl Fn() -> Request) -> io::Result<Option<Reply>> {
        loop {
            match (self.bench)(request()) {
                Err(Refusal::BenchGone) | Ok(Reply::Struck(Mishap::Kill)) => {
                    return Err(io::ErrorKind::ConnectionAborted.into());
                }
                Ok(Reply::Struck(Mishap::Hang)) => return Err(hang(self.stream)),
                Ok(Reply::Struck(_)) => {}
                Ok(Reply::Later) if has_left(self.stream) => return Err(io::ErrorKind::UnexpectedEof.into()),
                Ok(Reply::Later) => std::thread::sleep(RETRY_INTERVAL),
                answer => return Ok(answer.ok()),
            }
        }
    }
}
