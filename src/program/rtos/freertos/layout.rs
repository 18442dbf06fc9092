//! Where FreeRTOS keeps what, from DWARF alone: every offset depends on its version and configuration.

use crate::base::{Failure, Span};
use crate::program::rtos::fields::{Field, STRUCTURE_LIMIT, located, size_of, unknown_layout};
use crate::program::variables::{DebugInfo, Type, Variable};

const PRIORITY_LIMIT: u32 = 1024;

#[derive(PartialEq)]
pub struct Lists {
    pub size: u32,
    pub count: Field,
    pub end: Field,
    pub end_value: Field,
    pub first: Field,
    pub last: Field,
}

/// A list item inside a task's control block. Offsets count from the start of the block.
#[derive(PartialEq)]
pub struct Item {
    pub whole: Field,
    pub value: Field,
    pub next: Field,
    pub previous: Field,
    pub owner: Field,
    pub container: Field,
}

#[derive(PartialEq)]
pub struct Tcb {
    pub size: u32,
    pub top_of_stack: Field,
    pub state_item: Item,
    pub event_item: Item,
    pub priority: Field,
    pub base_priority: Option<Field>,
    pub stack: Field,
    pub end_of_stack: Option<Field>,
    pub name: Field,
    pub notify_state: Option<Field>,
}

#[derive(PartialEq)]
pub struct Queue {
    pub size: u32,
    pub head: Field,
    pub holder: Option<Field>,
    pub senders: Field,
    pub receivers: Field,
    pub items: Field,
    pub capacity: Field,
    pub item_size: Field,
}

#[derive(PartialEq)]
pub struct Registry {
    pub span: Span,
    pub entry_size: u32,
    pub name: Field,
    pub handle: Field,
}

#[derive(PartialEq)]
pub struct Layout {
    pub current: Span,
    pub task_count: Span,
    pub running: Span,
    pub tick: Option<Span>,
    pub is_tickless: bool,
    pub heap: Option<Span>,
    pub heap_free: Option<Span>,
    pub heap_least_free: Option<Span>,
    /// Null until the first allocation, in the heaps that mark their blocks as taken.
    pub heap_end: Option<Span>,
    /// One list for each priority.
    pub ready: Span,
    pub delayed: [Span; 2],
    pub pending: Span,
    pub suspended: Option<Span>,
    pub deleted: Option<Span>,
    pub list: Lists,
    pub tcb: Tcb,
    pub queue: Option<Queue>,
    /// The list of waiting tasks in an event group.
    pub event_waiters: Option<Field>,
    pub registry: Option<Registry>,
}

impl Layout {
    pub fn of(names: &DebugInfo) -> Result<Self, Failure> {
        let variable =
            |name: &str| located(names, name).or_else(|lack| located(names, &format!("tasks.c::{name}")).or(Err(lack)));
        let span = |name: &str| variable(name).map(|variable| variable.span());
        let (current, ready) = (variable("pxCurrentTCB")?, variable("pxReadyTasksLists")?);
        let list = ready.ty().element().filter(|_| ready.ty().array_len().is_some_and(|len| len <= PRIORITY_LIMIT));
        let list = list.ok_or_else(|| unknown_layout("`pxReadyTasksLists` is no array of lists".into()))?;
        let named = |types: &[&str]| types.iter().find_map(|name| names.type_named(name).ok());
        let events = named(&["struct EventGroupDef_t", "EventGroup_t"]);
        Ok(Self {
            current: current.span(),
            task_count: span("uxCurrentNumberOfTasks")?,
            running: span("xSchedulerRunning")?,
            tick: span("xTickCount").ok(),
            heap: names.span_of("ucHeap").ok(),
            is_tickless: names.has_function("vTaskStepTick") || names.has_function("vPortSuppressTicksAndSleep"),
            heap_free: span("xFreeBytesRemaining").ok(),
            heap_least_free: span("xMinimumEverFreeBytesRemaining").ok(),
            heap_end: span("pxEnd").ok(),
            ready: ready.span(),
            delayed: [span("xDelayedTaskList1")?, span("xDelayedTaskList2")?],
            pending: span("xPendingReadyList")?,
            suspended: span("xSuspendedTaskList").ok(),
            deleted: span("xTasksWaitingTermination").ok(),
            list: lists(list)?,
            tcb: tcb(&names.pointee(current.ty())?)?,
            queue: named(&["struct QueueDefinition", "Queue_t"]).and_then(|ty| queue(&ty).ok()),
            event_waiters: events.and_then(|ty| Field::of(&ty, &["xTasksWaitingForBits"]).ok()),
            registry: variable("xQueueRegistry").ok().and_then(|table| registry(&table)),
        })
    }
}

fn lists(ty: &Type) -> Result<Lists, Failure> {
    let field = |path| Field::of(ty, &[path]);
    Ok(Lists {
        size: size_of(ty)?,
        count: field("uxNumberOfItems")?,
        end: field("xListEnd")?,
        end_value: field("xListEnd.xItemValue")?,
        first: field("xListEnd.pxNext")?,
        last: field("xListEnd.pxPrevious")?,
    })
}

fn tcb(ty: &Type) -> Result<Tcb, Failure> {
    let field = |path| Field::of(ty, &[path]);
    let item = |name: &str| {
        let inner = |member: &str| Field::of(ty, &[&format!("{name}.{member}")]);
        Ok::<_, Failure>(Item {
            whole: Field::of(ty, &[name])?,
            value: inner("xItemValue")?,
            next: inner("pxNext")?,
            previous: inner("pxPrevious")?,
            owner: inner("pvOwner")?,
            container: inner("pvContainer").or_else(|_| inner("pxContainer"))?,
        })
    };
    Ok(Tcb {
        size: size_of(ty)?,
        top_of_stack: field("pxTopOfStack")?,
        state_item: item("xGenericListItem").or_else(|_| item("xStateListItem"))?,
        event_item: item("xEventListItem")?,
        priority: field("uxPriority")?,
        base_priority: field("uxBasePriority").ok(),
        stack: field("pxStack")?,
        end_of_stack: field("pxEndOfStack").ok(),
        name: field("pcTaskName")?,
        notify_state: Field::of(ty, &["ucNotifyState", "eNotifyState"]).ok(),
    })
}

fn queue(ty: &Type) -> Result<Queue, Failure> {
    let field = |path| Field::of(ty, &[path]);
    Ok(Queue {
        size: size_of(ty)?,
        head: field("pcHead")?,
        holder: Field::of(ty, &["u.xSemaphore.xMutexHolder", "pcTail"]).ok(),
        senders: field("xTasksWaitingToSend")?,
        receivers: field("xTasksWaitingToReceive")?,
        items: field("uxMessagesWaiting")?,
        capacity: field("uxLength")?,
        item_size: field("uxItemSize")?,
    })
}

fn registry(table: &Variable) -> Option<Registry> {
    let entry = table.ty().element().filter(|_| table.span().len <= STRUCTURE_LIMIT)?;
    let (name, handle) = (Field::of(entry, &["pcQueueName"]).ok()?, Field::of(entry, &["xHandle"]).ok()?);
    Some(Registry { span: table.span(), entry_size: size_of(entry).ok()?, name, handle })
}
