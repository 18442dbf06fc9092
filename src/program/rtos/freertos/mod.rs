//! FreeRTOS on one core.

mod context;
mod heap;
mod layout;
mod objects;
mod wait;

use std::collections::BTreeMap;

use self::layout::Layout;
use super::fields::{Field, text};
use super::{Kernel, Ram, State, Survey, TASK_LIMIT, Task, Wait, several_cores, stack};
use crate::base::{Failure, Span, hex};
use crate::program::image::Image;
use crate::program::variables::DebugInfo;

const UNUSED_STACK: u8 = 0xA5;
const FILES: [&str; 11] = [
    "tasks.c",
    "queue.c",
    "list.c",
    "event_groups.c",
    "stream_buffer.c",
    "port.c",
    "portasm.c",
    "portmacro.h",
    "portmacrocommon.h",
    "cmsis_os.c",
    "cmsis_os2.c",
];

pub struct FreeRtos(Layout);

/// The control blocks found so far, by address.
type Blocks<'a> = BTreeMap<u32, &'a [u8]>;

impl FreeRtos {
    pub fn find(names: &DebugInfo) -> Result<Option<Self>, Failure> {
        if names.span_of("pxCurrentTCBs").is_ok() {
            return Err(several_cores("FreeRTOS"));
        }
        names.span_of("pxCurrentTCB").is_ok().then(|| Layout::of(names).map(Self)).transpose()
    }

    /// Every list that a task's state item can be on.
    fn state_lists(&self) -> impl Iterator<Item = u32> {
        let Layout { ready, delayed, suspended, deleted, list, .. } = &self.0;
        let others = delayed.iter().chain(suspended).chain(deleted).map(|span| span.start);
        (ready.start..=ready.last()).step_by(list.size as usize).chain(others)
    }

    /// Adds the tasks on the list at `address`, and returns how many if it is sound. It is walked
    /// from both ends, which checks each link, and finds what lies behind a broken one.
    fn walk<'a>(&self, address: u32, ram: &'a Ram, blocks: &mut Blocks<'a>) -> Option<usize> {
        let (layout, item) = (&self.0.list, &self.0.tcb.state_item);
        let list = ram.structure(Span::new(address, layout.size))?;
        let end = address.wrapping_add(layout.end.offset());
        let mut follow = |from: Field, link: Field| {
            let (mut at, mut met) = (from.pointer(list), Vec::new());
            while at != end {
                let task = at.checked_sub(item.whole.offset()).filter(|task| !met.contains(task))?;
                let tcb = self.block(task, ram).filter(|_| blocks.len() < TASK_LIMIT || blocks.contains_key(&task))?;
                blocks.insert(task, tcb);
                met.push(task);
                at = (item.container.pointer(tcb) == address).then(|| link.pointer(tcb))?;
            }
            Some(met)
        };
        let (forwards, backwards) = (follow(layout.first, item.next), follow(layout.last, item.previous));
        let (forwards, backwards) = (forwards?, backwards?);
        let is_sound = forwards.iter().eq(backwards.iter().rev()) && layout.count.number(list) == forwards.len() as u64;
        is_sound.then_some(forwards.len())
    }

    /// A control block names itself as the owner of its items.
    fn block<'a>(&self, address: u32, ram: &'a Ram) -> Option<&'a [u8]> {
        let tcb = &self.0.tcb;
        let bytes = address.is_multiple_of(4).then(|| ram.structure(Span::new(address, tcb.size)))??;
        [&tcb.state_item, &tcb.event_item].iter().all(|item| item.owner.pointer(bytes) == address).then_some(bytes)
    }

    /// The control blocks in the heap, for when the lists do not lead to them all.
    fn strays(&self, ram: &Ram) -> Vec<u32> {
        let tcb = &self.0.tcb;
        let names_itself = |&at: &u32| {
            let owns = |bytes| [&tcb.state_item, &tcb.event_item].iter().all(|item| item.owner.pointer(bytes) == at);
            ram.at_hand(Span::new(at, tcb.size)).is_some_and(owns) && !self.0.is_freed(at, ram)
        };
        let words = self.0.heap.into_iter().flat_map(|heap| (heap.start.next_multiple_of(4)..heap.last()).step_by(4));
        words.filter(names_itself).take(TASK_LIMIT).collect()
    }

    fn task(&self, address: u32, tcb: &[u8], is_running: bool, ram: &Ram, image: &Image) -> Task {
        let (layout, fields) = (&self.0, &self.0.tcb);
        let list = fields.state_item.container.pointer(tcb);
        let is_on = |span: &Span| span.contains(list);
        let is_delayed = layout.delayed.iter().any(is_on);
        let woken = fields.event_item.container.pointer(tcb) == layout.pending.start;
        let (state, wait) = match () {
            () if is_running => (State::Running, None),
            () if woken || is_on(&layout.ready) => (State::Ready, None),
            () if is_delayed => (State::Blocked, layout.wait_of(tcb, ram, image).or(Some(Wait::Delay))),
            // A wait with no time-out is kept on the list of suspended tasks.
            () if layout.suspended.iter().any(is_on) => match layout.wait_of(tcb, ram, image) {
                Some(wait) => (State::Blocked, Some(wait)),
                None => (State::Suspended, None),
            },
            () if layout.deleted.iter().any(is_on) => (State::Deleted, None),
            () => (State::Unknown, None),
        };
        let (base, top) = (fields.stack.pointer(tcb), fields.top_of_stack.pointer(tcb));
        let end = fields.end_of_stack.map(|end| end.pointer(tcb).saturating_add(4)).filter(|&end| end > base);
        let used = (!is_running).then(|| stack::in_use(top, end, ram)).flatten();
        let priority = fields.priority.number(tcb) as i64;
        Task {
            address,
            name: text(fields.name.bytes(tcb)),
            state,
            priority,
            base_priority: fields.base_priority.map(|base| base.number(tcb) as i64).filter(|&base| base != priority),
            wakes_at_tick: (is_delayed && wait.is_some()).then(|| fields.state_item.value.number(tcb)),
            wait,
            holds: Vec::new(),
            stack_base: base,
            stack_bytes: end.map(|end| end - base),
            least_free_bytes: stack::unused(base, top, UNUSED_STACK, ram),
            context: used.and_then(|stack| Some((context::saved_registers(&stack, image)?, stack))),
        }
    }
}

