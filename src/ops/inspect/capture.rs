//! Taking from a target what a dump holds.

use std::time::SystemTime;

use super::{Inspector, by_batch, may_be_ram};
use crate::base::{ErrorKind, Failure, Span};
use crate::cortexm::{CPUID, CoreState, Cpu, NVIC_IPR0, SHPR3};
use crate::effects::{self, ClearedRead};
use crate::program::dump::{CoreRecord, Device, Dump, ImageRecord, Record, image_hash};
use crate::program::image::{Run, Sparse, ram_in_use};
use crate::session::debugger::Debugger;
use crate::session::{AfterHalt, Board, Look, Readable, Readout, Snapshot, console, watchdogs};
use crate::verify::{self, Verdict};

/// At about 8 ms a KB, this keeps a halt under 20 s.
const RAM_LIMIT: u32 = 2 << 20;

/// How much to try of a range that cannot be read whole, or above a stray stack pointer.
const SMALLER_TRIES: [u32; 3] = [16 << 10, 1 << 10, 128];
const HOLD_FIRST: &str = "Hold the core with run_until, and save the dump then.";

pub struct Captured {
    pub dump: Dump,
    pub ram: Vec<Span>,
    /// RAM that the program uses and the dump lacks, in whole or in part.
    pub left_out: Vec<Span>,
    pub verdict: Verdict,
}

pub async fn capture(inspector: &mut Inspector, elf_name: String) -> Result<Captured, Failure> {
    let (first, identity) = match inspector.program.is_some() {
        true => inspector.read_identified(&[]).await.map(|(readout, identity)| (readout, Some(identity)))?,
        false => (inspector.read(&[]).await?, None),
    };
    // Reading RAM takes longer than most watchdogs allow. Whoever holds a halted core has chosen already.
    let is_halted = first.look.state() == CoreState::Halted;
    let frozen = if is_halted { Default::default() } else { watchdogs::freeze(&mut inspector.target).await };
    let captured = take(inspector, &first, identity, elf_name).await;
    watchdogs::thaw(&mut inspector.target, frozen).await;
    captured
}

/// The same for a core that this call has halted. `identity` is the claim that the target holds the program.
pub async fn capture_held(
    inspector: &mut Inspector<Debugger>,
    identity: Verdict,
    elf_name: String,
) -> Result<Captured, Failure> {
    let first = inspector.read(&[]).await?;
    take(inspector, &first, Some(identity), elf_name).await
}

async fn take(
    inspector: &mut Inspector<impl Readable>,
    first: &Readout,
    identity: Option<Verdict>,
    elf_name: String,
) -> Result<Captured, Failure> {
    let sections = inspector.program.as_ref().map(|program| program.image.writable()).unwrap_or_default();
    let mut wanted = ram_in_use(&sections, initial_sp(inspector, &first.look).await?);
    let mut ram = within_limit(&wanted);

    let mut snapshot = match halt_for(inspector, &first.look, &ram).await {
        Err(failure) if failure.kind == ErrorKind::ReadFailed => {
            ram = readable_parts(inspector, &ram, &sections).await?;
            halt_for(inspector, &first.look, &ram).await?
        }
        outcome => outcome?,
    };
    // Where the stack pointers are is known only after a halt, so a stray one costs another.
    let mut stacks = Vec::new();
    for sp in stray_stack_pointers(&snapshot, &ram) {
        stacks.extend(first_readable(inspector, SMALLER_TRIES.map(|len| Span::new(sp, len))).await?);
    }
    if !stacks.is_empty() {
        ram = Span::merge(ram.into_iter().chain(stacks), 0);
        snapshot = halt_for(inspector, &first.look, &ram).await?;
    }
    wanted.extend(stray_stack_pointers(&snapshot, &ram).into_iter().map(Span::word));

    let filled = identity.as_ref().and_then(Verdict::filled_in).map(|filled| filled.bytes.clone()).unwrap_or_default();
    let identity = inspector.at_halt(identity, &snapshot).await;
    let (in_halt, late) = by_batch(&ram, board_of(inspector)?.abilities().batch_bytes);
    let mut verdict = verify::one_halt(&snapshot).and(inspector.believes(&snapshot.readout, &in_halt));
    let mut runs = snapshot.readout.runs().to_vec();
    runs.extend(snapshot.readout.image.iter().flat_map(|optional| optional.bytes.runs()).cloned());
    // A reader takes constants from the ELF, which lacks these.
    runs.extend_from_slice(filled.runs());
    let mut torn = snapshot.torn.clone();
    for &span in &late {
        let readout = inspector.read(&[span]).await?;
        runs.extend_from_slice(readout.runs());
        verdict = verdict.and(inspector.believes(&readout, &[span]));
        // A watchdog can reset a held core between two batches.
        let is_same_halt = snapshot.after == AfterHalt::Untouched
            && verify::stood_still(&snapshot.readout.look, &readout.look, inspector.target.ledger());
        if !is_same_halt && torn.is_none() {
            let why = format!("{span} did not fit in the halt, and was read after it");
            verdict = verdict.and(Verdict::unverified(format!("the dump is torn: {why}"), HOLD_FIRST));
            torn = Some(why);
        }
    }

    let loaded_elf_crc32 = inspector.loaded_checksum().await;
    let image = inspector.program.as_ref().zip(identity.as_ref()).map(|(program, identity)| ImageRecord {
        file_name: elf_name,
        loaded_elf_crc32,
        sha256: image_hash(&program.constant),
        doubt: identity.shortfall().map(str::to_owned),
    });
    let dump = dump_of(inspector, &snapshot, runs, image, torn)?;
    wanted.retain(|&span| !ram.iter().any(|held| held.covers(span)));
    Ok(Captured { dump, ram, left_out: wanted, verdict: identity.into_iter().fold(verdict, Verdict::and) })
}

