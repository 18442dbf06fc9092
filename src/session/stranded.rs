//! Breakpoints and vector catches that a GDB server left when it died. They outlast a reset, and halt the next program.
//!
//! What may be set is a file under the probe's lock, since our own process may have died with the server.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Probe;
use super::board::beside_program;
use super::ledger::{Change, Event};
use super::probe::Observed;
use crate::base::files;
use crate::cortexm::{CPUID, Comparators, DEMCR, DEMCR_TRCENA, DWT_CTRL, FP_CTRL};
use crate::devicedb::ASLEEP_WORD;
use crate::engine::{Op, Point};

const FILE: &str = "stranded.json";
const FILE_LIMIT: u64 = 1024;

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
struct Stranded {
    /// Bits of DEMCR.
    catches: u32,
    has_breakpoints: bool,
    has_watches: bool,
    /// A BKPT instruction may be in RAM, which only a new load takes out.
    has_patches: bool,
}

/// The file of one hold.
pub(super) struct Record {
    path: PathBuf,
    /// What an earlier hold left, and could not be cleared before this one.
    inherited: Stranded,
    saved: Stranded,
}

impl Record {
    pub fn of(probe: &Probe) -> Self {
        let path = probe.folder().join(FILE);
        let inherited = load(&path);
        Self { path, inherited, saved: inherited }
    }

    /// To be called before these are set, and with none after they were all taken out.
    pub fn note(&mut self, catches: u32, points: &[Point]) {
        let any = |is_kind: fn(&Point) -> bool| points.iter().any(is_kind);
        let now = Stranded {
            // TRCENA halts nothing, and a reset makes it the program's.
            catches: self.inherited.catches | catches & !DEMCR_TRCENA,
            has_breakpoints: self.inherited.has_breakpoints || any(|it| !matches!(it, Point::Watch(_))),
            has_watches: self.inherited.has_watches || any(|it| matches!(it, Point::Watch(_))),
            has_patches: any(|it| matches!(it, Point::Software(_))),
        };
        if std::mem::replace(&mut self.saved, now) != now {
            save(&self.path, now);
        }
    }
}

/// Takes them out, if there are any and the core is in reach. If not, a later call tries again.
pub(super) async fn clear(probe: &mut Probe) {
    let path = probe.folder().join(FILE);
    let stranded = load(&path);
    if stranded == Stranded::default() || probe.state().hold.is_some() {
        return;
    }
    let Some(found) = soundly(probe, &[DEMCR, FP_CTRL, DWT_CTRL, DEMCR].map(Op::word)).await else { return };
    let [demcr, again] = found.words_at(DEMCR)[..] else { return };
    let Some((fp_ctrl, dwt_ctrl)) = found.word_at(FP_CTRL).zip(found.word_at(DWT_CTRL)) else { return };
    // A core can doze off between two good reads of CPUID.
    if demcr != again || [demcr, fp_ctrl, dwt_ctrl].contains(&ASLEEP_WORD) {
        return;
    }
    let units = Comparators::new(fp_ctrl, dwt_ctrl);
    let breakpoints = units.breakpoint_registers().filter(|_| stranded.has_breakpoints);
    let watches = units.watch_registers().filter(|_| stranded.has_watches);
    let mut ops: Vec<Op> = breakpoints.chain(watches).map(|register| Op::WriteWord(register, 0)).collect();
    ops.extend((demcr & stranded.catches != 0).then_some(Op::WriteWord(DEMCR, demcr & !stranded.catches)));
    ops.push(Op::word(DEMCR));
    let after = soundly(probe, &ops).await.filter(|reply| !reply.has_complained).and_then(|reply| reply.word_at(DEMCR));
    if after.is_some_and(|demcr| demcr & stranded.catches == 0) {
        save(&path, Stranded::default());
        probe.record(Event::Changed(Change::CatchEnded));
        if !stranded.has_patches {
            probe.record(Event::Undone(Change::Armed));
        }
    } else {
        probe.record(Event::Changed(Change::Armed));
    }
}

async fn soundly(probe: &mut Probe, ops: &[Op]) -> Option<Observed> {
    beside_program(probe, &[ops, &[Op::word(CPUID)]].concat()).await.filter(|reply| reply.is_bracketed())
}

fn load(path: &Path) -> Stranded {
    files::read(path, FILE_LIMIT).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default()
}

/// Without the file they are only left set, as the result says.
fn save(path: &Path, stranded: Stranded) {
    let _ = match serde_json::to_vec(&stranded) {
        Ok(text) if stranded != Stranded::default() => std::fs::write(path, text),
        _ => std::fs::remove_file(path),
    };
}
