//! What a kernel's tasks show: a deadlock, a task that starves others, a stack that has run over.

use std::time::Duration;

use super::{Case, State};
use crate::base::{ErrorKind, Failure, hex, sentence};
use crate::ops::inspect::{self, Program, Surveyed};
use crate::program::rtos::{self, Heap, Kernel, Object, State as TaskState, Survey, Task, Wait};
use crate::program::stack::{Memory, Unwinder};
use crate::session::{Readable, trace_unit};
use crate::verify::{self, Verdict};

/// Between the readings that must all find a task ready and unmoved.
const STARVING_PAUSES_MS: [u64; 3] = [130, 370, 500];
const FRAMES_SEARCHED: usize = 16;
const TASKS_NAMED: usize = 4;

impl Case<'_> {
    /// A verdict in place of the earlier one, if the tasks show what the core alone did not.
    pub(super) async fn examine_tasks(&mut self) -> Result<Option<Verdict>, Failure> {
        let Some(program) = self.program.clone() else { return Ok(None) };
        let Ok(kernel) = rtos::detect(program.names().await?) else { return Ok(None) };
        let is_first = self.found.findings.is_empty();
        let surveyed = match inspect::survey(self.source, &program, &*kernel).await {
            Err(failure) if failure.kind == ErrorKind::Cancelled => return Err(failure),
            Err(failure) => return Ok(is_first.then(|| Verdict::unchecked("the tasks could not be read", failure))),
            Ok(surveyed) => surveyed,
        };
        let starved = if is_first { self.starved(&program, &*kernel, &surveyed).await? } else { None };
        let words = Words { surveyed: &surveyed, kernel: &*kernel, program: &program, unwinder: program.unwinder()? };
        let mut stoppages: Vec<String> = surveyed.deadlocks.iter().map(|ring| words.deadlock(ring)).collect();
        stoppages.extend(starved.map(|starved| words.starvation(&starved)));
        // The core has been examined already, so only a stall that it did not show is news.
        stoppages.extend(surveyed.core.clone().filter(|_| is_first && surveyed.stall.is_some()));
        let mut harms: Vec<String> = surveyed.survey.tasks.iter().filter_map(overflow).take(TASKS_NAMED).collect();
        let damage = verify::tasks_agree(&surveyed.survey, false);
        harms.extend(damage.shortfall().filter(|_| surveyed.survey.is_damaged).map(sentence));
        drop(words);
        self.found.notes.extend(surveyed.survey.heaps.iter().find_map(nearly_full));

        let (is_stopped, is_harmed) = (!stoppages.is_empty(), !harms.is_empty());
        self.found.findings.extend(stoppages.into_iter().chain(harms));
        Ok(match () {
            () if !is_first => None,
            () if is_stopped => {
                (self.found.state, self.found.stack) = (State::Stuck, Default::default());
                Some(surveyed.verdict)
            }
            () if is_harmed => Some(self.troubled()),
            // A busy kernel changes its lists faster than a probe reads them.
            () if surveyed.survey.flaw.is_some() && !self.source.is_dump() => {
                self.found.notes.push("The task lists kept changing, so a deadlock could be missed.".into());
                None
            }
            () => Some(surveyed.verdict).filter(|verdict| !verdict.is_verified() && surveyed.survey.started),
        })
    }

    async fn starved(
        &mut self,
        program: &Program,
        kernel: &dyn Kernel,
        first: &Surveyed,
    ) -> Result<Option<Starved>, Failure> {
        let Some((hog, mut victims)) = left_waiting(&first.survey) else { return Ok(None) };
        for pause in STARVING_PAUSES_MS.map(Duration::from_millis) {
            let Some(call) = self.source.target.board().map(|board| board.call()) else { return Ok(None) };
            call.allow(pause);
            call.pause(pause).await?;
            let later = inspect::survey(self.source, program, kernel).await?.survey;
            let Some((_, still)) = left_waiting(&later).filter(|(running, _)| *running == hog) else { return Ok(None) };
            let context =
                |survey: &Survey, task| survey.task_at(task)?.context.as_ref().map(|(registers, _)| *registers);
            victims.retain(|&task| still.contains(&task) && context(&first.survey, task) == context(&later, task));
            if victims.is_empty() {
                return Ok(None);
            }
        }
        let look = self.source.read(&[]).await?.look;
        let Some(board) = self.source.target.board() else { return Ok(None) };
        let pc = trace_unit::look_sampling(board, &look, 0).await?.pc_samples.first().copied();
        Ok(Some(Starved { hog, victims, pc }))
    }
}