fn board_of(inspector: &mut Inspector<impl Readable>) -> Result<&mut Board, Failure> {
    inspector.target.board().ok_or_else(|| Failure::new(ErrorKind::Internal, "a dump is taken of a board"))
}

fn dump_of(
    inspector: &mut Inspector<impl Readable>,
    snapshot: &Snapshot,
    mut runs: Vec<Run>,
    image: Option<ImageRecord>,
    torn: Option<String>,
) -> Result<Dump, Failure> {
    let board = board_of(inspector)?;
    let (Look { dhcsr, dfsr, demcr, pc_samples, reset_flags, .. }, identity) =
        (snapshot.readout.look.clone(), board.identity.clone());
    let flags = identity.part.reset_flags().zip(reset_flags);
    runs.extend(flags.map(|(flags, word)| Run { address: flags.register, bytes: word.to_le_bytes().into() }));
    let record = Record {
        saved_at: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
        saved_by: format!("{} {}", env!("CARGO_PKG_NAME"), crate::base::VERSION),
        simulated: board.probe.session.host.is_simulated(),
        device: Device {
            id: identity.part.id.0,
            name: identity.connection.device_name.clone(),
            board: identity.connection.board.clone(),
            probe_serial: board.serial().to_string(),
        },
        core: CoreRecord { dhcsr: dhcsr.0, dfsr, demcr, pc_samples, reset_flags },
        torn,
        image,
        console: console::recent_text(&board.probe),
    };
    let memory = Sparse::from_runs(runs).map_err(|_| Failure::new(ErrorKind::Internal, "a dump's ranges overlap"))?;
    Ok(Dump { cpu: identity.cpu, registers: snapshot.registers.clone(), memory, record })
}

/// From the vector table in use, which needs no ELF.
async fn initial_sp(inspector: &mut Inspector<impl Readable>, look: &Look) -> Result<Option<u32>, Failure> {
    let table = look.vector_table(&inspector.part()).unwrap_or(0);
    let top = unless_unreadable(inspector.read(&[Span::word(table)]).await)?.and_then(|read| read.word(table));
    Ok(top.filter(|top| may_be_ram(Span::word(top.wrapping_sub(4)))))
}

async fn halt_for(inspector: &mut Inspector<impl Readable>, earlier: &Look, ram: &[Span]) -> Result<Snapshot, Failure> {
    let (needed, optional) = system_registers(inspector.target.cpu());
    let cleared = |spans: Vec<Span>| spans.into_iter().map(effects::clear).collect::<Result<Vec<ClearedRead>, _>>();
    let (in_halt, _) = by_batch(ram, board_of(inspector)?.abilities().batch_bytes);
    inspector.target.snapshot(earlier, cleared([needed, in_halt].concat())?, cleared(optional)?).await
}

