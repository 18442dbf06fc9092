//! Tasks, in terms that fit any kernel.

use super::Ram;
use crate::base::{Span, hex, word_of};
use crate::program::image::Run;
use crate::program::stack::Registers;
use crate::program::variables::source_name;

#[derive(Debug, Default)]
pub struct Survey {
    pub tasks: Vec<Task>,
    pub queues: Vec<Queue>,
    pub mutexes: Vec<Mutex>,
    pub heaps: Vec<Heap>,
    /// A lower number is a more urgent priority.
    pub counts_down: bool,
    /// Why there may be more tasks than these.
    pub gap: Option<&'static str>,
    pub started: bool,
    pub tick: Option<u64>,
    /// The first way in which the kernel's structures contradict each other.
    pub flaw: Option<String>,
    /// They stayed just so while the core ran, which no change in progress explains.
    pub is_damaged: bool,
}

#[derive(Debug)]
pub struct Task {
    /// Of its control block.
    pub address: u32,
    pub name: String,
    pub state: State,
    pub priority: i64,
    /// Its own priority, while it has inherited another.
    pub base_priority: Option<i64>,
    pub wait: Option<Wait>,
    /// The mutexes that it owns.
    pub holds: Vec<Object>,
    /// `None` for a wait with no time-out.
    pub wakes_at_tick: Option<u64>,
    /// The lowest address of its stack.
    pub stack_base: u32,
    pub stack_bytes: Option<u32>,
    /// `None` if the kernel does not mark unused stack.
    pub least_free_bytes: Option<u32>,
    /// Its registers when it last stopped running, and its stack from there on.
    pub context: Option<(Registers, Run)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum State {
    Running,
    Ready,
    Blocked,
    Suspended,
    Deleted,
    Unknown,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Wait {
    Delay,
    Notification,
    Mutex {
        object: Object,
        holder: u32,
    },
    Semaphore(Object),
    Queue {
        object: Object,
        to_send: bool,
        items: u64,
        capacity: u64,
    },
    Events {
        object: Object,
        bits: u64,
    },
    /// For a pool to have room.
    Memory(Object),
    /// On the list at this address, of no kind that was recognised.
    Other(u32),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Object {
    pub address: u32,
    /// The name that the kernel has for it.
    pub name: Option<String>,
}

#[derive(Debug)]
pub struct Queue {
    pub object: Object,
    pub items: u64,
    pub capacity: u64,
}

#[derive(Debug)]
pub struct Mutex {
    pub object: Object,
    /// The address of a task.
    pub holder: Option<u32>,
}

#[derive(Debug)]
pub struct Heap {
    /// `None` for a kernel's only heap.
    pub object: Option<Object>,
    pub free_bytes: u64,
    pub least_free_bytes: Option<u64>,
    pub bytes: Option<u64>,
}

impl Task {
    /// `None` unless both its ends are known.
    pub fn stack(&self) -> Option<Span> {
        self.stack_bytes.map(|len| Span::between(self.stack_base, u64::from(self.stack_base) + u64::from(len)))
    }
}

impl Queue {
    pub(super) fn wait(&self, to_send: bool) -> Wait {
        Wait::Queue { object: self.object.clone(), to_send, items: self.items, capacity: self.capacity }
    }
}

impl Mutex {
    pub(super) fn new(object: Object, holder: u32) -> Self {
        Self { object, holder: Some(holder).filter(|&holder| holder != 0) }
    }

    pub(super) fn wait(&self) -> Wait {
        Wait::Mutex { object: self.object.clone(), holder: self.holder.unwrap_or_default() }
    }
}

impl Object {
    /// By the kernel's name for it, else by one of `symbols` that holds its handle or is the object itself.
    pub fn label(&self, symbols: &[(String, Span)], ram: &Ram) -> String {
        let is_handle = |span: Span| span.len == 4 && ram.at_hand(span).map(word_of) == Some(self.address);
        let symbol = |test: &dyn Fn(Span) -> bool| source_name(&symbols.iter().find(|(_, span)| test(*span))?.0).pop();
        let is_object = |span: Span| span.start == self.address;
        let name = self.name.clone().or_else(|| symbol(&is_handle)).or_else(|| symbol(&is_object));
        name.map_or_else(|| hex(self.address), |name| format!("{name:.80} ({})", hex(self.address)))
    }
}

impl State {
    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Ready => "ready",
            Self::Blocked => "blocked",
            Self::Suspended => "suspended",
            Self::Deleted => "deleted",
            Self::Unknown => "unknown",
        }
    }
}

impl Survey {
    /// Works out what follows from all tasks and objects together.
    pub(super) fn completed(mut self) -> Self {
        // Some configurations leave new stacks as they are.
        let has_fill = self.tasks.iter().any(|task| task.least_free_bytes > Some(0));
        for task in &mut self.tasks {
            task.least_free_bytes = task.least_free_bytes.filter(|_| has_fill);
            let held = self.mutexes.iter().filter(|mutex| mutex.holder == Some(task.address));
            task.holds = held.map(|mutex| mutex.object.clone()).collect();
        }
        self
    }

    /// Keeps the first flaw.
    pub(super) fn note_flaw(&mut self, flaw: String) {
        self.flaw.get_or_insert(flaw);
    }

    /// Greater for the task that runs first, in any kernel.
    pub fn urgency(&self, task: &Task) -> i64 {
        if self.counts_down { task.priority.saturating_neg() } else { task.priority }
    }

    pub fn task_at(&self, address: u32) -> Option<&Task> {
        self.tasks.iter().find(|task| task.address == address)
    }

    /// Each ring of tasks that wait with no time-out for a mutex that the next one holds.
    pub fn deadlocks(&self) -> Vec<Vec<u32>> {
        let holder_for = |&address: &u32| match self.task_at(address)? {
            Task { state: State::Blocked, wakes_at_tick: None, wait: Some(Wait::Mutex { holder, .. }), .. } => {
                Some(*holder)
            }
            _ => None,
        };
        let ring_from = |task: &Task| {
            let mut chain: Vec<u32> =
                std::iter::successors(Some(task.address), holder_for).take(self.tasks.len() + 1).collect();
            chain.truncate(1 + chain.iter().skip(1).position(|&address| address == task.address)?);
            // Each member finds the same ring; the lowest reports it.
            (chain.iter().min() == Some(&task.address)).then_some(chain)
        };
        self.tasks.iter().filter_map(ring_from).collect()
    }
}
