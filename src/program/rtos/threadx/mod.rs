//! ThreadX on one core. The numbers are those of its `tx_api.h`.

mod layout;

use self::layout::{Layout, Ring};
use super::stack::{self, S16_TO_S31};
use super::{Heap, Kernel, Mutex, OBJECT_LIMIT, Object, Queue, Ram, State, Survey, Task, Wait};
use crate::base::{Failure, Span, hex};
use crate::cortexm::Exception;
use crate::program::image::{Image, Run};
use crate::program::stack::Registers;
use crate::program::variables::DebugInfo;

const UNUSED_STACK: u8 = 0xEF;
const INITIALIZING: u64 = 0xF0F0_F0F0;
const WAIT_FOREVER: u64 = 0xFFFF_FFFF;

const READY: u64 = 0;
const COMPLETED: u64 = 1;
const TERMINATED: u64 = 2;
const SUSPENDED: u64 = 3;
const SLEEP: u64 = 4;
const QUEUE: u64 = 5;
const SEMAPHORE: u64 = 6;
const EVENT_FLAG: u64 = 7;
const BLOCK_MEMORY: u64 = 8;
const BYTE_MEMORY: u64 = 9;
const MUTEX: u64 = 13;

pub struct ThreadX(Layout);

/// One pass over the kernel's structures.
struct Pass<'a> {
    layout: &'a Layout,
    ram: &'a Ram,
    image: &'a Image,
    survey: Survey,
}

impl ThreadX {
    pub fn of(names: &DebugInfo) -> Result<Self, Failure> {
        Layout::of(names).map(Self)
    }
}

impl<'a> Pass<'a> {
    fn object<const N: usize>(&self, ring: &Ring<N>, address: u32) -> Option<(Object, &'a [u8])> {
        let bytes = (address != 0 && address.is_multiple_of(4))
            .then(|| self.ram.structure(Span::new(address, ring.size)))??;
        let name = || self.ram.name_at(ring.name.pointer(bytes), self.image);
        (ring.id.pointer(bytes) == ring.mark).then(|| (Object { address, name: name() }, bytes))
    }

    /// A sound ring closes after as many objects as the kernel counts.
    fn walk<const N: usize>(&mut self, ring: &Ring<N>) -> Vec<(Object, &'a [u8])> {
        let (first, count) = (self.ram.number(ring.first).unwrap_or_default() as u32, self.ram.number(ring.count));
        let (mut at, mut met) = (first, Vec::<(Object, &[u8])>::new());
        while met.len() < OBJECT_LIMIT && met.iter().all(|(object, _)| object.address != at) {
            let Some((object, bytes)) = self.object(ring, at) else { break };
            at = ring.next.pointer(bytes);
            met.push((object, bytes));
        }
        if count > Some(OBJECT_LIMIT as u64) {
            let kind = ring.kind;
            self.survey.note_flaw(format!("the {kind} list has over {OBJECT_LIMIT} entries, the most that are read"));
        } else if at != first || count != Some(met.len() as u64) {
            self.survey.note_flaw(format!("the {} list at {} is not whole", ring.kind, hex(ring.first.start)));
        }
        met
    }

    fn pairs(&mut self, ring: &Option<Ring<2>>) -> Vec<(Object, [u64; 2])> {
        let Some(ring) = ring else { return Vec::new() };
        let with_members = |(object, bytes)| (object, ring.members.map(|member| member.number(bytes)));
        self.walk(ring).into_iter().map(with_members).collect()
    }

    fn add_objects(&mut self) {
        for (object, [items, capacity]) in self.pairs(&self.layout.queues) {
            self.survey.queues.push(Queue { object, items, capacity });
        }
        for (object, [takings, owner]) in self.pairs(&self.layout.mutexes) {
            self.survey.mutexes.push(Mutex::new(object, if takings > 0 { owner as u32 } else { 0 }));
        }
        for (object, [free_bytes, bytes]) in self.pairs(&self.layout.byte_pools) {
            let (object, bytes) = (Some(object), Some(bytes));
            self.survey.heaps.push(Heap { object, free_bytes, least_free_bytes: None, bytes });
        }
    }

    fn wait(&self, state: u64, thread: &[u8]) -> Option<Wait> {
        let (layout, survey) = (self.layout, &self.survey);
        let address = layout.thread.waits_on.pointer(thread);
        let object = |ring: &Option<Ring<0>>| Some(self.object(ring.as_ref()?, address)?.0);
        Some(match state {
            SLEEP => Wait::Delay,
            // Receivers wait only at an empty queue, and senders at a full one.
            QUEUE => survey.queues.iter().find(|it| it.object.address == address).map(|it| it.wait(it.items > 0))?,
            MUTEX => survey.mutexes.iter().find(|it| it.object.address == address)?.wait(),
            SEMAPHORE => Wait::Semaphore(object(&layout.semaphores)?),
            EVENT_FLAG => {
                Wait::Events { object: object(&layout.events)?, bits: layout.thread.wanted_bits.number(thread) }
            }
            BLOCK_MEMORY => Wait::Memory(object(&layout.block_pools)?),
            BYTE_MEMORY => Wait::Memory(self.object(layout.byte_pools.as_ref()?, address)?.0),
            _ => return None,
        })
    }

