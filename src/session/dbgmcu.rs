//! DBGMCU's bits, which outlast a reset: setting them, noticing that the programmer has, and taking them back.
//!
//! What we know of them is a file under the probe's lock, so that any process of ours can take them back.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::board::{after_reset, beside_program};
use super::ledger::{Change, Event};
use super::restart::RESUME_AND_CHECK;
use super::{Board, Probe, identify};
use crate::base::{ErrorKind, Failure, Span, files};
use crate::cortexm::{CoreState, DHCSR, Dhcsr, SRAM_REGION};
use crate::devicedb::{ASLEEP_WORD, Part};
use crate::engine::{Entry, Op};
use crate::program::image::Image;

const FILE: &str = "dbgmcu.json";
const FILE_LIMIT: u64 = 4096;
/// Each is a batch at a release, and takes room in the file.
const MOST_RUNS: usize = 16;
/// For Sleep, Stop and Standby, of which a part may lack the first.
const LOW_POWER: u32 = 0b111;
/// What an SWO capture sets in each kind of control register: TRACE_IOEN, TRACE_EN, or the H7's trace clocks.
const TRACE_BITS: [(u32, u32); 4] =
    [(0xE004_2004, 0x20), (0xE004_4004, 0x30), (0x4402_4004, 0x30), (0x5C00_1004, 7 << 20)];

/// Some bits of each register.
pub type Bits = BTreeMap<u32, u32>;

#[derive(Default, Serialize, Deserialize)]
struct Record {
    /// Seen clear, and then set by us.
    ours: Bits,
    /// Set by the programmer before anything could be read, so the program may have set them first.
    programmers: Bits,
    /// Whether a program that we loaded has DBGMCU's address in it. `None` unless we wrote the one that boots.
    program_refers_to_it: Option<bool>,
    /// Where those programs are in flash, with checksums: another tool may have replaced them since.
    #[serde(default)]
    programs: Vec<(Span, u32)>,
}

impl Record {
    fn programmers_among(&self, masks: &Bits) -> Bits {
        let among = |(&register, mask): (&u32, &u32)| Some((register, self.programmers.get(&register)? & mask));
        masks.iter().filter_map(among).filter(|&(_, bits)| bits != 0).collect()
    }
}

/// What a release did about DBGMCU.
#[derive(Debug, Clone, Default)]
pub struct TakenBack {
    pub cleared: Bits,
    /// Ours, and not seen to be cleared.
    pub in_doubt: Bits,
    /// They may be the program's own.
    pub left: Bits,
}

/// Sets the low-power bits, and says whether they took. That takes a reset, as the core may be asleep now.
pub async fn allow_debug_in_sleep(board: &mut Board) -> Result<bool, Failure> {
    let part = board.part();
    let (register, bits) = part.dbgmcu_control().map(|at| (at, part.debug_in_sleep_bits())).ok_or_else(|| {
        Failure::new(ErrorKind::Unsupported, format!("where device {} has DBGMCU's sleep bits is not known", part.id))
            .next("Leave out `debug_in_sleep`, and have the firmware set them.")
    })?;
    let before = word_under_reset(board, &[], register).await?.ok_or_else(unread)?;
    if before & bits == bits {
        return Ok(true);
    }
    board.changed(Change::SleepBits(register));
    note_ours(&board.probe, register, bits & !before);
    // A batch can end after the write, whether that took or not.
    let mut after = word_under_reset(board, &[Op::WriteWord(register, before | bits)], register).await?;
    if after.is_none() {
        after = word_under_reset(board, &[], register).await?;
    }
    if after == Some(before) {
        board.undone(Change::SleepBits(register));
    }
    Ok(after.is_some_and(|after| after & bits == bits))
}

/// Reads a register after `first`, while a reset has the core halted. Someone else's reset can end that halt, and a core
/// that sleeps then gives false words.
async fn word_under_reset(board: &mut Board, first: &[Op], register: u32) -> Result<Option<u32>, Failure> {
    let ops = [first, &[Op::word(register), Op::word(DHCSR)], &RESUME_AND_CHECK].concat();
    let reply = board.run(board.batch(Entry::UnderReset, after_reset(&ops))).await?;
    let was_halted = reply.words_at(DHCSR).first().is_some_and(|&word| Dhcsr(word).state() == CoreState::Halted);
    Ok(reply.word_at(register).filter(|_| was_halted))
}

