//! Experiments with a GDB server. They share one hold.

use std::time::Duration;

use tokio::time::Instant;

use super::{Counter, Tried, is_halted, is_locked_up, lone_word, whole_batch};
use crate::base::{ErrorKind, Failure, Span, hex};
use crate::cortexm::{self, CPUID, DEMCR, DHCSR, HaltReason};
use crate::engine::Point;
use crate::engine::{ControlEntry, Finding, Op, Sharing};
use crate::session::debugger::{self, Halter, Motion, Stop};
use crate::session::hold::{self, TimeLimit};
use crate::session::ram_load::{self};
use crate::session::{Board, Recovery, live};

pub(super) const FIRST_RUN: Duration = Duration::from_millis(100);
/// For what should happen at once.
pub(super) const LONG_ENOUGH: Duration = Duration::from_secs(10);
const TEST_WORD: u32 = 0x1122_3344;
const TEST_BYTE: u8 = 0xA5;
/// That word, with that byte as its second.
const PATCHED_WORD: u32 = 0x1122_A544;

pub(super) async fn start_server(board: &mut Board) -> Tried {
    use ErrorKind::{ApClosed, NoTarget, NotGenuine, NotHalted, ToolMissing};
    let asked = hold::resetting_entry(board);
    match hold::open(board, asked, Sharing::Wanted).await {
        Err(failure) if failure.kind == ToolMissing => return Ok(Finding::NotChecked(failure.message)),
        Err(failure) if matches!(failure.kind, ApClosed | NoTarget | NotGenuine | NotHalted) => {
            return Ok(Finding::Broken(failure.message));
        }
        outcome => outcome?,
    }
    hold::keep(&mut board.probe);
    Ok(match board.probe.session.log().reset_entry.is_some() {
        true => Finding::Held("the core was halted, under reset".into()),
        false if asked == ControlEntry::Reset => {
            Finding::Held("the core was halted; this part allows no connect under reset".into())
        }
        false => Finding::Broken("the server started only without the reset line".into()),
    })
}

pub(super) async fn load(board: &mut Board, program: Counter) -> Tried {
    let place = format!("{} ({})", hex(program.address.value), program.address.provenance.label());
    if !program.is_in_ram() {
        return Ok(Finding::NotChecked(format!("vector_table_addr, {place}, is no word address in RAM")));
    }
    if !debugger::is_attached(board) {
        return Ok(Finding::NotChecked("it needs run control, which was not had".into()));
    }
    let bytes = program.bytes(board.identity.cpu.is_mainline());
    ram_load::reset(board).await?;
    let read_back = match ram_load::write(board, &bytes).await {
        Err(failure) if failure.kind == ErrorKind::WriteFailed => return Ok(Finding::Broken(failure.message)),
        outcome => outcome?.bytes,
    };
    let equal = bytes.iter().filter(|&(address, byte)| read_back.byte(address) == Some(byte)).count();
    Ok(Finding::held_if(equal == bytes.len(), format!("{equal} of {} bytes at {place} read back", bytes.len())))
}

pub(super) async fn start(board: &mut Board, program: Counter) -> Tried {
    ram_load::enter(board, program.vectors()).await?;
    let from = debugger::halt(board, Recovery::None).await?;
    let pc = run_for(board, &from, &[], FIRST_RUN).await?.pc();
    let runs = program.main_loop().contains(pc);
    let place = if runs { "in" } else { "outside" };
    Ok(Finding::held_if(runs, format!("the PC was then {}, {place} the program's loop", hex(pc))))
}

pub(super) async fn breakpoint(board: &mut Board, program: Counter) -> Tried {
    let (from, first) = (debugger::halt(board, Recovery::None).await?, program.main_loop().start);
    let address = if from.pc() == first { first + 2 } else { first };
    let stop = run_for(board, &from, &[Point::Software(address)], LONG_ENOUGH).await?;
    Ok(judge_stop(&stop, stop.pc() == address, HaltReason::has_breakpoint))
}

pub(super) async fn watch(board: &mut Board, program: Counter) -> Tried {
    let from = debugger::halt(board, Recovery::None).await?;
    let stop = run_for(board, &from, &[Point::Watch(Span::word(program.count()))], LONG_ENOUGH).await?;
    Ok(judge_stop(&stop, program.main_loop().contains(stop.pc()), HaltReason::has_watchpoint))
}

pub(super) async fn vector_catches(board: &mut Board) -> Tried {
    let from = debugger::halt(board, Recovery::None).await?;
    run_for(board, &from, &[], FIRST_RUN).await?;
    let (demcr, wanted) = (
        TimeLimit::of(board).on(hold::of(board)?.control.word(DEMCR)).await?,
        cortexm::vector_catches(board.identity.cpu),
    );
    Ok(Finding::held_if(demcr & wanted == wanted, format!("DEMCR was {} after a run and a halt", hex(demcr))))
}

