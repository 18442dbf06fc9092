//! Borrowing the chip's own I2C block while the core is halted.
//!
//! Each step is a few accesses over the debug port, and the block keeps SCL low between them. So the sequences here
//! are those that need no step to be made in time.

mod master;
mod newer;
mod older;
mod port;

use std::time::Duration;

use tokio::time::Instant;

use super::debugger::{self, Halter, Motion, Stop};
use super::hold::{self, TimeLimit};
use super::ledger::{Change, Done, Event, Seen, Window};
use super::state::Owed;
use super::{Board, Recovery, Sealed, look, watchdogs};
use crate::base::{Call, ErrorKind, Failure};
use crate::cortexm::CoreState;
use master::{Master, Transfer};
use port::Port;

/// The addresses that the I2C specification does not reserve.
pub const ADDRESSES: std::ops::RangeInclusive<u8> = 0x08..=0x77;
/// How often the program is let go on, to finish a transfer of its own.
const TRIES: u64 = 30;
const LONGEST_TRYING: Duration = Duration::from_secs(10);
/// For a transfer that is under way when the call's time ends.
const OVERTIME: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    /// With SR1 and SR2: the F1, F2, F4 and L1. It has the number of its event interrupt, if that is known.
    Older(Option<u32>),
    /// With ISR and TIMINGR.
    Newer,
}

#[derive(Debug, Clone)]
pub struct Block {
    pub name: String,
    pub base: u32,
    pub layout: Layout,
    /// The RCC's words and bits, one of which gives it its clock. Empty if they are not known.
    pub clock: Vec<(u32, u32)>,
}

/// What the SVD file says of a chip.
pub struct Chip {
    /// Those that the caller may mean.
    pub blocks: Vec<Block>,
    /// Where the independent watchdog is.
    pub watchdog: Option<u32>,
}

#[derive(Debug, Clone)]
pub enum Job {
    Scan,
    /// With nothing to write or read, it only calls the address.
    Transfer {
        address: u8,
        write: Vec<u8>,
        read: usize,
    },
}