/// What `registers` hold, if DBGMCU gave its ID code before and after: those of a sleeping core can read as anything.
pub(super) async fn true_words(probe: &mut Probe, registers: &[u32]) -> Bits {
    let part = probe.state().identity.as_ref().map(|identity| identity.part.clone()).filter(|_| !registers.is_empty());
    let Some((id, id_code)) = part.and_then(|part| Some((u32::from(part.id.0), part.dbgmcu_id_code()?))) else {
        return Bits::new();
    };
    let ops: Vec<Op> = [&[id_code], registers, &[id_code, DHCSR]].concat().into_iter().map(Op::word).collect();
    let Some(reply) = beside_program(probe, &ops).await else { return Bits::new() };
    let is_true = reply.words_at(id_code).iter().filter(|&word| word & 0xFFF == id).count() == 2;
    registers.iter().filter(|_| is_true).filter_map(|&register| Some((register, reply.word_at(register)?))).collect()
}

/// The target now holds `image`.
pub(super) fn note_image(board: &Board, image: &Image) {
    let (part, mut record) = (board.part(), load(&board.probe));
    let Some(control) = part.dbgmcu_control() else { return };
    let refers = image.refers_to_block(control);
    let boots =
        image.vector_table(|at| part.fold(at)).is_some_and(|it| Some(part.fold(it.address)) == part.boot_address());
    record.program_refers_to_it = match record.program_refers_to_it {
        Some(before) if !boots => Some(before || refers),
        _ => (boots || refers).then_some(refers),
    };
    record.programs.retain(|(old, _)| !boots && !image.bytes.spans().any(|span| span.overlaps(*old)));
    let (program, flash) = (image.program_bytes(), part.flash_origin()..SRAM_REGION.start);
    let in_flash = program.runs().iter().filter(|run| flash.contains(&run.address));
    record.programs.extend(in_flash.map(|run| (run.span(), crc32fast::hash(&run.bytes))));
    if record.programs.len() > MOST_RUNS {
        (record.program_refers_to_it, record.programs) = (None, Vec::new());
    }
    save(&board.probe, &record);
}

/// An SWO capture sets this where the part has it.
pub(super) fn note_trace_pin(board: &Board) {
    let mut record = load(&board.probe);
    if let Some((register, bits)) = TRACE_BITS.into_iter().find(|&(at, _)| board.part().dbgmcu_control() == Some(at)) {
        *record.programmers.entry(register).or_default() |= bits;
        save(&board.probe, &record);
    }
}

/// To be called before the write, which may take although its batch fails.
pub(super) fn note_ours(probe: &Probe, register: u32, bits: u32) {
    let mut record = load(probe);
    *record.ours.entry(register).or_default() |= bits;
    save(probe, &record);
}

/// Some of those were seen clear again.
pub(super) fn note_cleared(probe: &Probe, register: u32, bits: u32) {
    let mut record = load(probe);
    record.ours.entry(register).and_modify(|ours| *ours &= !bits);
    record.ours.retain(|_, ours| *ours != 0);
    save(probe, &record);
}

/// Without power the bits are gone.
pub(super) fn forget(probe: &Probe) {
    save(probe, &Record { ours: Bits::new(), programmers: Bits::new(), ..load(probe) });
}

/// For a call in which the programmer said that it has enabled debug in low-power modes. Each such call tells
/// of it, as the board may have lost its power since the last, but the bits are read only once.
pub(super) async fn report_bits_of_connecting(probe: &mut Probe) {
    let mut record = load(probe);
    let Some(identity) = probe.state().identity.clone().filter(|it| it.part.dbgmcu_control().is_some()) else {
        return probe.record(Event::Changed(Change::BitsMayBeSetByConnecting));
    };
    let wanted = programmers_masks(&identity.part);
    if record.programmers_among(&wanted).is_empty() {
        let reads: Vec<Op> = wanted.keys().copied().map(Op::word).collect();
        let Some(reply) = beside_program(probe, &reads).await else {
            return probe.record(Event::Changed(Change::BitsMayBeSetByConnecting));
        };
        for (&register, mask) in &wanted {
            let ours = record.ours.get(&register).copied().unwrap_or(0);
            let bits = reply.word_at(register).filter(|&word| word != ASLEEP_WORD).unwrap_or(0) & mask & !ours;
            if bits != 0 {
                *record.programmers.entry(register).or_default() |= bits;
            }
        }
        save(probe, &record);
    }
    for (register, bits) in record.programmers_among(&wanted) {
        probe.record(Event::Changed(Change::BitsSetByConnecting { register, bits }));
    }
}

