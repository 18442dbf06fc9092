//! Where Zephyr keeps what. By default it has no list of threads or objects, so variables are found by their types.

use crate::base::{Failure, Span};
use crate::program::rtos::fields::{Field, located, size_of};
use crate::program::rtos::{OBJECT_LIMIT, Object, several_cores};
use crate::program::variables::{DebugInfo, Type};

#[derive(PartialEq)]
pub struct Thread {
    pub size: u32,
    /// Its link in the run queue or a wait queue.
    pub node: Field,
    pub pended_on: Field,
    pub state: Field,
    pub priority: Field,
    /// Its link in the list of time-outs, and the ticks between the one before and it.
    pub timeout: Option<(Field, Field)>,
    pub saved_r4: Field,
    pub psp: Field,
    pub exc_return: Option<Field>,
    /// Its start and size.
    pub stack: Option<(Field, Field)>,
    pub name: Option<Field>,
    pub next: Option<Field>,
}

/// The variables of one type, and two members of each.
#[derive(PartialEq)]
pub struct Kind {
    pub variables: Vec<Object>,
    pub size: u32,
    pub wait_queue: Field,
    pub members: [Field; 2],
}

#[derive(PartialEq)]
pub struct Layout {
    pub current: Span,
    /// The first of all threads, with CONFIG_THREAD_MONITOR.
    pub monitor: Option<Span>,
    /// `None` where it is a tree or an array.
    pub run_queue: Option<u32>,
    /// Wait queues can be trees too.
    pub waits_in_lists: bool,
    pub timeouts: Option<Span>,
    pub tick: Option<Span>,
    pub thread: Thread,
    pub threads: Vec<Object>,
    /// With the items and the capacity.
    pub queues: Option<Kind>,
    /// With the owner and its own priority.
    pub mutexes: Option<Kind>,
    pub semaphores: Option<Kind>,
    /// With the address of its statistics, and its size.
    pub heaps: Option<Kind>,
    /// Among those statistics, with CONFIG_SYS_HEAP_RUNTIME_STATS.
    pub heap_free: Option<Field>,
}

impl Layout {
    pub fn of(names: &DebugInfo) -> Result<Self, Failure> {
        if located(names, "_kernel.cpus")?.ty().array_len() > Some(1) {
            return Err(several_cores("Zephyr"));
        }
        let span = |path: &str| located(names, path).ok().map(|variable| variable.span());
        let current = located(names, "_kernel.cpus[0].current")?;
        let thread = names.pointee(current.ty())?;
        let wait_queue = names.pointee(&thread.member("base")?.1.member("pended_on")?.1)?;
        let mut threads = variables_of(names, &thread, 0);
        if let Ok(queue) = names.type_named("struct k_work_q")
            && let Ok((offset, _)) = queue.member("thread")
        {
            threads.extend(variables_of(names, &queue, offset));
        }
        Ok(Self {
            current: current.span(),
            monitor: span("_kernel.threads"),
            run_queue: span("_kernel.ready_q.runq.head").map(|head| head.start),
            waits_in_lists: Field::of(&wait_queue, &["waitq.head"]).is_ok(),
            timeouts: span("timeout_list"),
            tick: span("curr_tick"),
            thread: members_of(&thread)?,
            threads,
            queues: kind(names, "struct k_msgq", ["used_msgs", "max_msgs"]),
            mutexes: kind(names, "struct k_mutex", ["owner", "owner_orig_prio"]),
            semaphores: kind(names, "struct k_sem", ["count", "limit"]),
            heaps: kind(names, "struct k_heap", ["heap.heap", "heap.init_bytes"]),
            heap_free: names.type_named("struct z_heap").and_then(|ty| Field::of(&ty, &["free_bytes"])).ok(),
        })
    }
}

fn members_of(thread: &Type) -> Result<Thread, Failure> {
    let field = |path| Field::of(thread, &[path]);
    let both = |first, second| field(first).ok().zip(field(second).ok());
    Ok(Thread {
        size: size_of(thread)?,
        node: field("base.qnode_dlist")?,
        pended_on: field("base.pended_on")?,
        state: field("base.thread_state")?,
        priority: field("base.prio")?,
        timeout: both("base.timeout.node", "base.timeout.dticks"),
        saved_r4: field("callee_saved.v1")?,
        psp: field("callee_saved.psp")?,
        exc_return: field("arch.mode_exc_return").ok(),
        stack: both("stack_info.start", "stack_info.size"),
        name: field("name").ok(),
        next: field("next_thread").ok(),
    })
}

fn kind(names: &DebugInfo, name: &str, [first, second]: [&str; 2]) -> Option<Kind> {
    let ty = names.type_named(name).ok()?;
    let field = |path| Field::of(&ty, &[path]).ok();
    let (size, wait_queue, members) = (size_of(&ty).ok()?, field("wait_q")?, [field(first)?, field(second)?]);
    Some(Kind { variables: variables_of(names, &ty, 0), size, wait_queue, members })
}

/// What lies at `offset` in each variable of that type, and in each element of an array of it.
fn variables_of(names: &DebugInfo, ty: &Type, offset: u32) -> Vec<Object> {
    let Ok(size) = size_of(ty) else { return Vec::new() };
    let mut found = Vec::new();
    for (name, variable) in names.variables_sized(|len| len % size == 0 && (len / size) as usize <= OBJECT_LIMIT) {
        if variable.ty().element().unwrap_or(variable.ty()).name() != ty.name() {
            continue;
        }
        let (start, count) = (variable.span().start, variable.span().len / size);
        found.extend((0..count).map(|index| Object {
            address: start.wrapping_add(index * size).wrapping_add(offset),
            name: Some(if count > 1 { format!("{name}[{index}]") } else { name.clone() }),
        }));
    }
    found.truncate(OBJECT_LIMIT);
    found
}
