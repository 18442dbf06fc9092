//! The task that a kernel has on the core, and where its stack lies.

use super::{Memory, Namer, Unwinder};
use crate::base::{ErrorKind, Failure, word_of};
use crate::svd::RegisterMap;

/// The kernel's variable, and under it the task's name, the lowest address of its stack, and the highest.
const KERNELS: [(&str, [&str; 3]); 3] = [
    ("pxCurrentTCB", ["->pcTaskName", "->pxStack", "->pxEndOfStack"]),
    ("_tx_thread_current_ptr", ["->tx_thread_name[0]", "->tx_thread_stack_start", "->tx_thread_stack_end"]),
    ("_kernel", [".cpus[0].current->name", ".cpus[0].current->stack_info.start", ""]),
];

pub struct RunningTask {
    pub name: String,
    pub base: u32,
    /// Not every kernel records it.
    pub end: Option<u32>,
}

impl RunningTask {
    pub fn of(unwinder: &Unwinder<'_>, memory: &Memory) -> Option<Self> {
        let (names, functions) = (unwinder.names()?, unwinder.functions()?);
        let (root, [name, base, end]) = KERNELS.into_iter().find(|(root, _)| functions.address_of(root).is_some())?;
        let ram = unwinder.ram();
        // Before the kernel starts, or after an overflow, its pointer can be anything.
        let read = |span| ram.iter().any(|ram| ram.covers(span)).then(|| memory.bytes(span))?;
        let find = |member: &str| {
            let path = Some(format!("{root}{member}")).filter(|_| !member.is_empty())?;
            let or_failure = |span| read(span).ok_or_else(|| Failure::new(ErrorKind::ReadFailed, "not read"));
            Some(names.resolve(&path).ok()?.finish(or_failure).ok()?.span())
        };
        let word = |member| read(find(member)?).as_deref().map(word_of);
        let name = Namer::new(unwinder, &RegisterMap::default(), memory).text(find(name)?.start)?;
        Some(Self { name, base: word(base)?, end: word(end) })
    }
}
