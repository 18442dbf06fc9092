//! Reading a kernel's tasks while it runs, until one batch has all its structures and they agree.

use super::stall::{Stall, Watch};
use super::{Program, Source, may_be_ram};
use crate::base::{ErrorKind, Failure, Span};
use crate::cortexm::CoreState;
use crate::effects;
use crate::program::image::ram_in_use;
use crate::program::rtos::{Kernel, Ram, Survey};
use crate::session::{Look, Readable, Readout};
use crate::verify::{self, Verdict};

const BATCH_LIMIT: usize = 24;
/// How often lists that disagree, or that show a new deadlock, are read again.
const RETRIES: usize = 5;
/// In so many readings in a row, structures that disagree and do not change are damaged.
const READINGS_OF_DAMAGE: usize = 3;
/// Of each kind of read in one batch: about a second on a real probe.
const BYTES_LIMIT: u32 = 128 << 10;
/// Structures this close are read as one.
const GAP: u32 = 64;

pub struct Surveyed {
    pub survey: Survey,
    pub ram: Ram,
    pub deadlocks: Vec<Vec<u32>>,
    /// Why no task may be running, whatever the kernel says.
    pub core: Option<String>,
    /// What `core` says of a running kernel that does not get on. A dump cannot show that.
    pub stall: Option<Stall>,
    /// The claim that the program is the one in use.
    pub identity: Verdict,
    pub verdict: Verdict,
}

pub async fn survey(inspector: &mut Source, program: &Program, kernel: &dyn Kernel) -> Result<Surveyed, Failure> {
    if let Some(loaded_build) = inspector.loaded_build().await {
        let what = "the kernel's structures";
        inspector
            .note_mismatch(loaded_build.mismatch(what, |other| kernel.is_disputed_by(other).then(|| what.to_owned())));
    }
    if let Some(saved) = inspector.target.dump() {
        let mut ram = Ram::new(saved.dump.memory.spans().collect());
        ram.add_batch(saved.dump.memory.runs().to_vec());
        let survey = kernel.survey(&ram, &program.image);
        let mut structures = ram.take_asked().structures;
        structures.retain(|&span| saved.dump.memory.get(span).is_some());
        let (readout, identity) = inspector.read_identified(&structures).await?;
        let verdict = inspector.believes(&readout, &structures).and(verify::tasks_agree(&survey, true));
        return Ok(Surveyed {
            deadlocks: survey.deadlocks(),
            survey,
            ram,
            core: stuck(&readout.look),
            stall: None,
            identity,
            verdict,
        });
    }

    let (image, part) = (&program.image, inspector.part());
    let sections = image.writable();
    let known = ram_in_use(&sections, image.vector_table(|at| part.fold(at)).map(|table| table.initial_sp));
    let mut ram = Ram::new(known.clone());
    kernel.survey(&ram, image);
    let (mut structures, mut stacks) = (ram.take_asked().structures, Vec::new());
    let least = fitting(structures.clone());
    let first = [least.clone(), fitting([kernel.usual_places(), sections].concat())].concat();
    let (mut readout, identity) = match inspector.read_identified(&first).await {
        Err(failure) if failure.kind == ErrorKind::ReadFailed => inspector.read_identified(&least).await?,
        outcome => outcome?,
    };

    let is_known = |span: &Span| known.iter().any(|known| known.covers(*span)) && !effects::has_registers(*span);
    let (mut may_stray, mut retries) = (identity.is_verified(), if identity.is_verified() { RETRIES } else { 0 });
    let (mut earlier_deadlocks, mut batches) = (Vec::new(), 1);
    let mut same_flaws = 0;
    let mut watch = Watch::begin(kernel, inspector, &readout);
    loop {
        ram.add_batch(readout.runs().to_vec());
        let mut survey = kernel.survey(&ram, image);
        let asked = ram.take_asked();
        // A damaged link can lead to what cannot be read.
        let mut read = asked.structures.iter().filter(|&&it| Some(it) != kernel.tick() && readout.bytes(it).is_some());
        let is_same = survey.flaw.is_some() && stuck(&readout.look).is_none() && read.all(|&it| ram.is_unchanged(it));
        same_flaws = if is_same { same_flaws + 1 } else { 0 };
        survey.is_damaged = same_flaws >= READINGS_OF_DAMAGE && identity.is_verified();
        let allowed = |spans: Vec<Span>, may_stray: bool| -> Vec<Span> {
            spans.into_iter().filter(|span| is_known(span) || may_stray && may_be_ram(*span)).collect()
        };
        let missed = allowed(asked.missed, may_stray);
        // The first batch is too long for its lists to count as one moment's.
        let is_complete = batches > 1 && missed.is_empty();
        // A ring that is only an effect of reading a running system would not show twice.
        let (deadlocks, new_deadlocks): (Vec<_>, Vec<_>) =
            survey.deadlocks().into_iter().partition(|ring| earlier_deadlocks.contains(ring));
        let is_settled = survey.flaw.is_none() && new_deadlocks.is_empty();
        if batches == BATCH_LIMIT || is_complete && (is_settled || retries == 0) {
            let mut believed = asked.structures;
            believed.retain(|&span| readout.bytes(span).is_some());
            let mut verdict =
                believes_together(inspector, &readout, &believed).and(verify::tasks_agree(&survey, false));
            if !is_complete {
                let because = format!("the tasks were not all read in {BATCH_LIMIT} passes");
                verdict = Verdict::unverified(because, "Call save_dump, and list the tasks of the dump.");
            }
            let (mut core, mut stall) = (stuck(&readout.look), None);
            if core.is_none()
                && survey.started
                && identity.is_verified()
                && let Some((found, last_reading)) = watch.conclude(inspector).await?
            {
                core = Some(found.describe(inspector.exception_name(found.handler).await?));
                (stall, verdict) = (Some(found), verdict.and(last_reading));
            }
            let identity = inspector.unless_replaced(inspector.unless_lapsed(identity)).await;
            return Ok(Surveyed { survey, ram, deadlocks, core, stall, identity, verdict });
        }
        retries -= usize::from(is_complete);
        earlier_deadlocks = [deadlocks, new_deadlocks].concat();
        structures.extend(asked.structures);
        stacks.extend(asked.stacks);
        watch.pause().await;
        readout = loop {
            let rest = [allowed(stacks.clone(), may_stray), allowed(missed.clone(), may_stray)].concat();
            match read_in_order(inspector, allowed(structures.clone(), may_stray), rest).await {
                // A link that was read in mid-change can lead anywhere.
                Err(failure) if failure.kind == ErrorKind::ReadFailed && may_stray => may_stray = false,
                outcome => break outcome?,
            }
        };
        watch.add(inspector, &readout);
        batches += 1;
    }
}

