//! The bench's end of the link, and who holds which probe.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::{Address, BackDoor, ConnectMode, Holder, Operation, ProbeInfo, Refusal, Reply, Request, Tool};
use crate::board::Board;
use crate::events::{Event, EventLog, ResetCause};
use crate::install::Install;
use crate::mishap::Mishap;
use crate::quirk::Quirk;
use crate::{Engine, lock};

/// A killed tool's claim goes when its connection is seen to end, which can be after the next
/// tool has asked.
const CLAIM_GRACE: Duration = Duration::from_millis(200);
const STALL_POLL: Duration = Duration::from_millis(1);

/// Everything that the bench's threads share.
pub struct Hub {
    pub boards: Vec<Mutex<Board>>,
    pub address: Address,
    pub install: Install,
    pub stopping: AtomicBool,
    pub engine: Engine,
    log: EventLog,
    clients_so_far: AtomicUsize,
    claims: Mutex<Claims>,
    released: Condvar,
}

#[derive(Default)]
struct Claims {
    /// By client number.
    sessions: BTreeMap<usize, Session>,
    daemon: Option<usize>,
    kept_by_daemon: BTreeSet<usize>,
}

#[derive(Clone, Copy)]
struct Session {
    board: usize,
    tool: Tool,
    shared: bool,
    attached: Option<super::Attach>,
}

impl Claims {
    fn holder(&self, board: usize) -> Option<Holder> {
        if self.kept_by_daemon.contains(&board) {
            return Some(Holder::Daemon);
        }
        self.sessions.values().any(|session| session.board == board).then_some(Holder::OneTool)
    }

    fn is_busy(&self, board: usize, shared: bool) -> bool {
        self.holder(board).is_some_and(|holder| holder == Holder::OneTool || !shared)
    }
}

/// Serves each client on a thread of its own, until a connection arrives with `stopping` set.
pub fn accept_clients(hub: &Arc<Hub>, listener: &TcpListener) {
    for stream in listener.incoming() {
        if hub.stopping.load(Ordering::Relaxed) {
            return;
        }
        let (Ok(stream), hub) = (stream, hub.clone()) else {
            continue;
        };
        std::thread::spawn(move || {
            let client = hub.new_client();
            // However the connection ends, the client is gone.
            let _ = hub.serve(client, &stream);
            hub.close(client);
        });
    }
}

impl Hub {
    pub fn new(boards: Vec<Board>, address: Address, install: Install, engine: Engine, log: EventLog) -> Hub {
        Hub {
            boards: boards.into_iter().map(Mutex::new).collect(),
            address,
            install,
            stopping: AtomicBool::new(false),
            engine,
            log,
            clients_so_far: AtomicUsize::new(0),
            claims: Mutex::default(),
            released: Condvar::new(),
        }
    }

    pub fn new_client(&self) -> usize {
        self.clients_so_far.fetch_add(1, Ordering::Relaxed)
    }

    fn serve(&self, client: usize, mut stream: &TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let mut reader = BufReader::new(stream);
        let mut token = String::new();
        reader.by_ref().take(100).read_line(&mut token)?;
        if token.trim_end() != self.address.token {
            return Ok(());
        }
        for line in reader.lines() {
            let request = serde_json::from_str(&line?)?;
            let reply = serde_json::to_string(&self.answer(client, request))? + "\n";
            stream.write_all(reply.as_bytes())?;
        }
        Ok(())
    }

    /// The mishap that strikes at this request, if it is a step of a tool and one was waiting for it.
    fn spring_trap(&self, client: usize, request: &Request) -> Option<Mishap> {
        let boards = match request {
            // A listing opens no probe.
            Request::Launched { serial: None, .. } => 0..self.boards.len(),
            Request::Open { serial, .. } => self.find(serial).map(|board| board..board + 1).ok()?,
            // An idle GDB server asks this all the time.
            Request::Operate(Operation::Status) => return None,
            Request::Usb(command) if !command.is_step() => return None,
            Request::Attach(_) | Request::Operate(_) | Request::Usb(_) => {
                self.session(client).map(|at| at.board..at.board + 1).ok()?
            }
            _ => return None,
        };
        let (board, mishap) = boards.into_iter().find_map(|at| Some((at, lock(&self.boards[at]).count_step()?)))?;
        self.cut_off_if_unplugged(board);
        self.wait_while_stalled(board);
        (!matches!(mishap, Mishap::Stall)).then_some(mishap)
    }

