//! Experiments that send the [`Counter`] out of its loop, as a run of unit tests can meet them.

use super::counter::Detour;
use super::server::{FIRST_RUN, LONG_ENOUGH, run_for};
use super::{Counter, Tried};
use crate::base::{Failure, hex};
use crate::cortexm::{AIRCR, AIRCR_RESET_SYSTEM, VTOR};
use crate::engine::{Finding, Register};
use crate::session::debugger::{self, Halter, Stop};
use crate::session::hold::{self, TimeLimit};
use crate::session::{Board, Recovery};

const ANSWER: u32 = 0x5EC0_4D01;

pub(super) async fn semihosting(board: &mut Board, program: Counter) -> Tried {
    let call = program.place_of(Detour::Call) + 2;
    let from = halt_with(board, &[(Register::Pc, call - 2)]).await?;
    let stop = run_for(board, &from, &[], LONG_ENOUGH).await?;
    let (pc, operation) = (stop.pc(), stop.registers.general[0]);
    // Whatever was seen, this takes the program back to its loop.
    let from = set(board, &[(Register::R0, ANSWER), (Register::Pc, call + 2)]).await?;
    let kept = run_for(board, &from, &[], FIRST_RUN).await?.registers.general[5];
    Ok(Finding::held_if(
        (stop.by, pc, operation, kept) == (Halter::Itself, call, Counter::SYS_ERRNO, ANSWER),
        format!("it stopped at {} with operation {operation:#X}, and got {} as {}", hex(pc), hex(ANSWER), hex(kept)),
    ))
}

/// Leaves the core in the program's own handler.
pub(super) async fn fault_catch(board: &mut Board, program: Counter) -> Tried {
    debugger::halt(board, Recovery::None).await?;
    let (limit, control, table) = (TimeLimit::of(board), &mut hold::of(board)?.control, program.vectors().address);
    limit.on(control.write(VTOR, &table.to_le_bytes())).await?;
    if limit.on(control.word(VTOR)).await? != table {
        return Ok(Finding::NotChecked("the vector table cannot be moved, so your own fault handler would run".into()));
    }
    let from = set(board, &[(Register::Pc, program.place_of(Detour::Fault))]).await?;
    let stop = run_for(board, &from, &[], LONG_ENOUGH).await?;
    Ok(judge_catch(&stop, stop.fault.is_some() && stop.pc() == program.place_of(Detour::Rest)))
}

/// The board's own program runs afterwards.
pub(super) async fn reset_catch(board: &mut Board, program: Counter) -> Tried {
    if board.part().boot_address().is_none() {
        return Ok(Finding::NotChecked("this part starts in its boot ROM, with the debug port shut".into()));
    }
    let store = program.place_of(Detour::Store);
    let registers = [(Register::R0, AIRCR), (Register::R1, AIRCR_RESET_SYSTEM), (Register::Pc, store)];
    let from = halt_with(board, &registers).await?;
    let stop = run_for(board, &from, &[], LONG_ENOUGH).await?;
    Ok(judge_catch(&stop, stop.reset.is_some()))
}

fn judge_catch(stop: &Stop, is_expected: bool) -> Finding {
    match stop.by {
        Halter::Itself => Finding::held_if(is_expected, format!("the core stopped at {}", hex(stop.pc()))),
        _ => Finding::Broken(format!("the core did not stop, and was at {}", hex(stop.pc()))),
    }
}

async fn halt_with(board: &mut Board, registers: &[(Register, u32)]) -> Result<Stop, Failure> {
    debugger::halt(board, Recovery::None).await?;
    set(board, registers).await
}

async fn set(board: &mut Board, registers: &[(Register, u32)]) -> Result<Stop, Failure> {
    for &(register, value) in registers {
        TimeLimit::of(board).on(hold::of(board)?.control.set_register(register, value)).await?;
    }
    debugger::after_our_change(board).await
}
