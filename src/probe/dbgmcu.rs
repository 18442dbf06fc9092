//! DBGMCU's bits, which outlast a reset: setting them, noticing that ST's programmer has, and taking them back.
//!
//! What we know of them is a file under the probe's lock, so that any process of ours can take them back.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::restart::RUN_AND_CHECK;
use super::target::resetting_chain;
use super::{Lease, Target};
use crate::base::{ErrorKind, Failure, files, hex};
use crate::clt::programmer::{Mode, Step, Transcript};
use crate::cortexm::CPUID;
use crate::devicedb::{ASLEEP_WORD, Part};
use crate::image::Image;

const FILE: &str = "dbgmcu.json";
const FILE_LIMIT: u64 = 4096;
/// For Sleep, Stop and Standby, of which a part may lack the first.
const LOW_POWER: u32 = 0b111;
/// TRACE_IOEN of the series whose DBGMCU lies on the core's own bus.
const TRACE_PIN: (u32, u32) = (0xE004_2004, 1 << 5);

/// Some bits of each register.
pub type Bits = BTreeMap<u32, u32>;

#[derive(Default, Serialize, Deserialize)]
struct Record {
    /// Seen clear, and then set by us.
    ours: Bits,
    /// Set by ST's programmer before anything could be read, so the program may have set them first.
    programmers: Bits,
    /// Whether a program that we loaded has DBGMCU's address in it. `None` unless we wrote the one that boots.
    program_refers_to_it: Option<bool>,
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

impl Target {
    /// Sets the low-power bits. That takes a reset, as the core may be asleep now.
    pub async fn allow_debug_in_sleep(&mut self) -> Result<(), Failure> {
        let part = self.part();
        let (register, bits) = part.dbgmcu_control().map(|at| (at, part.debug_in_sleep_bits())).ok_or_else(|| {
            Failure::new(
                ErrorKind::Unsupported,
                format!("where device {} has DBGMCU's sleep bits is not known", part.id),
            )
            .next("Leave out `debug_in_sleep`, and have the firmware set them.")
        })?;
        let before = self.word_under_reset(&[], register).await?.ok_or_else(unread)?;
        let mut after = before;
        if before & bits != bits {
            let change = format!("DBGMCU {}: debug in low-power modes is on, until release_probe", hex(register));
            self.journal().changed(&change);
            self.recall_dbgmcu_bits(register, bits & !before);
            // A write that does not read back can end the chain.
            after =
                self.word_under_reset(&[Step::WriteWord(register, before | bits)], register).await?.unwrap_or(before);
            if after == before {
                self.journal().undone(&change);
            }
        }
        self.journal().note("debug_in_sleep", after & bits == bits);
        if after & bits != bits {
            let note = "DBGMCU did not take the bits. On a C0, F0, G0, L0 or U0, the firmware must turn on its clock.";
            self.journal().note("debug_in_sleep_note", note);
        }
        Ok(())
    }

    /// Reads a register after `first`, while a reset has the core halted.
    async fn word_under_reset(&mut self, first: &[Step], register: u32) -> Result<Option<u32>, Failure> {
        let steps = [first, &[Step::word(register)], &RUN_AND_CHECK].concat();
        Ok(self.launch(Mode::UnderReset, &resetting_chain(&steps), None).await?.word_at(register))
    }

    /// The target now holds `image`.
    pub(super) fn recall_dbgmcu_user(&self, image: &Image) {
        let (part, mut record) = (self.part(), self.dbgmcu_record());
        let Some(control) = part.dbgmcu_control() else { return };
        let refers = image.refers_to_block(control);
        let boots =
            image.vector_table(|at| part.fold(at)).is_some_and(|it| Some(part.fold(it.address)) == part.boot_address());
        record.program_refers_to_it = match record.program_refers_to_it {
            Some(before) if !boots => Some(before || refers),
            _ => (boots || refers).then_some(refers),
        };
        self.keep_dbgmcu_record(&record);
    }

    /// An SWO capture sets this where the part has it.
    pub(super) fn recall_trace_pin(&self) {
        let mut record = self.dbgmcu_record();
        if self.part().dbgmcu_control() == Some(TRACE_PIN.0) {
            *record.programmers.entry(TRACE_PIN.0).or_default() |= TRACE_PIN.1;
            self.keep_dbgmcu_record(&record);
        }
    }
}

impl Lease {
    /// To be called before the write, which may take although its launch fails.
    pub(super) fn recall_dbgmcu_bits(&self, register: u32, bits: u32) {
        let mut record = self.dbgmcu_record();
        *record.ours.entry(register).or_default() |= bits;
        self.keep_dbgmcu_record(&record);
    }

    /// Without power the bits are gone.
    pub(super) fn forget_dbgmcu_bits(&self) {
        self.keep_dbgmcu_record(&Record { ours: Bits::new(), programmers: Bits::new(), ..self.dbgmcu_record() });
    }

