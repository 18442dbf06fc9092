use serde_json::{Map, Value, json};

use super::prelude::*;
use super::shared::{RunningElf, SourceArgs, SourceReport};
use crate::base::{Span, hex};
use crate::ops::inspect::{self, Naming, Surveyed};
use crate::program::dump::Dump;
use crate::program::rtos::{self, Heap, Kernel, Mutex, Object, Queue, State, Task, Wait};
use crate::program::stack::{Frame, Memory, Registers, Unwinder};
use crate::program::variables::source_name;
use crate::reports::files::bulk_file;
use crate::session::Readable;

pub const TOOL: Tool = Tool {
    name: "list_tasks",
    description: "List FreeRTOS, ThreadX or Zephyr tasks without halting: waits, lines, stacks, queues, mutexes, heap, \
                  deadlocks.",
    effect: Effect::ReadOnly,
    body: body!(run: Args => Report),
};

arguments! {
    struct Args {
        /// Default: the last one.
        elf_path: RunningElf,
        source: SourceArgs,
    }
}

report! {
    struct Report {
        /// The kernel that was found.
        kernel: Option<String>,
        /// `started` or `not started`.
        scheduler: Option<&'static str>,
        /// The kernel's tick count.
        tick: Option<Value>,
        /// Why no task may be running: a fault, a halt, a stopped tick or an interrupt that does not end.
        core_note: Option<String>,
        /// Each ring of tasks that wait for each other's mutexes.
        deadlocks: Vec<Value>,
        /// The tasks that have come close to the end of their stacks.
        low_on_stack: Vec<String>,
        /// Why no task has a figure for its stack.
        stack_note: Option<&'static str>,
        /// Each task with its state, priority, what it waits for, where, and its least free stack.
        tasks: Vec<Value>,
        /// The same, if the target was not seen to run this ELF.
        decoded_with_this_elf: Vec<Value>,
        /// How many more there are.
        tasks_not_shown: usize,
        /// A file with all of them.
        tasks_file: Option<String>,
        /// Why there may be more tasks than these.
        tasks_note: Option<&'static str>,
        /// Each queue with its fill.
        queues: Vec<Value>,
        /// Each mutex, with its owner if it has one.
        mutexes: Vec<Value>,
        /// The free bytes of the kernel's heap, or of each of its pools.
        heaps: Vec<Value>,
        /// How many more queues, mutexes and heaps there are.
        objects_not_shown: usize,
        source: SourceReport,
    }
}

const TASKS_SHOWN: usize = 32;
const OBJECTS_SHOWN: usize = 16;
const CALLERS_SHOWN: usize = 3;
const FRAME_LIMIT: usize = 24;
/// Less than an interrupt and a task switch push, with no floating-point state.
const LOW_STACK: u32 = 72;

async fn run(session: &Session, args: &Args, report: &mut Report) -> Result<Verdict, Failure> {
    let program = args.elf_path.needed(session).await?;
    let kernel = rtos::detect(program.names().await?)?;
    let mut source = args.source.open(session, Some(program.clone()), Naming::USUAL, &mut report.source).await?;
    let surveyed = inspect::survey(&mut source, &program, &*kernel).await?;

    let view = View {
        surveyed: &surveyed,
        kernel: &*kernel,
        unwinder: program.unwinder()?,
        symbols: program.image.data_symbols(),
        dump: source.target.dump().map(|saved| &saved.dump),
    };
    report.kernel = Some(kernel.name().into());
    let mut tasks: Vec<&Task> = surveyed.survey.tasks.iter().collect();
    tasks.sort_by_key(|task| (std::cmp::Reverse(surveyed.survey.urgency(task)), &task.name));
    let mut rows: Vec<Value> = tasks.iter().map(|task| view.task(task)).collect();
    if rows.len() > TASKS_SHOWN {
        report.tasks_file = bulk_file(&session.host.settings, "tasks.json", json!(rows).to_string().as_bytes());
        report.tasks_not_shown = rows.drain(TASKS_SHOWN..).count();
    }
    if surveyed.identity.is_verified() {
        view.report_findings(report);
        view.report_objects(report);
        report.tasks = rows;
    } else {
        report.decoded_with_this_elf = rows;
    }
    drop(view);
    Ok(surveyed.identity.and(surveyed.verdict))
}

