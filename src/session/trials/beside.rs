//! Experiments beside the running [`Counter`].

use std::time::Duration;

use super::{Counter, Tried, is_halted, lone_word, owe_resume, whole_batch};
use crate::base::{Pattern, hex};
use crate::cortexm::{CPUID, DEMCR, DEMCR_TRCENA, DHCSR, NVIC_ISPR0};
use crate::engine::{Finding, Op, Reply, Trace};
use crate::session::ledger::Change;
use crate::session::marker::Mark;
use crate::session::{Board, look, swo};
use crate::streams::{Listen, Patterns, Reading};

const SWO_WINDOW: Duration = Duration::from_secs(5);
/// The top of the vendor's system region, where no STM32 is known to have anything.
const NOWHERE: u32 = 0xFFFF_FFF0;

pub(super) async fn live_read(board: &mut Board, program: Counter) -> Tried {
    let (first, second) = (lone_word(board, program.count()).await?, lone_word(board, program.count()).await?);
    Ok(Finding::held_if(
        first != second,
        format!("the program's count read as {}, and then as {}", hex(first), hex(second)),
    ))
}

/// Leaves the trace unit on, for [`pc_samples`].
pub(super) async fn demcr(board: &mut Board) -> Tried {
    let others = lone_word(board, DEMCR).await? & !DEMCR_TRCENA;
    board.changed(Change::TraceLeftOn);
    for written in [others, others | DEMCR_TRCENA] {
        board.hot_plug(&[Op::WriteWord(DEMCR, written)]).await?;
        let read = lone_word(board, DEMCR).await?;
        if read != written {
            return Ok(Finding::Broken(format!("{} read as {} in the next batch", hex(written), hex(read))));
        }
    }
    Ok(Finding::Held("TRCENA was cleared and set, and the next batch saw each".into()))
}

pub(super) async fn pc_samples(board: &mut Board, program: Counter) -> Tried {
    let samples = look::take(board).await?.pc_samples;
    if samples.is_empty() && !board.identity.cpu.is_mainline() {
        return Ok(Finding::NotChecked("this core gave no samples, and need not have the register".into()));
    }
    let inside = samples.iter().filter(|&&pc| program.main_loop().contains(pc)).count();
    let seen = format!("{inside} of {} samples were in the program's loop", samples.len());
    Ok(Finding::held_if(inside > 0 && inside == samples.len(), seen))
}

/// The program enables no interrupt.
pub(super) async fn mark(board: &mut Board) -> Tried {
    let (mark, mut seen) = (Mark(0), Vec::new());
    for ops in [mark.planting(), mark.removal()] {
        board.hot_plug(&ops).await?;
        seen.push(mark.is_in(lone_word(board, NVIC_ISPR0).await?));
    }
    let said = format!("IRQ 0 read as pending after the first write: {}, and after the second: {}", seen[0], seen[1]);
    Ok(Finding::held_if(seen == [true, false], said))
}

pub(super) async fn halt(board: &mut Board, program: Counter) -> Tried {
    let ops = [Op::Halt, Op::Registers, Op::word(DHCSR), Op::Resume, Op::word(DHCSR)];
    owe_resume(board);
    let reply = whole_batch(board, &ops).await?;
    let halted: Vec<bool> = reply.words_at(DHCSR).into_iter().map(is_halted).collect();
    Ok(match reply.registers.get("PC") {
        None => Finding::Broken("no PC was understood".into()),
        Some(_) if halted != [true, false] => Finding::Broken("DHCSR did not show a halt and then a resume".into()),
        Some(&pc) => {
            Finding::held_if(program.main_loop().contains(pc), format!("it halted at {}, and ran on", hex(pc)))
        }
    })
}

pub(super) async fn failed_read(board: &mut Board) -> Tried {
    let reply = board.hot_plug(&[Op::word(NOWHERE)]).await?;
    Ok(match reply.word_at(NOWHERE) {
        Some(_) => Finding::NotChecked(format!("the read of {} did not fail on this part", hex(NOWHERE))),
        None => went_on(&reply),
    })
}

/// CPUID ignores writes.
pub(super) async fn failed_write(board: &mut Board) -> Tried {
    let reply = board.hot_plug(&[Op::WriteWord(CPUID, 0)]).await?;
    Ok(match reply.has_complained {
        false => Finding::NotChecked("the engine did not complain of a write that changed nothing".into()),
        true => went_on(&reply),
    })
}

pub(super) async fn swo(board: &mut Board, program: Counter) -> Tried {
    if !board.identity.cpu.is_mainline() {
        return Ok(Finding::NotChecked("this core has no ITM".into()));
    }
    let Some(core_hz) = program.swo_clock_hz else {
        return Ok(Finding::NotChecked("it needs --swo-clock-hz".into()));
    };
    let patterns = Patterns { expect: Pattern::new("w{8}").ok(), fail_on: None };
    let listen = Listen { patterns, window: SWO_WINDOW, settle: Duration::ZERO };
    let reading = Reading::by(&board.call());
    let heard = swo::capture(board, Trace { core_hz, port: Counter::ITM_PORT }, &listen, &reading).await?;
    Ok(match (heard.trouble, heard.matches.expect) {
        (Some(trouble), _) => Finding::Broken(trouble.message),
        (None, Some(_)) => Finding::Held("the program's letters came from port 1".into()),
        (None, _) => Finding::Inconclusive("the letters did not come; check the clock and the SWO wire".into()),
    })
}

fn went_on(reply: &Reply) -> Finding {
    Finding::Answered(match reply.is_bracketed() {
        true => "yes: the next command ran".into(),
        false => "no: the chain ended there".into(),
    })
}