    /// For a call in which the programmer said that it has enabled debug in low-power modes. It is told once.
    pub(super) async fn report_programmers_bits(&mut self) {
        let mut record = self.dbgmcu_record();
        let Some(identity) = self.state().identity.clone() else { return };
        let wanted = programmers_masks(&identity.part);
        if wanted.iter().any(|(register, mask)| record.programmers.get(register).is_some_and(|bits| bits & mask != 0)) {
            return;
        }
        let reads: Vec<Step> = wanted.keys().copied().map(Step::word).collect();
        let Some(transcript) = self.beside_program(&reads).await else {
            return self.journal().changed("DBGMCU: ST's programmer says that it has enabled debug in low-power modes");
        };
        for (register, mask) in wanted {
            let ours = record.ours.get(&register).copied().unwrap_or(0);
            let bits = transcript.word_at(register).filter(|&word| word != ASLEEP_WORD).unwrap_or(0) & mask & !ours;
            if bits != 0 {
                *record.programmers.entry(register).or_default() |= bits;
                let (register, bits) = (hex(register), hex(bits));
                self.journal().changed(format!(
                    "DBGMCU {register}: ST's programmer sets the bits {bits} as it connects, which raises the current in \
                     low-power modes until release_probe"
                ));
            }
        }
        self.keep_dbgmcu_record(&record);
    }

    /// For a release, which may be the first call of its process.
    pub(super) async fn give_back_dbgmcu(&mut self) -> TakenBack {
        let Record { ours, programmers, .. } = self.dbgmcu_record();
        if ours.is_empty() && programmers.is_empty() {
            return TakenBack::default();
        }
        if self.state().identity.is_none() {
            self.identify_quietly().await;
        }
        let taken = self.take_back_dbgmcu_bits().await;
        self.state().low_power_debug_enabled = false;
        taken
    }

    /// Clears the bits that are known not to be the program's. No connect may follow, as it would set some again.
    async fn take_back_dbgmcu_bits(&mut self) -> TakenBack {
        let Record { mut ours, programmers, program_refers_to_it } = self.dbgmcu_record();
        let mut left = programmers;
        if program_refers_to_it == Some(false) {
            std::mem::take(&mut left)
                .into_iter()
                .for_each(|(register, bits)| *ours.entry(register).or_default() |= bits);
        }
        let mut taken = TakenBack { left, in_doubt: ours.clone(), ..TakenBack::default() };
        let reads: Vec<Step> = ours.keys().copied().map(Step::word).collect();
        let Some(before) = self.beside_program(&reads).await.filter(|_| !ours.is_empty()) else { return taken };
        let found = |register: u32| before.word_at(register).filter(|&word| word != ASLEEP_WORD);
        // DBGMCU_CR is last: once it is cleared, a core that sleeps is out of reach.
        let set = ours.iter().rev().filter_map(|(&at, &bits)| Some((at, found(at)?, found(at)? & bits)));
        let (set, clear): (Vec<_>, Vec<_>) = set.partition(|(_, _, bits)| *bits != 0);
        let writes = set.iter().flat_map(|&(at, word, bits)| [Step::WriteWord(at, word & !bits), Step::word(at)]);
        let after = if set.is_empty() { None } else { self.beside_program(&writes.collect::<Vec<_>>()).await };
        for (register, _, bits) in set.into_iter().chain(clear) {
            if bits == 0
                || after.as_ref().and_then(|after| after.word_at(register)).is_some_and(|word| word & bits == 0)
            {
                taken.in_doubt.remove(&register);
                taken.cleared.extend((bits != 0).then_some((register, bits)));
            }
        }
        let (ours, programmers) = (taken.in_doubt.clone(), taken.left.clone());
        self.keep_dbgmcu_record(&Record { ours, programmers, program_refers_to_it });
        taken
    }

    async fn beside_program(&mut self, steps: &[Step]) -> Option<Transcript> {
        let identity = self.state().identity.clone().filter(|_| !steps.is_empty())?;
        let steps = [&[Step::word(CPUID)], steps].concat();
        let transcript = self.run_programmer(identity.route, Mode::HotPlug, &steps, None).await.ok()?;
        let (_, id) = self.check_link(&transcript, Some(&identity.part), identity.route.interface).ok()?;
        (id == identity.part.id).then_some(transcript)
    }

    fn dbgmcu_record(&self) -> Record {
        let stored = files::read(&self.folder().join(FILE), FILE_LIMIT).ok();
        stored.and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default()
    }

    fn keep_dbgmcu_record(&self, record: &Record) {
        // Without the file the bits are only left on, as the result says.
        if let Ok(text) = serde_json::to_vec(record) {
            let _ = std::fs::write(self.folder().join(FILE), text);
        }
    }
}

/// The bits that ST's device database has its programmer set: the low-power modes, and the watchdogs' freeze.
fn programmers_masks(part: &Part) -> Bits {
    let mut masks: Bits = part.dbgmcu_control().map(|control| (control, LOW_POWER)).into_iter().collect();
    part.watchdog_freezes().iter().for_each(|&(register, bits)| *masks.entry(register).or_default() |= bits);
    masks
}

fn unread() -> Failure {
    Failure::new(ErrorKind::ReadFailed, "DBGMCU could not be read")
        .next("Leave out `debug_in_sleep`, and have the firmware set its bits.")
}
