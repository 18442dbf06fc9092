//! Zephyr on one core.

mod layout;

use std::collections::BTreeMap;

use self::layout::{Kind, Layout};
use super::fields::text;
use super::stack::{self, NO_FP_STATE};
use super::{Heap, Kernel, Mutex, Object, Queue, Ram, State, Survey, TASK_LIMIT, Task, Wait};
use crate::base::{Failure, Span, hex};
use crate::program::image::{Image, Run};
use crate::program::variables::DebugInfo;

const UNUSED_STACK: u8 = 0xAA;
/// With CONFIG_STACK_SENTINEL, this lies below the fill.
const SENTINEL: [u8; 4] = [0xF0; 4];
/// Timers and delayed work are among the time-outs.
const LIST_LIMIT: usize = 512;

const DUMMY: u64 = 1;
const PENDING: u64 = 1 << 1;
/// Sleeping or not yet started, and suspended. Older versions use the second for a sleep.
const STOPPED: u64 = 1 << 2 | 1 << 4;
const DEAD: u64 = 1 << 3;

const NO_MONITOR: &str = "A waiting thread whose k_thread is no variable of its own may be missing. \
                          Set CONFIG_THREAD_MONITOR to list all.";
const FILES: &str = "sched.c mutex.c sem.c msg_q.c queue.c poll.c events.c condvar.c pipe.c mem_slab.c kheap.c \
                     work.c thread.c thread_entry.c init.c swap.c kswap.h kernel.h kernel_arch_func.h \
                     asm_inline_gcc.h cmsis_gcc.h";

pub struct Zephyr(Layout);

/// One pass over the kernel's structures.
struct Pass<'a> {
    layout: &'a Layout,
    ram: &'a Ram,
    survey: Survey,
    threads: BTreeMap<u32, &'a [u8]>,
    /// What it means to be in each known wait queue.
    waits: BTreeMap<u32, Wait>,
    /// The tick at which each time-out ends, by the address of its link.
    timeouts: BTreeMap<u32, u64>,
    /// The priority that each owner of a mutex had when it took it.
    own_priorities: Vec<(u32, i64)>,
}

impl Zephyr {
    pub fn of(names: &DebugInfo) -> Result<Self, Failure> {
        Layout::of(names).map(Self)
    }
}

impl<'a> Pass<'a> {
    /// The links of a doubly linked list, as far as each points back at the one before.
    fn list(&mut self, head: u32) -> Vec<u32> {
        let links = |at: u32| stack::words::<2>(self.ram.structure(Span::new(at, 8))?, 0);
        let (mut met, mut at) = (Vec::new(), head);
        while let Some([next, _]) = links(at).filter(|_| met.len() < LIST_LIMIT) {
            // Before the kernel starts, a list is all zeros.
            let is_unset = next == 0 && at == head && !self.survey.started;
            if !is_unset && (next == 0 || links(next).is_none_or(|[_, previous]| previous != at)) {
                break;
            }
            if is_unset || next == head {
                return met;
            }
            met.push(next);
            at = next;
        }
        self.survey.note_flaw(format!("the list at {} is not whole", hex(head)));
        met
    }