/// A range that crosses the end of a memory fails whole. Its sections, and the stack at its top, may not.
async fn readable_parts(
    inspector: &mut Inspector<impl Readable>,
    ram: &[Span],
    sections: &[Span],
) -> Result<Vec<Span>, Failure> {
    let mut parts = Vec::new();
    for &range in ram {
        let tops = SMALLER_TRIES.into_iter().filter(|&len| len < range.len);
        let tops = tops.map(|len| Span::new(range.last() - (len - 1), len));
        let found = first_readable(inspector, std::iter::once(range).chain(tops).collect::<Vec<_>>()).await?;
        parts.extend(found);
        for &section in sections {
            if found != Some(range) && section != range && range.covers(section) {
                parts.extend(first_readable(inspector, [section]).await?);
            }
        }
    }
    Ok(Span::merge(parts, 0))
}

async fn first_readable(
    inspector: &mut Inspector<impl Readable>,
    tries: impl IntoIterator<Item = Span>,
) -> Result<Option<Span>, Failure> {
    for span in tries {
        if may_be_ram(span) && unless_unreadable(inspector.read(&[span]).await)?.is_some() {
            return Ok(Some(span));
        }
    }
    Ok(None)
}

fn unless_unreadable<T>(outcome: Result<T, Failure>) -> Result<Option<T>, Failure> {
    match outcome {
        Err(failure) if matches!(failure.kind, ErrorKind::ReadFailed | ErrorKind::ReadRefused) => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// By address, so that external memory is the first to go.
fn within_limit(wanted: &[Span]) -> Vec<Span> {
    let mut room = RAM_LIMIT;
    let fits = |span: &Span| room.checked_sub(span.len).map(|rest| room = rest).is_some();
    wanted.iter().copied().filter(|span| !effects::has_registers(*span)).filter(fits).collect()
}

fn stray_stack_pointers(snapshot: &Snapshot, ram: &[Span]) -> Vec<u32> {
    let is_held = |sp: u32| ram.iter().any(|held| held.contains(sp) || held.end() == u64::from(sp));
    let pointers = [snapshot.registers.msp, snapshot.registers.psp].map(|sp| sp & !3);
    pointers.into_iter().filter(|&sp| may_be_ram(Span::word(sp)) && !is_held(sp)).collect()
}

/// Those that a dump needs, and those that it can do without. None is changed by a read.
fn system_registers(cpu: Cpu) -> (Vec<Span>, Vec<Span>) {
    // The NVIC's enabled, pending and active interrupts.
    let nvic = |len| [0xE000_E100, 0xE000_E200, 0xE000_E300].map(|start| Span::new(start, len));
    if !cpu.is_mainline() {
        return (
            vec![Span::new(CPUID, 0x18), Span::new(SHPR3 - 4, 12)],
            [&nvic(4)[..2], &[Span::new(NVIC_IPR0, 32)]].concat(),
        );
    }
    // The interrupts' priorities; CPACR; MPU_TYPE and MPU_CTRL; SFSR and SFAR; FPCCR and FPCAR. A core that lacks one reads zero.
    let others = [(NVIC_IPR0, 240), (0xE000_ED88, 4), (0xE000_ED90, 8), (0xE000_EDE4, 8), (0xE000_EF34, 8)];
    (vec![Span::new(CPUID, 0x40)], nvic(32).into_iter().chain(others.map(|(at, len)| Span::new(at, len))).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_one_batch_cannot_hold_is_read_later_and_what_is_too_large_not_at_all() {
        let (dtcm, axi, ahb) =
            (Span::new(0x2000_0000, 128 << 10), Span::new(0x2400_0000, 512 << 10), Span::new(0x3000_0000, 288 << 10));
        let (uart, frames) = (Span::new(0x4000_4400, 32), Span::new(0xC000_0000, 8 << 20));
        let ram = within_limit(&[dtcm, axi, ahb, uart, frames]);
        assert_eq!(by_batch(&ram, 192 << 10), (vec![dtcm, axi], vec![ahb]));
    }
}
