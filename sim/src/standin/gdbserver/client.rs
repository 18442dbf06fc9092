//! One GDB connection: the framing of the remote protocol.

use std::io::{self, Read, Write};
use std::net::TcpStream;

const INTERRUPT: u8 = 0x03;
const ESCAPE: u8 = b'}';

pub enum Incoming {
    Packet(Vec<u8>),
    Interrupt,
}

pub struct Client {
    pub stream: TcpStream,
    received: Vec<u8>,
    pub acknowledges: bool,
    pub non_stop: bool,
    /// It resumed the core, so the next stop is reported to it.
    pub awaits_stop: bool,
    pub gone: bool,
}

impl Client {
    pub fn new(stream: TcpStream) -> io::Result<Client> {
        stream.set_nodelay(true)?;
        Ok(Client {
            stream,
            received: Vec::new(),
            acknowledges: true,
            non_stop: false,
            awaits_stop: false,
            gone: false,
        })
    }

    /// The log names a client by its socket.
    pub fn id(&self) -> impl std::fmt::Display + use<> {
        #[cfg(unix)]
        return std::os::fd::AsRawFd::as_raw_fd(&self.stream);
        #[cfg(windows)]
        return std::os::windows::io::AsRawSocket::as_raw_socket(&self.stream);
    }

    /// Reads what has arrived. Blocks if nothing has.
    pub fn receive(&mut self) {
        let mut bytes = [0; 0x8000];
        match self.stream.read(&mut bytes) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Ok(0) | Err(_) => self.gone = true,
            Ok(len) => self.received.extend(&bytes[..len]),
        }
    }

    /// The next complete message. TCP has checked the bytes, so the checksum is not looked at.
    pub fn next_message(&mut self) -> Option<Incoming> {
        let start = self.received.iter().position(|&byte| byte == b'$' || byte == INTERRUPT);
        self.received.drain(..start.unwrap_or(self.received.len()));
        if *self.received.first()? == INTERRUPT {
            self.received.remove(0);
            return Some(Incoming::Interrupt);
        }
        let end = self.received.iter().position(|&byte| byte == b'#')?;
        self.received.get(end + 2)?;
        let framed: Vec<u8> = self.received.drain(..end + 3).collect();
        if self.acknowledges {
            self.write(b"+");
        }
        let (mut body, mut packet) = (framed[1..end].iter(), Vec::new());
        while let Some(&byte) = body.next() {
            packet.push(if byte == ESCAPE { body.next().unwrap_or(&0) ^ 0x20 } else { byte });
        }
        Some(Incoming::Packet(packet))
    }

    /// Sends a reply (`$`) or a notification (`%`), and returns it as framed.
    pub fn send(&mut self, start: char, body: &str) -> String {
        let framed = format!("{start}{body}#{:02x}", body.bytes().fold(0, u8::wrapping_add));
        self.write(framed.as_bytes());
        framed
    }

    fn write(&mut self, bytes: &[u8]) {
        self.gone |= self.stream.write_all(bytes).is_err();
    }
}