    /// `None` for a variable in which no thread was created, and for the one that stands in during the boot.
    fn add_thread(&mut self, address: u32) -> Option<&'a [u8]> {
        let fields = &self.layout.thread;
        let bytes = (address != 0).then(|| self.ram.structure(Span::new(address, fields.size)))??;
        (fields.psp.pointer(bytes) != 0 && fields.state.number(bytes) & DUMMY == 0).then_some(())?;
        if self.threads.len() == TASK_LIMIT && !self.threads.contains_key(&address) {
            self.survey.note_flaw(format!("there are over {TASK_LIMIT} threads, which is the most that are read"));
            return None;
        }
        self.threads.insert(address, bytes);
        Some(bytes)
    }

    fn add_queued(&mut self, head: u32) -> Vec<u32> {
        let offset = self.layout.thread.node.offset();
        let threads = self.list(head).into_iter().map(|node| node.wrapping_sub(offset));
        threads.filter(|&thread| self.add_thread(thread).is_some()).collect()
    }

    fn add_monitored(&mut self, first: Span) {
        let mut at = self.ram.number(first).unwrap_or_default() as u32;
        while at != 0 {
            let thread = (!self.threads.contains_key(&at)).then(|| self.add_thread(at)).flatten();
            let Some((thread, next)) = thread.zip(self.layout.thread.next) else {
                return self.survey.note_flaw(format!("the thread list at {} is not whole", hex(first.start)));
            };
            at = next.pointer(thread);
        }
    }

    fn add_threads(&mut self, current: u32) {
        let layout = self.layout;
        match layout.monitor {
            Some(first) => self.add_monitored(first),
            None => {
                self.survey.gap = Some(NO_MONITOR);
                for variable in &layout.threads {
                    self.add_thread(variable.address);
                }
            }
        }
        self.survey.started = self.add_thread(current).is_some();
        if !self.survey.started && !self.threads.is_empty() && self.survey.tick > Some(0) {
            self.survey.note_flaw("the running thread is not a sound one".into());
        }
        if let Some(head) = layout.run_queue {
            self.add_queued(head);
        }
        for (address, thread) in self.threads.clone() {
            let queue = layout.thread.pended_on.pointer(thread);
            let is_queued = layout.waits_in_lists && queue != 0 && layout.thread.state.number(thread) & PENDING != 0;
            if is_queued && !self.add_queued(queue).contains(&address) {
                self.survey.note_flaw(format!("the thread at {} is not in the queue that it waits in", hex(address)));
            }
        }
    }

    fn add_timeouts(&mut self) -> Option<()> {
        let ((link, ticks), mut tick) = (self.layout.thread.timeout?, self.survey.tick.unwrap_or_default());
        let offset = ticks.offset().checked_sub(link.offset())?;
        for node in self.list(self.layout.timeouts?.start) {
            tick = tick.wrapping_add(self.ram.number(Span::new(node.checked_add(offset)?, ticks.size()))?);
            self.timeouts.insert(node, tick);
        }
        Some(())
    }

    /// Each that has been initialised, with the address of its wait queue and its two members.
    fn objects(&self, kind: &Option<Kind>) -> Vec<(Object, u32, [u64; 2])> {
        let Some(kind) = kind else { return Vec::new() };
        let read = |object: &Object| {
            let bytes = self.ram.structure(Span::new(object.address, kind.size))?;
            let (queue, members) = (kind.wait_queue.offset(), kind.members.map(|member| member.number(bytes)));
            let is_set_up = kind.wait_queue.bytes(bytes).iter().any(|&byte| byte != 0);
            is_set_up.then(|| (object.clone(), object.address.wrapping_add(queue), members))
        };
        kind.variables.iter().filter_map(read).collect()
    }

    fn add_objects(&mut self) {
        let layout = self.layout;
        for (object, waiters, [items, capacity]) in self.objects(&layout.queues) {
            let queue = Queue { object, items, capacity };
            self.waits.insert(waiters, queue.wait(items > 0));
            self.survey.queues.push(queue);
        }
        for (object, waiters, [owner, priority]) in self.objects(&layout.mutexes) {
            let mutex = Mutex::new(object, owner as u32);
            self.own_priorities.push((owner as u32, (priority as i8).into()));
            self.waits.insert(waiters, mutex.wait());
            self.survey.mutexes.push(mutex);
        }
        for (object, waiters, _) in self.objects(&layout.semaphores) {
            self.waits.insert(waiters, Wait::Semaphore(object));
        }
        for (object, waiters, [statistics, bytes]) in self.objects(&layout.heaps) {
            self.waits.insert(waiters, Wait::Memory(object.clone()));
            let free = layout.heap_free.filter(|_| statistics != 0).and_then(|free| {
                self.ram.number(Span::new((statistics as u32).checked_add(free.offset())?, free.size()))
            });
            let (object, bytes) = (Some(object), Some(bytes));
            self.survey.heaps.extend(free.map(|free_bytes| Heap { object, free_bytes, least_free_bytes: None, bytes }));
        }
    }

    fn name(&self, address: u32, thread: &[u8]) -> String {
        let given = self.layout.thread.name.map(|name| text(name.bytes(thread))).filter(|name| !name.is_empty());
        let variable = self.layout.threads.iter().find(|it| it.address == address).and_then(|it| it.name.as_deref());
        given.unwrap_or_else(|| match variable {
            Some("z_main_thread") => "main".into(),
            Some("z_idle_threads") => "idle".into(),
            Some(name) => format!("{:.48}", name.trim_start_matches("_k_thread_obj_")),
            None => hex(address),
        })
    }

    fn task(&self, address: u32, thread: &[u8], is_current: bool, image: &Image) -> Task {
        let fields = &self.layout.thread;
        let (bits, queue) = (fields.state.number(thread), fields.pended_on.pointer(thread));
        let wakes =
            fields.timeout.and_then(|(link, _)| self.timeouts.get(&address.wrapping_add(link.offset())).copied());
        let (state, wait) = match () {
            () if bits & DEAD != 0 => (State::Deleted, None),
            () if bits & PENDING != 0 => (State::Blocked, self.waits.get(&queue).cloned().or(Some(Wait::Other(queue)))),
            () if wakes.is_some() => (State::Blocked, Some(Wait::Delay)),
            () if bits & STOPPED != 0 => (State::Suspended, None),
            () if is_current => (State::Running, None),
            () => (State::Ready, None),
        };
        let (top, priority) = (fields.psp.pointer(thread), i64::from(fields.priority.number(thread) as i8));
        let bounds = fields.stack.map(|(start, size)| (start.pointer(thread), size.pointer(thread)));
        let end = bounds.and_then(|(start, size)| start.checked_add(size));
        let context = |used: Run| {
            let has_fp = fields.exc_return.is_some_and(|low_byte| low_byte.pointer(thread) & NO_FP_STATE == 0);
            let saved = stack::words(thread, fields.saved_r4.offset() as usize / 4)?;
            Some((stack::registers(&used, 0, has_fp, saved, image)?, used))
        };
        let unused = |(start, _): (u32, u32)| {
            let guard = if self.ram.at_hand(Span::word(start)) == Some(&SENTINEL) { 4 } else { 0 };
            stack::unused(start.checked_add(guard)?, top, UNUSED_STACK, self.ram)
        };
        let own_priority = self.own_priorities.iter().filter(|(owner, _)| *owner == address).map(|(_, own)| *own).max();
        let has_context = !is_current && state != State::Deleted;
        Task {
            address,
            name: self.name(address, thread),
            state,
            priority,
            base_priority: own_priority.filter(|&own| own > priority),
            wakes_at_tick: wakes.filter(|_| wait.is_some()),
            wait,
            holds: Vec::new(),
            stack_base: bounds.map_or(top, |(start, _)| start),
            stack_bytes: bounds.map(|(_, size)| size),
            least_free_bytes: bounds.and_then(unused),
            context: has_context.then(|| stack::in_use(top, end, self.ram)).flatten().and_then(context),
        }
    }
}