/// What kept a job from its end.
#[derive(Debug)]
pub enum Trouble {
    /// The program is using the block, as this shows.
    InTransfer(&'static str),
    /// The program has yet to deal with this flag, which we could not set again.
    Unhandled(&'static str),
    /// The block did not find the bus free.
    Busy,
    /// A step of ours did not end.
    Stalled,
    /// The block raised this error flag.
    Flag(&'static str),
    Nak,
    Other(Failure),
}

impl From<Failure> for Trouble {
    fn from(failure: Failure) -> Self {
        Self::Other(failure)
    }
}

impl Trouble {
    /// Whether a line that is held low would explain it.
    pub fn may_be_the_lines(&self) -> bool {
        matches!(self, Self::Unhandled("ARLO" | "TIMEOUT") | Self::Busy | Self::Stalled | Self::Flag(_))
    }
}

/// Where in a transfer the master is.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Place {
    #[default]
    Start,
    AddressToWrite,
    /// Counted from 0.
    Sending(usize),
    AddressToRead,
    Receiving(usize),
    Stop,
}

/// What the block showed of one job.
#[derive(Debug)]
pub struct Traffic {
    pub bus: String,
    /// The addresses that answered a scan.
    pub found: Vec<u8>,
    /// The last transfer that was begun.
    pub last: Transfer,
    pub trouble: Option<Trouble>,
    /// The block's registers read back as they were found.
    pub is_put_back: bool,
    /// The core was seen to go on afterwards, or is still at the stop where the caller holds it.
    pub is_let_go: bool,
    pub during: Window,
    pub(super) _sealed: Sealed,
}

/// Does `job` with the block that the program has set up.
pub async fn run(board: &mut Board, chip: &Chip, job: &Job) -> Result<Traffic, Failure> {
    check_core(board).await?;
    let (frozen, session) = (watchdogs::freeze(board).await, board.probe.session.clone());
    let halted = debugger::halt(board, Recovery::None).await;
    // A transfer that was cut off would leave the bus held, so cancelling takes effect only between two.
    board.probe.session = session.for_cleanup();
    board.call().allow(session.call.time_left() + OVERTIME);
    let traffic = async { in_halt(board, halted?, chip, job, &session.call).await }.await;

    board.probe.session = session.for_cleanup();
    board.call().allow(OVERTIME);
    hold::end_turn(&mut board.probe).await;
    let is_let_go = is_let_go(board).await;
    watchdogs::thaw(board, frozen).await;
    board.probe.session = session;
    traffic.map(|traffic| Traffic { is_let_go, ..traffic })
}

async fn is_let_go(board: &mut Board) -> bool {
    if board.ledger().effects().changes.contains(&Change::MayBeHalted) {
        return false;
    }
    if debugger::held_at(board).is_some() {
        return true;
    }
    if debugger::is_only_way_in(board) {
        // GDB's word that the core runs is no proof, but a PC that has moved is.
        let look = debugger::look_by_halting(board, &[]).await;
        return look.is_ok_and(|look| look.pc_samples.windows(2).any(|pair| pair[0] != pair[1]));
    }
    let after = look::core_after(&mut board.probe, Owed::Resume).await;
    board.probe.session.log().core_after = Some(after.into());
    let goes_on = after.is_some_and(|state| state != CoreState::Halted);
    board.probe.state_mut().turn.owed = (!goes_on).then_some(Owed::Resume);
    goes_on
}

/// Letting go of a core resumes it, whatever state it was found in.
async fn check_core(board: &mut Board) -> Result<(), Failure> {
    board.check_control()?;
    if debugger::is_attached(board) {
        return Ok(());
    }
    let look = look::take(board).await?;
    if look.was_ever(CoreState::LockedUp) {
        let message = "the core is locked up, and taking control of it would destroy that state";
        return Err(Failure::new(ErrorKind::Lockup, message).next("Call locate_fault, or reset_target."));
    }
    if look.state() == CoreState::Halted {
        return Err(Failure::new(ErrorKind::Halted, "the core is halted already, and this call would let it go on")
            .next("Hold it there with run_until and location \"now\", and call again."));
    }
    Ok(())
}

async fn in_halt(board: &mut Board, mut stop: Stop, chip: &Chip, job: &Job, call: &Call) -> Result<Traffic, Failure> {
    // With resets caught, a restarted program cannot take up the block under our hands.
    let (limit, cpu) = (TimeLimit::of(board), board.identity.cpu);
    board.changed(Change::Armed);
    limit.on(hold::of(board)?.arm(cpu, &[])).await?;

    let watchdog = port::watchdog_to_feed(board, chip.watchdog).await;
    let block = choose(board, &chip.blocks).await?;
    let (mut tried, began) = (0, Instant::now());
    let borrowed = loop {
        call.check_cancelled()?;
        let borrowed = master::borrow(&mut Port::new(board, block, watchdog), block.layout).await;
        tried += 1;
        let is_last = stop.by == Halter::Earlier || tried == TRIES || began.elapsed() > LONGEST_TRYING;
        if is_last || matches!(borrowed, Ok(_) | Err(Trouble::Other(_))) {
            break borrowed;
        }
        // Uneven, so as not to keep step with the program.
        let until = Instant::now() + Duration::from_millis(3 + tried * 7 % 23);
        stop = debugger::advance(board, &stop, &[], Motion::RunUntil(until)).await?;
        if stop.reset.is_some() {
            return Err(was_reset(board, &stop));
        }
        if stop.by != Halter::Us {
            let message = "nothing was sent: the program faulted or stopped while it had time to end its own transfer";
            return Err(Failure::new(ErrorKind::BusInUse, message).next("Call diagnose."));
        }
    };

    let (bus, from) = (block.name.clone(), board.ledger().now());
    let (found, last, during) = (Vec::new(), Transfer::default(), Window { from, to: from });
    let mut traffic =
        Traffic { bus, found, last, trouble: None, is_put_back: true, is_let_go: false, during, _sealed: Sealed };
    let mut port = Port::new(board, block, watchdog);
    traffic.trouble = match borrowed {
        Ok(mut master) => use_and_put_back(&mut port, &mut *master, job, call, &mut traffic).await.err(),
        Err(trouble) => Some(trouble),
    };
    if let Some(moved) = debugger::moved_from(board, &stop).await? {
        board.undone(Change::I2cBlock(block.name.clone()));
        return Err(was_reset(board, &moved));
    }
    traffic.during.to = board.ledger().now();
    Ok(traffic)
}

fn was_reset(board: &mut Board, stop: &Stop) -> Failure {
    board.probe.record(Event::CausedReset(Seen::Unknown));
    let message = format!("the target was reset during the call, by {}", stop.reset.unwrap_or("something"));
    Failure::new(ErrorKind::WasReset, message).next(
        "Call again. To stop a watchdog on an STM32C0, F0, G0, L0 or U0, have the firmware turn on DBGMCU's clock.",
    )
}

/// The only block that has its clock and its timing.
async fn choose<'a>(board: &mut Board, blocks: &'a [Block]) -> Result<&'a Block, Failure> {
    let (mut ready, mut lacks) = (Vec::new(), Vec::new());
    for block in blocks {
        let mut is_clocked = block.clock.is_empty();
        for &(address, bit) in &block.clock {
            is_clocked |= port::word(board, address).await? & bit != 0;
        }
        let mut port = Port::new(board, block, None);
        match if is_clocked { master::lack(&mut port, block.layout).await? } else { Some("its clock is off") } {
            Some(lack) => lacks.push(format!("{}: {lack}", block.name)),
            None => ready.push(block),
        }
    }
    match ready[..] {
        [block] => Ok(block),
        [] => Err(Failure::new(
            ErrorKind::BusNotSetUp,
            format!("the program has not set the bus up ({})", lacks.join("; ")),
        )
        .next("Run firmware that sets up the block's clock, pins and timing, as HAL_I2C_Init does.")),
        _ => {
            let names = ready.iter().map(|block| block.name.as_str()).collect::<Vec<_>>().join(", ");
            Err(Failure::new(ErrorKind::InvalidArgument, format!("the program has set up several buses: {names}"))
                .next("Name one in `bus`."))
        }
    }
}

