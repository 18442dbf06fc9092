//! Loading a program into RAM and starting it.

use super::hold::{self, TimeLimit};
use super::ledger::{Change, Event, Moment};
use super::watch::Origin;
use super::{Board, ReadBack, restart, rtt};
use crate::base::{ErrorKind, Failure};
use crate::cortexm::{
    CPUID, CoreState, Cpu, DEMCR, DFSR, DHCSR, Dhcsr, Exception, FAULT_REGISTERS, HaltReason, HaltedCore, XPSR_THUMB,
};
use crate::engine::{Catch, Control, Register, Sharing, false_data};
use crate::program::image::{Run, Sparse, VectorTable};

/// What becomes of run control once the program runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Afterwards {
    Detach,
    StayAttached,
}

/// Resets the target, writes `bytes` and reads them back. The core stays halted.
pub async fn load(board: &mut Board, bytes: &Sparse, afterwards: Afterwards) -> Result<ReadBack, Failure> {
    let sharing = if afterwards == Afterwards::StayAttached { Sharing::Wanted } else { Sharing::NotNeeded };
    hold::open(board, hold::resetting_entry(board), sharing).await?;
    reset(board).await?;
    let loaded = write(board, bytes).await?;
    // An RTT block that is part of the image has just been written afresh.
    if rtt::start_address(board).is_some_and(|address| bytes.word(address).is_some()) {
        rtt::note_cleared(board, true);
    } else if let Some(address) = rtt::stale_id(board) {
        let (limit, control) = (TimeLimit::of(board), &mut *hold::of(board)?.control);
        let word =
            limit.on(async { Ok(control.write(address, &[0; 4]).await.and(control.word(address).await)) }).await?;
        rtt::note_cleared(board, word.is_ok_and(|word| word == 0));
    }
    Ok(loaded)
}

/// Resets and halts the core, and returns the reset vector too, if that is known.
pub(super) async fn reset(board: &mut Board) -> Result<(Catch, Option<u32>), Failure> {
    let (limit, cpu, boot) = (TimeLimit::of(board), board.identity.cpu, board.identity.part.boot_address());
    let hold = hold::of(board)?;
    let outcome = limit.on(reset_core(&mut *hold.control, cpu, boot)).await;
    let outcome = outcome.map_err(|failure| hold.control.quoted_in(failure));
    if hold.is_gdb_server {
        board.changed(Change::TraceByServer);
    }
    hold::note_own_reset(&mut board.probe);
    let (stopped, catch, reset_vector) = outcome?;
    restart::note_stop(&mut board.probe, Some(stopped), catch, reset_vector);
    Ok((catch, reset_vector))
}

pub(super) async fn write(board: &mut Board, bytes: &Sparse) -> Result<ReadBack, Failure> {
    check_in_no_handler(board).await?;
    let limit = TimeLimit::of(board).for_transfer(2 * bytes.len());
    board.probe.state_mut().mark_load();
    board.probe.record(Event::InLoader(false));
    bytes.spans().for_each(|span| board.changed(Change::RamLoaded(span)));
    let hold = hold::of(board)?;
    let bytes =
        limit.on(write_and_read(&mut *hold.control, bytes)).await.map_err(|failure| hold.control.quoted_in(failure))?;
    Ok(ReadBack::awake(bytes))
}

/// A handler stays active until it returns, so an image that is started from within one would miss its interrupts.
async fn check_in_no_handler(board: &mut Board) -> Result<(), Failure> {
    let (limit, hold) = (TimeLimit::of(board), hold::of(board)?);
    let xpsr = limit.on(hold.control.register(Register::Xpsr)).await.map_err(|it| hold.control.quoted_in(it))?;
    let Some(handler) = Exception::active(xpsr) else { return Ok(()) };
    let message = format!("the reset did not take, as the core is still in its {handler} handler; nothing was loaded");
    Err(Failure::new(ErrorKind::ResetFailed, message).next("Power-cycle the board, and call again."))
}

/// Starts what [`load`] loaded.
pub async fn start(board: &mut Board, vectors: VectorTable, afterwards: Afterwards) -> Result<Origin, Failure> {
    let (call, limit) = (board.call(), TimeLimit::of(board));
    call.within(call.time_left(), board.probe.state().console.drained()).await?;
    board.probe.state_mut().console.mark_now("load");
    // This also takes the sign of our own reset, so that the next one is the program's.
    let at = check_still_halted(board).await?;
    enter(board, vectors).await?;
    if let Err(failure) = check_still_halted(board).await {
        // Registers that were set while another program ran leave a mix of the two, whose faults are of neither.
        if failure.kind == ErrorKind::NotHalted {
            reset(board).await?;
        }
        return Err(failure);
    }
    let hold = hold::of(board)?;
    let start = async {
        match afterwards {
            Afterwards::StayAttached => hold.control.resume().await,
            Afterwards::Detach => hold.control.detach().await,
        }
    };
    limit.on(start).await.map_err(|failure| hold.control.quoted_in(failure))?;
    board.slow_failure = None;
    match afterwards {
        Afterwards::StayAttached => hold::keep(&mut board.probe),
        Afterwards::Detach => drop(hold::end(&mut board.probe).await),
    }
    Ok(Origin::Ram(at))
}

