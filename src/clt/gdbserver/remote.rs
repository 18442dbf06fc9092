//! A second connection to a GDB server. It reads and writes memory, and never halts or resumes the core.

use std::net::Ipv4Addr;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::packet::{self, Parsed};
use crate::base::{Advice, ErrorKind, Failure, Span};

const LARGEST_READ: u32 = 4096;
const LONGEST_REPLY: usize = 64 << 10;
/// Room in a packet for all but its data.
const FRAMING: u32 = 16;

pub struct Remote {
    stream: TcpStream,
    received: Vec<u8>,
    acknowledges: bool,
    /// A reply was not waited for, and would pass for the next one.
    is_reply_due: bool,
    largest_read: u32,
}

impl Remote {
    pub async fn connect(port: u16) -> Result<Self, Failure> {
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await.map_err(broken)?;
        stream.set_nodelay(true).map_err(broken)?;
        let mut remote =
            Self { stream, received: Vec::new(), acknowledges: true, is_reply_due: false, largest_read: 4 };
        let size = packet::packet_size(&remote.exchange(b"qSupported").await?);
        let size = size.ok_or_else(|| broken("it gave no packet size"))?;
        remote.largest_read = (size.saturating_sub(FRAMING) / 2).clamp(4, LARGEST_READ) & !3;
        remote.acknowledges = remote.exchange(b"QStartNoAckMode").await? != b"OK";
        Ok(remote)
    }

    /// `None` if the server cannot read all of it. `by_word` is for registers: the width of a longer read is unknown.
    pub async fn read(&mut self, span: Span, by_word: bool) -> Result<Option<Vec<u8>>, Failure> {
        let (piece, mut bytes) = (if by_word { 4 } else { self.largest_read }, Vec::new());
        for offset in (0..span.len).step_by(piece as usize) {
            let len = piece.min(span.len - offset);
            let reply = self.exchange(format!("m{:x},{len:x}", span.start + offset).as_bytes()).await?;
            match packet::memory(&reply, len) {
                Some(more) => bytes.extend(more),
                None => return Ok(None),
            }
        }
        Ok(Some(bytes))
    }

    /// False if the server declines.
    pub async fn write(&mut self, address: u32, bytes: &[u8]) -> Result<bool, Failure> {
        Ok(self.exchange(&[format!("X{address:x},{:x}:", bytes.len()).as_bytes(), bytes].concat()).await? == b"OK")
    }

    async fn exchange(&mut self, request: &[u8]) -> Result<Vec<u8>, Failure> {
        // A hold's connection outlasts a cancelled call.
        if self.is_reply_due {
            self.reply().await?;
        }
        self.is_reply_due = true;
        self.stream.write_all(&packet::frame(request)).await.map_err(broken)?;
        self.reply().await
    }

    async fn reply(&mut self) -> Result<Vec<u8>, Failure> {
        loop {
            match packet::parse(&self.received) {
                Parsed::Reply(reply, used) => {
                    self.received.drain(..used);
                    self.is_reply_due = false;
                    if self.acknowledges {
                        self.stream.write_all(b"+").await.map_err(broken)?;
                    }
                    return Ok(reply);
                }
                Parsed::Incomplete if self.received.len() < LONGEST_REPLY => self.receive().await?,
                _ => return Err(broken("its reply was damaged")),
            }
        }
    }

    async fn receive(&mut self) -> Result<(), Failure> {
        self.received.reserve(2 * LARGEST_READ as usize);
        match self.stream.read_buf(&mut self.received).await.map_err(broken)? {
            0 => Err(broken("the server closed it")),
            _ => Ok(()),
        }
    }
}

fn broken(why: impl std::fmt::Display) -> Failure {
    Failure::new(ErrorKind::ToolFailed, format!("the second connection to ST's GDB server failed: {why}"))
        .next(Advice::about_live("Call release_probe, and try again without `live`."))
}