/// Whether low-power bits are on record as set, by us or by an earlier connect.
pub(super) fn has_noted_bits(probe: &Probe) -> bool {
    let Record { ours, programmers, .. } = load(probe);
    ours.values().chain(programmers.values()).any(|bits| bits & LOW_POWER != 0)
}

/// Takes back what this call's own connects have set, where that is known not to be the program's.
pub(super) async fn undo_connecting(probe: &mut Probe) {
    report_bits_of_connecting(probe).await;
    for (register, bits) in give_back(probe).await.cleared {
        probe.record(Event::Undone(Change::BitsSetByConnecting { register, bits }));
    }
}

/// For a release, which may be the first call of its process.
pub(super) async fn give_back(probe: &mut Probe) -> TakenBack {
    let Record { ours, programmers, .. } = load(probe);
    if ours.is_empty() && programmers.is_empty() {
        return TakenBack::default();
    }
    if probe.state().identity.is_none() {
        identify::quietly(probe).await;
    }
    let taken = take_back(probe).await;
    probe.state_mut().turn.enabled_low_power_debug = false;
    taken
}

/// Clears the bits that are known not to be the program's. No connect may follow, as it would set some again.
async fn take_back(probe: &mut Probe) -> TakenBack {
    let Record { mut ours, programmers, program_refers_to_it, programs } = load(probe);
    let mut left = programmers;
    if program_refers_to_it == Some(false) && !left.is_empty() && still_holds(probe, &programs).await {
        std::mem::take(&mut left).into_iter().for_each(|(register, bits)| *ours.entry(register).or_default() |= bits);
    }
    let mut taken = TakenBack { left, in_doubt: ours.clone(), ..TakenBack::default() };
    let before = true_words(probe, &Vec::from_iter(ours.keys().copied())).await;
    if before.is_empty() {
        return taken;
    }
    let found = |register: u32| before.get(&register).copied();
    // DBGMCU_CR is last: once it is cleared, a core that sleeps is out of reach.
    let set = ours.iter().rev().filter_map(|(&at, &bits)| Some((at, found(at)?, found(at)? & bits)));
    let (set, clear): (Vec<_>, Vec<_>) = set.partition(|(_, _, bits)| *bits != 0);
    let writes = set.iter().flat_map(|&(at, word, bits)| [Op::WriteWord(at, word & !bits), Op::word(at)]);
    let after = if set.is_empty() { None } else { beside_program(probe, &writes.collect::<Vec<_>>()).await };
    for (register, _, bits) in set.into_iter().chain(clear) {
        if bits == 0 || after.as_ref().and_then(|after| after.word_at(register)).is_some_and(|word| word & bits == 0) {
            taken.in_doubt.remove(&register);
            taken.cleared.extend((bits != 0).then_some((register, bits)));
        }
    }
    let (ours, programmers) = (taken.in_doubt.clone(), taken.left.clone());
    save(probe, &Record { ours, programmers, program_refers_to_it, programs });
    taken
}

async fn still_holds(probe: &mut Probe, programs: &[(Span, u32)]) -> bool {
    for &(span, checksum) in programs {
        let words = span.aligned(4);
        let found = beside_program(probe, &[Op::ReadFlash(words)]).await.and_then(|reply| reply.run_of(words));
        if found.and_then(|run| run.slice(span).map(crc32fast::hash)) != Some(checksum) {
            return false;
        }
    }
    !programs.is_empty()
}

fn load(probe: &Probe) -> Record {
    let stored = files::read(&probe.folder().join(FILE), FILE_LIMIT).ok();
    stored.and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default()
}

fn save(probe: &Probe, record: &Record) {
    // Without the file the bits are only left on, as the result says.
    if let Ok(text) = serde_json::to_vec(record) {
        let _ = std::fs::write(probe.folder().join(FILE), text);
    }
}

/// The bits that ST's device database has its programmer set: the low-power modes, and the watchdogs' freeze.
pub(super) fn programmers_masks(part: &Part) -> Bits {
    let mut masks: Bits = part.dbgmcu_control().map(|control| (control, LOW_POWER)).into_iter().collect();
    part.watchdog_freezes().iter().for_each(|&(register, bits)| *masks.entry(register).or_default() |= bits);
    masks
}

fn unread() -> Failure {
    Failure::new(ErrorKind::ReadFailed, "DBGMCU could not be read")
        .next("Call again. If it recurs, leave out `debug_in_sleep`, and have the firmware set its bits.")
}