    /// A timer's count goes down only once for each turn of the wheel, so its slot says the rest.
    fn wakes_at(&self, thread: &[u8], next_slot: Option<u64>) -> Option<u64> {
        let (fields, (wheel, _)) = (&self.layout.thread, self.layout.wheel?);
        let left = Some(fields.ticks_left.number(thread)).filter(|&left| left != 0 && left != WAIT_FOREVER)?;
        let (slot, slots) = (fields.timer_slot.pointer(thread), u64::from(wheel.len / 4));
        let later_turns = left.saturating_sub(slots);
        let ticks = match slot {
            0 => left,
            _ if wheel.contains(slot) => {
                let ahead = (i64::from(slot) - i64::from(next_slot? as u32)).checked_rem_euclid(wheel.len.into())?;
                later_turns.saturating_add(ahead as u64 / 4 + 1)
            }
            _ => later_turns,
        };
        Some(self.survey.tick?.wrapping_add(ticks) & WAIT_FOREVER)
    }

    fn task(&self, object: Object, thread: &[u8], is_current: bool, next_slot: Option<u64>) -> Task {
        let fields = &self.layout.thread;
        let (state, wait) = match fields.state.number(thread) {
            READY if is_current => (State::Running, None),
            READY => (State::Ready, None),
            COMPLETED | TERMINATED => (State::Deleted, None),
            SUSPENDED => (State::Suspended, None),
            state @ SLEEP..=MUTEX => {
                (State::Blocked, self.wait(state, thread).or(Some(Wait::Other(fields.waits_on.pointer(thread)))))
            }
            _ => (State::Unknown, None),
        };
        let (base, top) = (fields.stack.pointer(thread), fields.top_of_stack.pointer(thread));
        let (size, priority) = (fields.stack_size.pointer(thread), fields.priority.number(thread) as i64);
        let has_context = !is_current && state != State::Deleted;
        let used = has_context.then(|| stack::in_use(top, base.checked_add(size), self.ram)).flatten();
        Task {
            address: object.address,
            name: object.name.unwrap_or_else(|| hex(object.address)),
            state,
            priority,
            base_priority: fields.own_priority.map(|own| own.number(thread) as i64).filter(|&own| own != priority),
            wakes_at_tick: wait.as_ref().and_then(|_| self.wakes_at(thread, next_slot)),
            wait,
            holds: Vec::new(),
            stack_base: base,
            stack_bytes: Some(size),
            least_free_bytes: stack::unused(base, top, UNUSED_STACK, self.ram),
            context: used.and_then(|used| Some((saved_registers(&used, self.image)?, used))),
        }
    }
}

/// The port pushes R4 to R11, then S16 to S31 if the FPU was used, and then EXC_RETURN.
fn saved_registers(used: &Run, image: &Image) -> Option<Registers> {
    let has_fp = stack::has_fp_state(used, 0)?;
    let r4_at = 1 + if has_fp { S16_TO_S31 } else { 0 };
    stack::registers(used, r4_at + 8, has_fp, stack::words(&used.bytes, r4_at)?, image)
}

impl Kernel for ThreadX {
    fn name(&self) -> &'static str {
        "ThreadX"
    }

    fn is_disputed_by(&self, other: &DebugInfo) -> bool {
        Layout::of(other).is_ok_and(|theirs| theirs != self.0)
    }

    fn survey(&self, ram: &Ram, image: &Image) -> Survey {
        let layout = &self.0;
        let (tick, next_slot) =
            (layout.tick.and_then(|it| ram.number(it)), layout.wheel.and_then(|it| ram.number(it.1)));
        let current = ram.number(layout.current).unwrap_or_default() as u32;
        let is_set_up = ram.number(layout.system_state).is_some_and(|state| state < INITIALIZING);
        let mut pass = Pass { layout, ram, image, survey: Survey { tick, counts_down: true, ..Survey::default() } };
        let threads = pass.walk(&layout.threads);
        pass.add_objects();
        pass.survey.started = is_set_up && !threads.is_empty();
        for (object, bytes) in threads {
            let is_current = object.address == current;
            pass.survey.tasks.push(pass.task(object, bytes, is_current, next_slot));
        }
        if current != 0 && pass.survey.task_at(current).is_none() {
            pass.survey.note_flaw("the running thread is on no list".into());
        }
        pass.survey.completed()
    }

    fn owns_file(&self, name: &str) -> bool {
        name.starts_with("tx_") || name.starts_with("txe_")
    }

    fn tick(&self) -> Option<Span> {
        self.0.tick
    }

    fn is_tickless(&self) -> bool {
        self.0.is_tickless
    }

    fn idles_in(&self) -> Option<Exception> {
        Some(Exception::PEND_SV)
    }

    fn no_fill_note(&self) -> &'static str {
        "No stack has the kernel's fill. Build without TX_DISABLE_STACK_FILLING."
    }
}