struct Starved {
    hog: u32,
    victims: Vec<u32>,
    /// A sample of where the core is.
    pc: Option<u32>,
}

/// The running task, and the ready ones that are less urgent. To leave the idle task no time is no fault.
fn left_waiting(survey: &Survey) -> Option<(u32, Vec<u32>)> {
    let running = survey.tasks.iter().find(|task| task.state == TaskState::Running).filter(|_| survey.started)?;
    let is_left = |task: &&Task| {
        task.state == TaskState::Ready
            && survey.urgency(task) < survey.urgency(running)
            && !task.name.eq_ignore_ascii_case("idle")
    };
    let left: Vec<u32> = survey.tasks.iter().filter(is_left).map(|task| task.address).collect();
    (!left.is_empty()).then_some((running.address, left))
}

/// A heap can be sized just so, and then this is no fault.
fn nearly_full(heap: &Heap) -> Option<String> {
    let (free, bytes) = (heap.free_bytes, heap.bytes?);
    (free < bytes / 10).then(|| format!("The kernel's heap has only {free} of {bytes} bytes free, as after a leak."))
}

fn overflow(task: &Task) -> Option<String> {
    let (name, base) = (&task.name, task.stack_base);
    let bounds = match task.stack() {
        Some(stack) => format!("of {} bytes at {stack}", stack.len),
        None => format!("that ends at {}", hex(base)),
    };
    (task.least_free_bytes == Some(0))
        .then(|| format!("Task {name:?} has likely overflowed its stack {bounds}: none of the kernel's fill is left."))
}

struct Words<'a> {
    surveyed: &'a Surveyed,
    kernel: &'a dyn Kernel,
    program: &'a Program,
    unwinder: Unwinder<'a>,
}

impl Words<'_> {
    /// Each task of `ring` holds what the one before it waits for.
    fn deadlock(&self, ring: &[u32]) -> String {
        let tasks: Vec<&Task> = ring.iter().filter_map(|&task| self.surveyed.survey.task_at(task)).collect();
        let wanted = |task: &Task| match &task.wait {
            Some(Wait::Mutex { object, .. }) => self.object(object),
            _ => "a mutex".to_owned(),
        };
        let before = tasks.iter().cycle().skip(tasks.len().saturating_sub(1));
        let parts = tasks.iter().zip(before).take(TASKS_NAMED).map(|(task, before)| {
            format!("task {:?} holds {} and waits for {}{}", task.name, wanted(before), wanted(task), self.place(task))
        });
        format!("Deadlock, with no time-out: {}.", parts.collect::<Vec<_>>().join("; "))
    }

    fn starvation(&self, Starved { hog, victims, pc }: &Starved) -> String {
        let survey = &self.surveyed.survey;
        let name = |&task: &u32| survey.task_at(task).map(|it| format!("{:?} (priority {})", it.name, it.priority));
        let victims: Vec<String> = victims.iter().filter_map(name).take(TASKS_NAMED).collect();
        let held =
            survey.task_at(*hog).and_then(|hog| hog.holds.first()).map(|it| format!(", holding {}", self.object(it)));
        let place = pc.map(|pc| format!(", lately in {}", self.unwinder.place(pc).brief()));
        format!(
            "Task {} likely starves {}: for a second it had the core at every reading{}{}, while those were ready and did not run.",
            name(hog).unwrap_or_default(),
            victims.join(", "),
            place.unwrap_or_default(),
            held.unwrap_or_default(),
        )
    }

    /// Where the task's own code called the kernel.
    fn place(&self, task: &Task) -> String {
        let Some((registers, stack)) = &task.context else { return String::new() };
        let mut memory = Memory::default();
        memory.add(stack.address, &stack.bytes);
        let is_own = |file: &str| file.rsplit(['/', '\\']).next().is_some_and(|name| !self.kernel.owns_file(name));
        let frames = self.unwinder.unwind(registers, &memory, FRAMES_SEARCHED).frames;
        let own = frames.iter().find(|frame| frame.place.file.as_deref().is_some_and(is_own));
        own.map(|frame| format!(" in {}", frame.place.brief())).unwrap_or_default()
    }

    fn object(&self, object: &Object) -> String {
        object.label(&self.program.image.data_symbols(), &self.surveyed.ram)
    }
}