impl Kernel for Zephyr {
    fn name(&self) -> &'static str {
        "Zephyr"
    }

    fn is_disputed_by(&self, other: &DebugInfo) -> bool {
        Layout::of(other).is_ok_and(|theirs| theirs != self.0)
    }

    fn survey(&self, ram: &Ram, image: &Image) -> Survey {
        let layout = &self.0;
        let mut pass = Pass {
            layout,
            ram,
            survey: Survey { tick: layout.tick.and_then(|it| ram.number(it)), counts_down: true, ..Survey::default() },
            threads: BTreeMap::new(),
            waits: BTreeMap::new(),
            timeouts: BTreeMap::new(),
            own_priorities: Vec::new(),
        };
        let current = ram.number(layout.current).unwrap_or_default() as u32;
        pass.add_threads(current);
        pass.add_timeouts();
        pass.add_objects();
        let tasks = pass.threads.iter().map(|(&at, thread)| pass.task(at, thread, at == current, image)).collect();
        Survey { tasks, ..pass.survey }.completed()
    }

    fn owns_file(&self, name: &str) -> bool {
        FILES.split(' ').any(|file| file == name)
    }

    fn tick(&self) -> Option<Span> {
        self.0.tick
    }

    /// That is its default.
    fn is_tickless(&self) -> bool {
        true
    }

    fn no_fill_note(&self) -> &'static str {
        "No stack has the kernel's fill. Set CONFIG_INIT_STACKS and CONFIG_THREAD_STACK_INFO."
    }
}