async fn use_and_put_back(
    port: &mut Port<'_>,
    master: &mut dyn Master,
    job: &Job,
    call: &Call,
    traffic: &mut Traffic,
) -> Result<(), Trouble> {
    let change = Change::I2cBlock(traffic.bus.clone());
    port.board.changed(change.clone());
    let outcome = carry_out(port, master, job, call, traffic).await;
    port.board.call().allow(OVERTIME);
    traffic.is_put_back = master.put_back(port, !traffic.last.has_let_go()).await.unwrap_or(false);
    if traffic.is_put_back {
        port.board.undone(change);
    }
    outcome
}

async fn carry_out(
    port: &mut Port<'_>,
    master: &mut dyn Master,
    job: &Job,
    call: &Call,
    traffic: &mut Traffic,
) -> Result<(), Trouble> {
    master.take_over(port).await?;
    let Job::Transfer { address, write, read } = job else {
        for address in ADDRESSES {
            call.check_cancelled()?;
            match traffic.last.make(port, master, address, &[], 0).await {
                Ok(()) => traffic.found.push(address),
                Err(Trouble::Nak) => {}
                Err(trouble) => return Err(trouble),
            }
        }
        return Ok(());
    };
    let outcome = traffic.last.make(port, master, *address, write, *read).await;
    if !write.is_empty() && !matches!(traffic.last.place, Place::Start | Place::AddressToWrite) {
        let done = if outcome.is_ok() { Done::Yes } else { Done::Maybe };
        port.board.changed(Change::Written(format!("{} device {address:#04x}", traffic.bus), done));
    }
    outcome
}