/// The structures come first, so that the kernel has the least time to change them.
async fn read_in_order(inspector: &mut Source, structures: Vec<Span>, rest: Vec<Span>) -> Result<Readout, Failure> {
    let mut reads = inspector.clear(&fitting(Span::merge(structures, GAP))).await?;
    reads.extend(inspector.clear(&fitting(Span::merge(rest, 0))).await?);
    inspector.read_cleared(reads).await
}

/// An empty list is mostly zeros, which alone would be doubted while the idle task sleeps.
fn believes_together(inspector: &Source, readout: &Readout, spans: &[Span]) -> Verdict {
    let runs = readout.runs().iter().map(|run| run.span());
    inspector.believes(readout, &runs.filter(|run| spans.iter().any(|&span| run.covers(span))).collect::<Vec<_>>())
}

fn stuck(look: &Look) -> Option<String> {
    let fault = look.exceptions.iter().flatten().find(|exception| exception.is_fault());
    match (look.state(), fault) {
        (CoreState::LockedUp, _) => Some("The core is locked up; locate_fault says where.".into()),
        (_, Some(fault)) => Some(format!("The core is in the {fault} handler; locate_fault says why.")),
        (CoreState::Halted, None) => Some("The core is halted.".into()),
        _ => None,
    }
}

/// As many of `spans` as one batch should read.
fn fitting(spans: Vec<Span>) -> Vec<Span> {
    let (mut room, mut taken) = (BYTES_LIMIT, Vec::<Span>::new());
    for span in spans.into_iter().filter(|span| !effects::has_registers(*span)) {
        let counted: u32 = taken.iter().filter(|earlier| span.covers(**earlier)).map(|earlier| earlier.len).sum();
        if let Some(rest) = room.checked_sub(span.len.saturating_sub(counted)) {
            room = rest;
            taken.push(span);
        }
    }
    taken
}
