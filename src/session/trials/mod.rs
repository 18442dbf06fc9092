//! The experiments of `selftest`. Each puts one question to the engine, and none has a step that writes flash.

mod beside;
mod chip;
mod counter;
mod detours;
pub mod meter;
mod reading;
mod server;

pub use counter::Counter;

use super::ledger::{Event, Seen};
use super::probe::Observed;
use super::state::Owed;
use super::{Board, hold};
use crate::base::{ErrorKind, Failure};
use crate::cortexm::{CoreState, Dhcsr};
use crate::engine::{Check, Disturbance, Finding, Ground, Op, Trial};

pub type Tried = Result<Finding, Failure>;

/// A trial that needs a board, and whose outcome needs no verdict.
pub async fn run(board: &mut Board, check: &Check, program: Counter) -> Tried {
    match check.trial {
        Trial::HotPlug => reading::hot_plug(board).await,
        Trial::AddressZero => reading::address_zero(board).await,
        Trial::OptionBytes => reading::option_bytes(board).await,
        Trial::SecureArea => reading::secure_area(board).await,
        Trial::FlashSize => Ok(chip::flash_size(board)),
        Trial::Dbgmcu => chip::dbgmcu(board).await,
        Trial::ResetFlags => chip::reset_flags(board).await,
        Trial::UniqueId => chip::unique_id(board).await,
        Trial::Sectors => chip::sectors(board).await,
        Trial::DbgmcuWrite => chip::dbgmcu_write(board).await,
        Trial::ConnectBits => chip::connect_bits(board).await,
        Trial::LeftAsFound => reading::left_as_found(board).await,
        Trial::ResetBit => reading::reset_bit(board).await,
        Trial::ServerStart => server::start_server(board).await,
        Trial::RamLoad => server::load(board, program).await,
        Trial::RamStart => server::start(board, program).await,
        Trial::Breakpoint => server::breakpoint(board, program).await,
        Trial::Watch => server::watch(board, program).await,
        Trial::VectorCatches => server::vector_catches(board).await,
        Trial::ControlByte => server::byte(board, program).await,
        Trial::Semihosting => detours::semihosting(board, program).await,
        Trial::FaultCatch => detours::fault_catch(board, program).await,
        Trial::ResetCatch => detours::reset_catch(board, program).await,
        Trial::FastRead => server::fast_read(board).await,
        Trial::FastWrite => server::fast_write(board, program).await,
        Trial::SharedRead => server::shared_read(board).await,
        Trial::LiveRead => beside::live_read(board, program).await,
        Trial::LiveWrite => server::live_write(board, program).await,
        Trial::Demcr => beside::demcr(board).await,
        Trial::PcSamples => beside::pc_samples(board, program).await,
        Trial::Mark => beside::mark(board).await,
        Trial::Halt => beside::halt(board, program).await,
        Trial::FailedRead => beside::failed_read(board).await,
        Trial::FailedWrite => beside::failed_write(board).await,
        Trial::Swo => beside::swo(board, program).await,
        Trial::Own(disturbance) => own(board, check, disturbance, program).await,
        Trial::Listing | Trial::Connect | Trial::Reset | Trial::Meter(_) | Trial::Never(_) => {
            Err(Failure::new(ErrorKind::Internal, format!("`{}` is no trial of a board", check.name)))
        }
    }
}

async fn own(board: &mut Board, check: &Check, disturbance: Disturbance, program: Counter) -> Tried {
    match disturbance {
        Disturbance::None | Disturbance::ReadsFlash | Disturbance::NeedsProgram => {}
        Disturbance::EndsServer => drop(hold::end(&mut board.probe).await),
        Disturbance::Halts => owe_resume(board),
        Disturbance::Resets => {
            hold::note_own_reset(&mut board.probe);
            owe_resume(board);
        }
    }
    let ground = Ground {
        route: board.identity.route,
        steady: reading::steady_span(board),
        flash: chip::flash(board),
        filler: program.filler(),
    };
    let call = board.call();
    board.probe.engine().await?.try_own(&call, check, ground).await
}

/// The core is then resumed when the turn ends.
fn owe_resume(board: &mut Board) {
    board.probe.record(Event::Halt(Seen::Unknown));
    board.probe.state_mut().turn.owed = Some(Owed::Resume);
}

/// A hot-plug batch that ran to its end.
async fn whole_batch(board: &mut Board, ops: &[Op]) -> Result<Observed, Failure> {
    let reply = board.hot_plug(ops).await?;
    if reply.is_bracketed() { Ok(reply) } else { Err(reply.explain("finish a batch")) }
}

/// One word, in a batch of its own.
async fn lone_word(board: &mut Board, address: u32) -> Result<u32, Failure> {
    let reply = whole_batch(board, &[Op::word(address)]).await?;
    reply.word_at(address).ok_or_else(|| reply.explain("read a word"))
}

fn is_locked_up(dhcsr: u32) -> bool {
    Dhcsr(dhcsr).state() == CoreState::LockedUp
}

fn is_halted(dhcsr: u32) -> bool {
    Dhcsr(dhcsr).state() == CoreState::Halted
}
