//! Where ThreadX keeps what.

use crate::base::{Failure, Span};
use crate::program::rtos::fields::{Field, located, size_of};
use crate::program::variables::{DebugInfo, Type};

/// The ring of all created objects of one kind, and `N` members of each.
#[derive(PartialEq)]
pub struct Ring<const N: usize> {
    pub kind: &'static str,
    /// What the kernel writes into `id` while the object exists.
    pub mark: u32,
    pub first: Span,
    pub count: Span,
    pub size: u32,
    pub id: Field,
    pub name: Field,
    pub next: Field,
    pub members: [Field; N],
}

#[derive(PartialEq)]
pub struct Thread {
    pub state: Field,
    pub priority: Field,
    pub own_priority: Option<Field>,
    pub top_of_stack: Field,
    pub stack: Field,
    pub stack_size: Field,
    pub waits_on: Field,
    pub wanted_bits: Field,
    pub ticks_left: Field,
    pub timer_slot: Field,
}

#[derive(PartialEq)]
pub struct Layout {
    pub current: Span,
    pub system_state: Span,
    pub tick: Option<Span>,
    pub is_tickless: bool,
    /// The wheel of timers, and the pointer to its slot for the next tick.
    pub wheel: Option<(Span, Span)>,
    pub threads: Ring<0>,
    pub thread: Thread,
    /// With the items and the capacity.
    pub queues: Option<Ring<2>>,
    /// With the count of takings and the owner.
    pub mutexes: Option<Ring<2>>,
    /// With the free bytes and the size.
    pub byte_pools: Option<Ring<2>>,
    pub block_pools: Option<Ring<0>>,
    pub semaphores: Option<Ring<0>>,
    pub events: Option<Ring<0>>,
}

impl Layout {
    pub fn of(names: &DebugInfo) -> Result<Self, Failure> {
        let span = |name: &str| located(names, name).map(|variable| variable.span());
        let thread = names.pointee(located(names, "_tx_thread_created_ptr")?.ty())?;
        Ok(Self {
            current: span("_tx_thread_current_ptr")?,
            system_state: span("_tx_thread_system_state")?,
            tick: span("_tx_timer_system_clock").ok(),
            is_tickless: names.has_function("tx_low_power_enter"),
            wheel: span("_tx_timer_list").ok().zip(span("_tx_timer_current_ptr").ok()),
            threads: ring(names, "thread", b"THRD", [])?,
            thread: members_of(&thread)?,
            queues: ring(names, "queue", b"QUEU", ["enqueued", "capacity"]).ok(),
            mutexes: ring(names, "mutex", b"MUTE", ["ownership_count", "owner"]).ok(),
            byte_pools: ring(names, "byte_pool", b"BYTE", ["available", "size"]).ok(),
            block_pools: ring(names, "block_pool", b"BLOC", []).ok(),
            semaphores: ring(names, "semaphore", b"SEMA", []).ok(),
            events: ring(names, "event_flags", b"DVDN", []).ok(),
        })
    }
}

fn ring<const N: usize>(
    names: &DebugInfo,
    kind: &'static str,
    mark: &[u8; 4],
    wanted: [&str; N],
) -> Result<Ring<N>, Failure> {
    let first = located(names, &format!("_tx_{kind}_created_ptr"))?;
    let ty = names.pointee(first.ty())?;
    let field = |name: &str| Field::of(&ty, &[&format!("tx_{kind}_{name}"), &format!("tx_{kind}_group_{name}")]);
    let id = field("id")?;
    let mut members = [id; N];
    for (member, name) in members.iter_mut().zip(wanted) {
        *member = field(name)?;
    }
    Ok(Ring {
        kind,
        mark: u32::from_be_bytes(*mark),
        first: first.span(),
        count: located(names, &format!("_tx_{kind}_created_count"))?.span(),
        size: size_of(&ty)?,
        id,
        name: field("name")?,
        next: field("created_next")?,
        members,
    })
}

fn members_of(thread: &Type) -> Result<Thread, Failure> {
    let field = |name: &str| Field::of(thread, &[&format!("tx_thread_{name}")]);
    Ok(Thread {
        state: field("state")?,
        priority: field("priority")?,
        own_priority: field("user_priority").ok(),
        top_of_stack: field("stack_ptr")?,
        stack: field("stack_start")?,
        stack_size: field("stack_size")?,
        waits_on: field("suspend_control_block")?,
        wanted_bits: field("suspend_info")?,
        ticks_left: field("timer.tx_timer_internal_remaining_ticks")?,
        timer_slot: field("timer.tx_timer_internal_list_head")?,
    })
}