impl Kernel for FreeRtos {
    fn name(&self) -> &'static str {
        "FreeRTOS"
    }

    fn is_disputed_by(&self, other: &DebugInfo) -> bool {
        Layout::of(other).is_ok_and(|theirs| theirs != self.0)
    }

    fn usual_places(&self) -> Vec<Span> {
        self.0.heap.into_iter().collect()
    }

    fn survey(&self, ram: &Ram, image: &Image) -> Survey {
        let layout = &self.0;
        let variable = |span: Span| ram.number(span);
        let (current, count, running) =
            (variable(layout.current), variable(layout.task_count), variable(layout.running));
        let mut survey =
            Survey { started: running > Some(0), tick: layout.tick.and_then(variable), ..Survey::default() };
        survey.heaps.extend(layout.heap(ram));
        // The lists are set up with the first task.
        if (current, count, running) == (Some(0), Some(0), Some(0)) {
            return survey;
        }
        let (mut blocks, mut listed) = (Blocks::new(), 0);
        for list in self.state_lists() {
            match self.walk(list, ram, &mut blocks) {
                Some(tasks) => listed += tasks as u64,
                None => drop(survey.flaw.get_or_insert(format!("the task list at {} is not whole", hex(list)))),
            }
        }
        let current = current.unwrap_or_default() as u32;
        if count > Some(TASK_LIMIT as u64) {
            survey.flaw = Some(format!("the kernel counts over {TASK_LIMIT} tasks, which is the most that are read"));
        } else if count != Some(listed) {
            let count = count.unwrap_or_default();
            survey.flaw.get_or_insert(format!("the lists have {listed} tasks, and the kernel counts {count}"));
        } else if survey.started && !blocks.contains_key(&current) {
            survey.flaw.get_or_insert("the running task is on no list".into());
        }
        let is_short = count.is_some_and(|count| count > blocks.len() as u64 && count <= TASK_LIMIT as u64);
        let unlisted = if is_short { self.strays(ram) } else { Vec::new() };
        blocks.extend(unlisted.into_iter().chain([current]).filter_map(|at| Some((at, self.block(at, ram)?))));
        let task = |(&at, tcb): (&u32, &&[u8])| self.task(at, tcb, survey.started && at == current, ram, image);
        survey.tasks = blocks.iter().map(task).collect();
        let symbols = image.data_symbols();
        layout.add_objects(&mut survey, &symbols, ram, image);
        layout.add_stack_sizes(&mut survey.tasks, &symbols, ram);
        survey.completed()
    }

    fn tick(&self) -> Option<Span> {
        self.0.tick
    }

    fn is_tickless(&self) -> bool {
        self.0.is_tickless
    }

    fn no_fill_note(&self) -> &'static str {
        "No stack has the kernel's fill. Set INCLUDE_uxTaskGetStackHighWaterMark to 1."
    }

    fn owns_file(&self, name: &str) -> bool {
        FILES.contains(&name)
    }
}