pub(super) async fn byte(board: &mut Board, program: Counter) -> Tried {
    debugger::halt(board, Recovery::None).await?;
    let (limit, control, at) = (TimeLimit::of(board), &mut hold::of(board)?.control, program.scratch());
    limit.on(control.write(at, &TEST_WORD.to_le_bytes())).await?;
    limit.on(control.write(at + 1, &[TEST_BYTE])).await?;
    let word = limit.on(control.word(at)).await?;
    Ok(Finding::held_if(word == PATCHED_WORD, format!("{} read back as {}", hex(PATCHED_WORD), hex(word))))
}

pub(super) async fn fast_read(board: &mut Board) -> Tried {
    if let Some(why) = open_channel(board).await? {
        return Ok(Finding::Broken(why));
    }
    Ok(Finding::Held(format!("it read CPUID as {} while the core ran", hex(lone_word(board, CPUID).await?))))
}

pub(super) async fn fast_write(board: &mut Board, program: Counter) -> Tried {
    if let Some(why) = open_channel(board).await? {
        return Ok(Finding::Broken(format!("a second client could not connect again: {why}")));
    }
    match live_write(board, program).await {
        Err(failure) if failure.kind == ErrorKind::WriteFailed => Ok(Finding::Broken(failure.message)),
        outcome => outcome,
    }
}

pub(super) async fn shared_read(board: &mut Board) -> Tried {
    if let Some(obstacle) = hold::of(board)?.control.obstacle() {
        return Ok(Finding::NotChecked(obstacle.message));
    }
    Ok(match whole_batch(board, &[]).await {
        Ok(_) => Finding::Held("CPUID was read while the GDB server held the probe".into()),
        Err(failure) if failure.kind == ErrorKind::ProbeBusy => Finding::Broken(failure.message),
        Err(failure) => return Err(failure),
    })
}

/// What was set is taken out, and the core resumed, when the turn ends.
pub(super) async fn run_for(board: &mut Board, from: &Stop, points: &[Point], time: Duration) -> Result<Stop, Failure> {
    debugger::advance(board, from, points, Motion::RunUntil(Instant::now() + time)).await
}

/// Returns why the live channel did not open with the core running again.
async fn open_channel(board: &mut Board) -> Result<Option<String>, Failure> {
    let look = debugger::look_by_halting(board, &[]).await?;
    match live::connect(board, &look).await {
        Err(failure) if failure.kind == ErrorKind::Cancelled => Err(failure),
        Err(failure) => Ok(Some(failure.message)),
        Ok(()) => {
            Ok(is_halted(lone_word(board, DHCSR).await?)
                .then(|| "the core stayed halted while it was connected".into()))
        }
    }
}

fn judge_stop(stop: &Stop, is_in_place: bool, is_cause: fn(HaltReason) -> bool) -> Finding {
    let pc = hex(stop.pc());
    match stop.reason {
        _ if stop.by != Halter::Itself => Finding::Broken("the core did not stop".into()),
        None => Finding::Broken(format!("the core stopped at {pc}, and no DFSR was recorded")),
        Some(reason) => Finding::held_if(
            is_in_place && is_cause(reason),
            format!("the core stopped at {pc}, and the record gave DFSR {}", hex(reason.0)),
        ),
    }
}

/// By whichever route batches take at present.
pub(super) async fn live_write(board: &mut Board, program: Counter) -> Tried {
    let at = program.scratch();
    // Not what an earlier trial has left, which would pass for a write that worked.
    let others = !lone_word(board, at).await? & 0xFFFF_00FF;
    let written = others | u32::from(TEST_BYTE) << 8;
    let ops = [Op::WriteWord(at, others), Op::WriteByte(at + 1, TEST_BYTE), Op::word(at), Op::word(DHCSR)];
    let reply = board.hot_plug(&ops).await?;
    let Some((read, dhcsr)) = reply.word_at(at).zip(reply.word_at(DHCSR)) else {
        return Ok(Finding::Broken(reply.explain("write RAM and read it back").message));
    };
    if is_locked_up(dhcsr) {
        return Ok(Finding::Inconclusive("the core is locked up, so it cannot be seen to run on".into()));
    }
    let core = if is_halted(dhcsr) { "halted" } else { "not halted" };
    let seen = format!("{} read back as {}, and the core was {core}", hex(written), hex(read));
    Ok(Finding::held_if(read == written && !is_halted(dhcsr), seen))
}