    fn wait_while_stalled(&self, board: usize) {
        while lock(&self.boards[board]).is_stalled && !self.stopping.load(Ordering::Relaxed) {
            lock(&self.boards[board]).stop_the_clock();
            std::thread::sleep(STALL_POLL);
        }
    }

    /// No connection outlasts the cable, even if it is plugged in again.
    fn cut_off_if_unplugged(&self, board: usize) {
        if lock(&self.boards[board]).unplugged {
            let mut claims = lock(&self.claims);
            claims.sessions.retain(|_, session| session.board != board);
            claims.kept_by_daemon.remove(&board);
            if self.engine == Engine::OpenOcd {
                // It fails only if the probe is out already.
                let _ = self.install.unplug(board as u32 + 1);
            }
        }
    }

    pub fn answer(&self, client: usize, request: Request) -> Result<Reply, Refusal> {
        if self.stopping.load(Ordering::Relaxed) {
            return Err(Refusal::BenchGone);
        }
        if matches!(request, Request::Usb(_)) && lock(&self.boards[self.session(client)?.board]).probe_blocks() {
            return Ok(Reply::Later);
        }
        if let Some(mishap) = self.spring_trap(client, &request) {
            return Ok(Reply::Struck(mishap));
        }
        match request {
            Request::Launched { serial, program, argv, pid } => {
                self.log.record(serial.as_deref(), &Event::Launch { program, argv, pid });
            }
            Request::Probes => return Ok(Reply::Probes(self.probes())),
            Request::Open { serial, tool, shared } => {
                let board = self.find(&serial)?;
                if !lock(&self.boards[board]).is_on_usb() {
                    return Err(Refusal::NoSuchProbe);
                }
                self.open(client, Session { board, tool, shared, attached: None })?;
            }
            Request::Attach(attach) => {
                let session = self.session(client)?;
                let attached = self.board(session.board).attach(session.tool, &attach)?;
                lock(&self.claims).sessions.entry(client).and_modify(|session| session.attached = Some(attach));
                return Ok(Reply::Attached(attached));
            }
            Request::Operate(operation) => {
                let session = self.session(client)?;
                let access_port = session.attached.ok_or(Refusal::NoTarget)?.access_port;
                // These come by the thousand. Catching up before each would make a busy host fall ever further behind.
                let is_frequent =
                    session.tool == Tool::GdbServer && matches!(operation, Operation::Read { .. } | Operation::Status);
                let mut board = if is_frequent { lock(&self.boards[session.board]) } else { self.board(session.board) };
                return board.operate(session.tool, access_port, operation);
            }
            Request::Usb(command) => return lock(&self.boards[self.session(client)?.board]).usb(&command),
            Request::Close => self.close(client),
            Request::BecomeDaemon => lock(&self.claims).daemon = Some(client),
            Request::Daemon => {
                let claims = lock(&self.claims);
                let clients = claims.sessions.values().filter(|session| session.shared).count();
                return Ok(Reply::Daemon { running: claims.daemon.is_some(), clients });
            }
            Request::BackDoor { serial, action } => {
                return self.back_door(self.find(&serial)?, action);
            }
        }
        Ok(Reply::Done)
    }

