use std::io::{self, BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::path::{Path, PathBuf};

use super::{
    ADDRESS_FILE, Address, Attach, Attached, Operation, ProbeInfo, Refusal, Registers, Reply, Request, Status, Tool,
};
use crate::model::Model;
use crate::segment::Segment;
use crate::timing;

/// One connection to a running bench.
#[derive(Debug)]
pub struct Link {
    stream: BufReader<TcpStream>,
    pub dir: PathBuf,
    pub address: Address,
    /// Who has which kind of board open, which sets how long an operation takes.
    pub user: Option<(Tool, &'static Model)>,
}

/// Sends a request and takes its reply apart. Any other reply means that the peer is not our bench.
macro_rules! ask {
    ($link:expr, $request:expr, $reply:pat => $value:expr) => {
        match $link.call(&$request)? {
            $reply => Ok($value),
            _ => Err(Refusal::BenchGone),
        }
    };
}

impl Link {
    pub fn connect(dir: &Path) -> io::Result<Link> {
        let address: Address = serde_json::from_slice(&std::fs::read(dir.join(ADDRESS_FILE))?)?;
        let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, address.port))?;
        stream.set_nodelay(true)?;
        stream.write_all(format!("{}\n", address.token).as_bytes())?;
        Ok(Link { stream: BufReader::new(stream), dir: dir.to_owned(), address, user: None })
    }

    pub fn call(&mut self, request: &Request) -> Result<Reply, Refusal> {
        if let (Request::Operate(operation), Some((tool, model))) = (request, self.user) {
            self.address.timing.spend(timing::operation(tool, model, operation));
        }
        loop {
            match self.ask_once(request) {
                Ok(Reply::Struck(mishap)) => mishap.befall_tool(),
                answer => return answer,
            }
        }
    }

    /// Leaves any mishap to the caller.
    pub fn ask_once(&mut self, request: &Request) -> Result<Reply, Refusal> {
        self.exchange(request).unwrap_or(Err(Refusal::BenchGone))
    }

    fn exchange(&mut self, request: &Request) -> io::Result<Result<Reply, Refusal>> {
        let mut line = serde_json::to_string(request)? + "\n";
        self.stream.get_mut().write_all(line.as_bytes())?;
        line.clear();
        self.stream.read_line(&mut line)?;
        Ok(serde_json::from_str(&line)?)
    }

    pub fn probes(&mut self) -> Result<Vec<ProbeInfo>, Refusal> {
        ask!(self, Request::Probes, Reply::Probes(probes) => probes)
    }

    /// Whether stlink-server runs, and how many tools are using it.
    pub fn daemon(&mut self) -> Result<(bool, usize), Refusal> {
        ask!(self, Request::Daemon, Reply::Daemon { running, clients } => (running, clients))
    }

    pub fn attach(&mut self, attach: Attach) -> Result<Attached, Refusal> {
        ask!(self, Request::Attach(attach), Reply::Attached(attached) => attached)
    }

    pub fn operate(&mut self, operation: Operation) -> Result<(), Refusal> {
        ask!(self, Request::Operate(operation), Reply::Done => ())
    }

    pub fn status(&mut self) -> Result<Status, Refusal> {
        ask!(self, Request::Operate(Operation::Status), Reply::Status(status) => status)
    }

    pub fn registers(&mut self) -> Result<Registers, Refusal> {
        ask!(self, Request::Operate(Operation::Registers), Reply::Registers(registers) => *registers)
    }

    pub fn set_registers(&mut self, registers: Registers) -> Result<(), Refusal> {
        self.operate(Operation::SetRegisters(Box::new(registers)))
    }

    pub fn read(&mut self, address: u32, len: usize) -> Result<Vec<u8>, Refusal> {
        ask!(self, Request::Operate(Operation::Read { address, len }), Reply::Bytes(bytes) => bytes)
    }

    /// What has come over SWO from one ITM port since the last call.
    pub fn trace(&mut self, port: u32, baud: u64) -> Result<Vec<u8>, Refusal> {
        ask!(self, Request::Operate(Operation::Trace { port, baud }), Reply::Bytes(bytes) => bytes)
    }

    pub fn read_word(&mut self, address: u32) -> Result<u32, Refusal> {
        let word = self.read(address, 4)?.try_into();
        word.map(u32::from_le_bytes).map_err(|_| Refusal::Failed)
    }

    pub fn write(&mut self, address: u32, bytes: &[u8]) -> Result<(), Refusal> {
        self.operate(Operation::Write(Segment { address, bytes: bytes.to_vec() }))
    }

    pub fn write_word(&mut self, address: u32, word: u32) -> Result<(), Refusal> {
        self.write(address, &word.to_le_bytes())
    }
}