/// Returns when it was seen so.
async fn check_still_halted(board: &mut Board) -> Result<Moment, Failure> {
    let (limit, hold) = (TimeLimit::of(board), hold::of(board)?);
    let words = async { Ok((hold.control.word(DEMCR).await?, hold.control.word(DHCSR).await?)) };
    let (demcr, dhcsr) = limit.on(words).await.map_err(|failure| hold.control.quoted_in(failure))?;
    if Dhcsr(dhcsr).state() != CoreState::Halted {
        let message = "the core left its halt during the load, so another program may have changed the image";
        return Err(Failure::new(ErrorKind::NotHalted, message)
            .next("Call again. If it recurs, look for a watchdog that the option bytes start."));
    }
    Ok(board.probe.take_in_words(&[(DEMCR, demcr), (DHCSR, dhcsr)]).to)
}

/// Sets the core up as a reset would, had it booted from `vectors`.
pub(super) async fn enter(board: &mut Board, vectors: VectorTable) -> Result<(), Failure> {
    // A halted core gives no samples, so nothing else would show that it has left the program in flash.
    board.probe.record(Event::PcSet(vectors.reset & !1));
    let (limit, cpu, hold) = (TimeLimit::of(board), board.identity.cpu, hold::of(board)?);
    limit.on(set_up_core(&mut *hold.control, cpu, vectors)).await.map_err(|failure| hold.control.quoted_in(failure))
}

async fn set_up_core(control: &mut dyn Control, cpu: Cpu, vectors: VectorTable) -> Result<(), Failure> {
    // The catch of our own reset would later pass for that of a lockup.
    control.write(DFSR, &HaltReason::ALL.to_le_bytes()).await?;
    // These are still the last program's if the reset did not take, and CONTROL decides which stack pointer is set.
    control.clear_masks().await?;
    control.set_register(Register::Sp, vectors.initial_sp).await?;
    control.set_register(Register::Xpsr, XPSR_THUMB).await?;
    control.set_register(Register::Pc, vectors.reset & !1).await?;
    if cpu.is_mainline() {
        // CFSR and HFSR come last: a core that has left its halt may fault on the new registers, unlike the image.
        for register in [FAULT_REGISTERS.start, FAULT_REGISTERS.start + 4] {
            control.write(register, &u32::MAX.to_le_bytes()).await?;
        }
    }
    Ok(())
}

/// Without this reset, a program inherits the interrupts that the last one enabled.
async fn reset_core(
    control: &mut dyn Control,
    cpu: Cpu,
    boot: Option<u32>,
) -> Result<(HaltedCore, Catch, Option<u32>), Failure> {
    let catch = control.reset().await?;
    let cpuid = control.word(CPUID).await?;
    match Cpu::from_cpuid(cpuid) {
        None => return Err(false_data(cpuid)),
        Some(other) if other != cpu => {
            let message = format!("the core is now a {}, where it was a {}", other.name, cpu.name);
            return Err(Failure::new(ErrorKind::DeviceChanged, message).next("Call board_state, then call again."));
        }
        Some(_) => {}
    }
    let core = HaltedCore {
        pc: control.register(Register::Pc).await?,
        lr: control.register(Register::Lr).await?,
        xpsr: control.register(Register::Xpsr).await?,
    };
    let reset_vector = match boot {
        Some(base) => control.word(base + 4).await.ok(),
        None => None,
    };
    Ok((core, catch, reset_vector))
}

/// Everything is written before anything is read, so that two addresses of one cell show up.
async fn write_and_read(control: &mut dyn Control, bytes: &Sparse) -> Result<Sparse, Failure> {
    for run in bytes.runs() {
        control.write(run.address, &run.bytes).await.map_err(|failure| {
            let message = format!("{} could not be written ({})", run.span(), failure.message);
            Failure::new(ErrorKind::WriteFailed, message)
                .next("Check in the linker script that this part has RAM there.")
        })?;
    }
    let mut runs = Vec::new();
    for span in bytes.spans() {
        runs.push(Run { address: span.start, bytes: control.read(span).await? });
    }
    Ok(Sparse::from_runs(runs).unwrap_or_default())
}
