//! Where FreeRTOS keeps what, from DWARF alone: every offset depends on its version and configuration.

use crate::base::{ErrorKind, Failure, Span};
use crate::program::variables::{DebugInfo, Resolution, Type, Variable};

/// No structure of the kernel comes near this, even with newlib's state in it.
const STRUCTURE_LIMIT: u32 = 16 << 10;
const PRIORITY_LIMIT: u32 = 1024;

/// A member of a structure.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Field(Span);

impl Field {
    /// `paths` are its names in different versions, with a `.` before an inner member.
    fn of(ty: &Type, paths: &[&str]) -> Result<Self, Failure> {
        let follow = |path: &&str| {
            let (offset, ty) = path.split('.').try_fold((0u32, ty.clone()), |(base, ty), name| {
                let (offset, inner) = ty.member(name).ok()?;
                Some((base.checked_add(offset)?, inner))
            })?;
            Some(Span::new(offset, ty.size()?)).filter(|span| span.len > 0 && span.end() <= STRUCTURE_LIMIT.into())
        };
        let lacking = || unknown_layout(format!("{} has no `{}`", ty.name(), paths.join("` or `")));
        paths.iter().find_map(follow).map(Self).ok_or_else(lacking)
    }

    pub fn offset(self) -> u32 {
        self.0.start
    }

    pub fn bytes(self, structure: &[u8]) -> &[u8] {
        structure.get(self.0.start as usize..self.0.end() as usize).unwrap_or_default()
    }

    pub fn number(self, structure: &[u8]) -> u64 {
        number(self.bytes(structure))
    }

    pub fn pointer(self, structure: &[u8]) -> u32 {
        self.number(structure) as u32
    }

    /// The value with every bit set.
    pub fn most(self) -> u64 {
        u64::MAX >> (64 - 8 * self.0.len.min(8))
    }
}

pub fn number(bytes: &[u8]) -> u64 {
    bytes.iter().take(8).rev().fold(0, |number, byte| number << 8 | u64::from(*byte))
}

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
    pub heap: Option<Span>,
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
        let variable = |name: &str| match names.resolve(name).or_else(|_| names.resolve(&format!("tasks.c::{name}"))) {
            Ok(Resolution::Located(variable)) => Ok(variable),
            _ => Err(unknown_layout(format!("`{name}` is missing or has no type"))),
        };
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

fn size_of(ty: &Type) -> Result<u32, Failure> {
    let size = ty.size().filter(|size| (1..=STRUCTURE_LIMIT).contains(size));
    size.ok_or_else(|| unknown_layout(format!("{} has no likely size", ty.name())))
}

fn unknown_layout(problem: String) -> Failure {
    Failure::new(ErrorKind::NoType, format!("the layout of FreeRTOS is not in this ELF: {problem}"))
        .next("Build the kernel's sources with -g.")
}