    fn back_door(&self, index: usize, action: BackDoor) -> Result<Reply, Refusal> {
        let mut board = self.board(index);
        match action {
            BackDoor::Read { address, len } => {
                return board.peek(address, len).map(Reply::Bytes).ok_or(Refusal::Failed);
            }
            BackDoor::Steps => return Ok(Reply::Steps(board.steps)),
            BackDoor::IsStalled => return Ok(Reply::IsStalled(board.is_stalled)),
            BackDoor::LetPass { milliseconds } => board.let_pass(milliseconds),
            BackDoor::Follow(pieces) => board.follow(&pieces),
            BackDoor::LogTruth => board.log_truth(None),
            BackDoor::Core => return Ok(Reply::Core(board.core_truth())),
            BackDoor::Write(segment) => board.poke(segment.address, &segment.bytes).ok_or(Refusal::Failed)?,
            BackDoor::Reset => board.reset(ResetCause::Pin),
            BackDoor::SetPowered(on) => board.set_powered(on),
            BackDoor::SetTrap { steps, mishap } => board.trap = Some((steps, mishap)),
            BackDoor::Mend => {
                (board.trap, board.is_stalled) = (None, false);
                if board.set_unplugged(false) && board.is_on_usb() && self.engine == Engine::OpenOcd {
                    self.install.plug_in(index as u32 + 1, &board).map_err(|_| Refusal::Failed)?;
                }
            }
            BackDoor::Strike(mishap) => {
                board.suffer(&mishap);
                drop(board);
                self.cut_off_if_unplugged(index);
            }
            BackDoor::SetQuirk(quirk, on) => {
                board.set_quirk(quirk, on);
                if quirk == Quirk::NoStlinkServer {
                    self.install.provide_stlink_server(!on).map_err(|_| Refusal::Failed)?;
                }
            }
        }
        Ok(Reply::Done)
    }

    /// A board, brought up to the present.
    fn board(&self, index: usize) -> MutexGuard<'_, Board> {
        let mut board = lock(&self.boards[index]);
        board.catch_up();
        board
    }

    fn find(&self, serial: &str) -> Result<usize, Refusal> {
        let mut boards = self.boards.iter();
        boards.position(|board| lock(board).serial.eq_ignore_ascii_case(serial)).ok_or(Refusal::NoSuchProbe)
    }

    fn session(&self, client: usize) -> Result<Session, Refusal> {
        lock(&self.claims).sessions.get(&client).copied().ok_or(Refusal::NoTarget)
    }

    fn probes(&self) -> Vec<ProbeInfo> {
        let describe = |(index, board)| {
            let holder = lock(&self.claims).holder(index);
            let board: MutexGuard<'_, Board> = lock(board);
            board.is_on_usb().then(|| ProbeInfo {
                serial: board.serial.clone(),
                model: board.model.name.to_owned(),
                usb_ids: board.usb_ids(),
                console: board.console_path().to_owned(),
                quirks: board.quirks().clone(),
                powered: board.is_powered(),
                holder,
            })
        };
        self.boards.iter().enumerate().filter_map(describe).collect()
    }

    fn open(&self, client: usize, session: Session) -> Result<(), Refusal> {
        let busy = |claims: &mut Claims| claims.is_busy(session.board, session.shared);
        let waited = self.released.wait_timeout_while(lock(&self.claims), CLAIM_GRACE, busy);
        let (mut claims, _) = waited.unwrap_or_else(PoisonError::into_inner);
        if busy(&mut claims) || session.shared && claims.daemon.is_none() {
            return Err(Refusal::ProbeBusy);
        }
        if session.shared {
            claims.kept_by_daemon.insert(session.board);
        }
        claims.sessions.insert(client, session);
        Ok(())
    }

    pub fn close(&self, client: usize) {
        // A GDB server resumes the core itself, unless it is killed. NORMAL leaves the core halted.
        if let Ok(Session { board, tool: Tool::Programmer, shared: false, attached: Some(attach) }) =
            self.session(client)
        {
            let mut board = self.board(board);
            if attach.mode != ConnectMode::Normal && !board.has(Quirk::HaltOutlastsProgrammer) {
                board.detach();
            }
        }
        let mut claims = lock(&self.claims);
        claims.sessions.remove(&client);
        if claims.daemon == Some(client) {
            claims.daemon = None;
            claims.kept_by_daemon.clear();
            claims.sessions.retain(|_, session| !session.shared);
        }
        self.released.notify_all();
    }
}