struct View<'a> {
    surveyed: &'a Surveyed,
    kernel: &'a dyn Kernel,
    unwinder: Unwinder<'a>,
    symbols: Vec<(String, Span)>,
    dump: Option<&'a Dump>,
}

impl View<'_> {
    fn report_findings(&self, report: &mut Report) {
        let Surveyed { survey, deadlocks, core, .. } = self.surveyed;
        report.scheduler = Some(if survey.started { "started" } else { "not started" });
        (report.tick, report.core_note) = (survey.tick.map(Value::from), core.clone());
        report.deadlocks =
            deadlocks.iter().map(|ring| ring.iter().map(|&task| self.task_name(task)).collect()).collect();
        let low = survey.tasks.iter().filter(|task| task.least_free_bytes.is_some_and(|free| free < LOW_STACK));
        report.low_on_stack = low.map(|task| task.name.clone()).take(TASKS_SHOWN).collect();
        if !survey.tasks.is_empty() && survey.tasks.iter().all(|task| task.least_free_bytes.is_none()) {
            report.stack_note = Some(self.kernel.no_fill_note());
        }
        report.tasks_note = survey.gap;
    }

    fn report_objects(&self, report: &mut Report) {
        let survey = &self.surveyed.survey;
        let queue = |it: &Queue| json!({"object": self.object(&it.object), "items": format!("{} of {}", it.items, it.capacity)});
        let mutex = |it: &Mutex| {
            row([
                ("object", json!(self.object(&it.object))),
                ("held_by", json!(it.holder.map(|task| self.task_name(task)))),
            ])
        };
        let heap = |it: &Heap| {
            row([
                ("object", json!(it.object.as_ref().map(|object| self.object(object)))),
                ("free_bytes", json!(it.free_bytes)),
                ("least_free_bytes", json!(it.least_free_bytes)),
                ("bytes", json!(it.bytes)),
            ])
        };
        // Those that can be holding something up come first.
        let (mut queues, mut mutexes) = (Vec::from_iter(&survey.queues), Vec::from_iter(&survey.mutexes));
        queues.sort_by_key(|queue| queue.items < queue.capacity);
        mutexes.sort_by_key(|mutex| mutex.holder.is_none());
        report.queues = queues.into_iter().take(OBJECTS_SHOWN).map(queue).collect();
        report.mutexes = mutexes.into_iter().take(OBJECTS_SHOWN).map(mutex).collect();
        report.heaps = survey.heaps.iter().take(OBJECTS_SHOWN).map(heap).collect();
        let counts = [survey.queues.len(), survey.mutexes.len(), survey.heaps.len()];
        report.objects_not_shown = counts.iter().map(|count| count.saturating_sub(OBJECTS_SHOWN)).sum();
    }

    fn task(&self, task: &Task) -> Value {
        let mut row = Map::new();
        let mut put = |name: &str, value: Value| row.extend((!value.is_null()).then(|| (name.to_owned(), value)));
        put("name", json!(task.name));
        let is_interrupted = task.state == State::Running && self.surveyed.stall.is_some_and(|it| it.handler.is_some());
        put("state", json!(if is_interrupted { "interrupted" } else { task.state.name() }));
        put("priority", json!(task.priority));
        put("base_priority", json!(task.base_priority));
        put("waits_for", json!(task.wait.as_ref().map(|wait| self.wait(wait))));
        put("wakes_at_tick", json!(task.wakes_at_tick));
        let holds: Vec<String> = task.holds.iter().take(OBJECTS_SHOWN).map(|mutex| self.object(mutex)).collect();
        put("holds", json!(Some(holds).filter(|holds| !holds.is_empty())));

        let frames = self.frames(task);
        let file_name = |frame: &Frame| frame.place.file.as_deref()?.rsplit(['/', '\\']).next().map(str::to_owned);
        let is_own = |frame: &Frame| file_name(frame).is_some_and(|name| !self.kernel.owns_file(&name));
        let own = frames.iter().position(is_own).unwrap_or(0);
        // The kernel's own function that calls every task says nothing.
        let end = frames.iter().rposition(is_own).map_or(frames.len(), |last| last + 1);
        let mut places = frames.iter().take(end).skip(own).map(|frame| match file_name(frame) {
            Some(file) => crate::program::stack::Place { file: Some(file), ..frame.place.clone() }.to_string(),
            None => frame.place.to_string(),
        });
        put("in", json!(own.checked_sub(1).and_then(|call| frames.get(call)?.place.function.as_ref())));
        put("at", json!(places.next()));
        let mut callers: Vec<String> = places.by_ref().take(CALLERS_SHOWN).collect();
        callers.extend(places.next().map(|_| "...".to_owned()));
        put("called_from", json!(Some(callers).filter(|callers| !callers.is_empty())));

        put("least_free_stack_bytes", json!(task.least_free_bytes));
        put("stack_bytes", json!(task.stack_bytes));
        put("tcb", json!(hex(task.address)));
        row.into()
    }

    /// The registers of the running task are in the core, so only a dump has them.
    fn frames(&self, task: &Task) -> Vec<Frame> {
        let mut memory = Memory::default();
        let registers = match (&task.context, self.dump) {
            (Some((registers, stack)), _) => {
                memory.add(stack.address, &stack.bytes);
                *registers
            }
            (None, Some(dump)) if task.state == State::Running => {
                dump.memory.runs().iter().for_each(|run| memory.add(run.address, &run.bytes));
                Registers::from_named(dump.registers.named())
            }
            _ => return Vec::new(),
        };
        let mut frames = self.unwinder.unwind(&registers, &memory, FRAME_LIMIT).frames;
        // Handlers are not the task's, and in the middle of a switch the stack is still another's.
        let in_thread = |frame: &Frame| frame.registers.xpsr.is_some_and(|xpsr| xpsr & 0x1FF == 0);
        frames.drain(..frames.iter().position(in_thread).unwrap_or(frames.len()));
        let owner_of =
            |sp: u32| self.surveyed.survey.tasks.iter().map(|task| task.stack_base).filter(|&base| base <= sp).max();
        let is_its_stack = frames.first().and_then(|frame| owner_of(frame.registers.sp()?)) == Some(task.stack_base);
        if task.context.is_some() || is_its_stack { frames } else { Vec::new() }
    }

    fn wait(&self, wait: &Wait) -> Value {
        match wait {
            Wait::Delay => json!({"kind": "delay"}),
            Wait::Notification => json!({"kind": "notification"}),
            Wait::Mutex { object, holder } => {
                let holder = (*holder != 0).then(|| self.task_name(*holder));
                json!({"kind": "mutex", "object": self.object(object), "held_by": holder})
            }
            Wait::Semaphore(object) => json!({"kind": "semaphore", "object": self.object(object)}),
            Wait::Queue { object, to_send, items, capacity } => json!({
                "kind": if *to_send { "room in queue" } else { "item from queue" },
                "object": self.object(object),
                "items": format!("{items} of {capacity}"),
            }),
            Wait::Events { object, bits } => {
                json!({"kind": "event bits", "object": self.object(object), "bits": format!("{bits:#X}")})
            }
            Wait::Memory(object) => json!({"kind": "memory", "object": self.object(object)}),
            Wait::Other(list) => {
                // A list in the kernel's heap is in an object of its own.
                let is_around = |span: Span| span.contains(*list) && !self.kernel.usual_places().contains(&span);
                let around = self.symbols.iter().find(|(_, span)| is_around(*span));
                let inside = around.and_then(|(name, _)| source_name(name).pop());
                row([("kind", json!("unknown")), ("list", json!(hex(*list))), ("inside", json!(inside))])
            }
        }
    }

    fn task_name(&self, address: u32) -> String {
        self.surveyed.survey.task_at(address).map_or_else(|| hex(address), |task| task.name.clone())
    }

    fn object(&self, object: &Object) -> String {
        object.label(&self.symbols, &self.surveyed.ram)
    }
}

/// An object of the members that have a value.
fn row<const N: usize>(members: [(&str, Value); N]) -> Value {
    members.into_iter().filter(|(_, value)| !value.is_null()).collect()
}
