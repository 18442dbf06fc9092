//! Tasks, in terms that fit any kernel.

use crate::program::image::Run;
use crate::program::stack::Registers;

#[derive(Debug, Default)]
pub struct Survey {
    pub tasks: Vec<Task>,
    pub started: bool,
    pub tick: Option<u64>,
    /// The first way in which the kernel's structures contradict each other.
    pub flaw: Option<String>,
}

#[derive(Debug)]
pub struct Task {
    /// Of its control block.
    pub address: u32,
    pub name: String,
    pub state: State,
    pub priority: u64,
    /// Its own priority, while it has inherited another.
    pub base_priority: Option<u64>,
    pub wait: Option<Wait>,
    /// `None` for a wait with no time-out.
    pub wakes_at_tick: Option<u64>,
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
    /// On the list at this address, of no kind that was recognised.
    Other(u32),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Object {
    pub address: u32,
    /// The name that the kernel has for it.
    pub name: Option<String>,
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
