//! What a fault's memory tells beyond its place: a pointer that was overwritten, a recursion, a stack that ran over.

use std::collections::BTreeMap;

use super::{Frame, Namer, Registers, RunningTask};
use crate::base::{Span, hex, word_of};
use crate::program::thumb;
use crate::program::variables::{Depth, Variable};

/// Variables are searched for a bad pointer only in a program with no more than this.
const DATA_SEARCHED: u32 = 32 << 10;
const STACK_SEARCHED: u32 = 4 << 10;
/// More than any exception pushes.
const LONGEST_FRAME: u32 = 0x100;
/// So many equal return addresses, equally far apart, are a recursion.
const REPEATS: usize = 4;
/// The most padding that is taken to lie between neighbours.
const PADDING: u32 = 8;
const BUFFER_REACH: u32 = 64;
/// How far below its stack a task's pointer is still taken to be that task's.
const OVERSHOOT: u32 = 0x4000;

impl Namer<'_> {
    /// The variable that held `target`, where a call went, and what lies below it.
    pub(super) fn pointer_called(&self, top: &Frame, target: u32) -> Option<String> {
        let call = top.registers.lr().filter(|&lr| self.unwinder.called_through(lr, &top.registers));
        let traced = call.and_then(|lr| self.loaded_before((lr & !1) - 2, &top.registers, |value| value == target));
        let (holder, value) = traced.or_else(|| self.sole_holder(target))?;
        Some(self.account_of(&holder, value))
    }

    /// The same for the pointer through which the instruction of `top` reached `address`.
    pub(super) fn pointer_followed(&self, top: &Frame, address: u32) -> Option<String> {
        let leads_there = |value| address.wrapping_sub(value) < super::fault::NEAR_NULL;
        let (holder, value) = self.loaded_before(top.place.address, &top.registers, leads_there)?;
        Some(self.account_of(&holder, value))
    }

    /// The last pointer variable with a fitting value that the code just before `pc` has loaded.
    fn loaded_before(&self, pc: u32, registers: &Registers, fits: impl Fn(u32) -> bool) -> Option<(Variable, u32)> {
        let ram = self.unwinder.ram();
        let data = |span| ram.iter().any(|ram| ram.covers(span)).then(|| self.memory.bytes(span))?;
        let code = |span| self.unwinder.code(span).map(<[u8]>::to_vec);
        let loads = thumb::loads_before(pc, &registers.core, &code, &data);
        loads.into_iter().rev().find_map(|at| {
            let value = word_of(&data(Span::word(at))?);
            Some((self.pointer_at(at).filter(|_| fits(value))?, value))
        })
    }

    /// For a call whose pointer was loaded too early to be traced. Too many variables are null for that to tell.
    fn sole_holder(&self, target: u32) -> Option<(Variable, u32)> {
        let sections = self.unwinder.static_data().filter(|data| target > 1 && data.len <= DATA_SEARCHED);
        let mut holders = sections.flat_map(|data| self.words(data)).filter(|&(_, word)| word == target);
        let mut pointers = holders.by_ref().filter_map(|(at, _)| self.pointer_at(at)).collect::<Vec<_>>();
        pointers.pop().filter(|_| pointers.is_empty()).map(|holder| (holder, target))
    }

    fn pointer_at(&self, address: u32) -> Option<Variable> {
        self.names()?.part_at(address, Depth::Scalar).filter(|it| it.is_pointer() && it.span().start == address)
    }

    fn account_of(&self, holder: &Variable, value: u32) -> String {
        let (path, start) = (holder.path(), holder.span().start);
        if value == 0 {
            return format!("The pointer came from `{path}`, which is null.");
        }
        let bytes = value.to_le_bytes();
        let is_text = bytes.iter().all(|byte| (b' '..=b'~').contains(byte));
        let as_text =
            if is_text { format!(" (the text {:?})", String::from_utf8_lossy(&bytes)) } else { String::new() };
        let below = |reach: u32| {
            let parts = (1..=reach).filter_map(|back| self.names()?.part_at(start.checked_sub(back)?, Depth::Buffer));
            parts.filter(|part| !part.span().contains(start))
        };
        // Text has come from a buffer, even if it ran over something else first.
        let buffer = below(if is_text { BUFFER_REACH } else { PADDING }).find(|part| part.ty().element().is_some());
        let neighbour = match buffer {
            Some(it) => {
                Some(format!(": it was likely overwritten from `{}`, the {} below it", it.path(), it.type_name()))
            }
            None => below(PADDING).next().map(|it| format!("; just below it lies `{}`", it.path())),
        };
        format!("The pointer came from `{path}`, which holds {}{as_text}{}.", hex(value), neighbour.unwrap_or_default())
    }

    /// What shows that the running task's stack, whose pointer is at `psp`, has overflowed.
    pub fn task_overflow(&self, psp: u32) -> Option<String> {
        let RunningTask { name, base, .. } = RunningTask::of(self.unwinder, self.memory)?;
        let beyond = base.checked_sub(psp).filter(|beyond| (1..OVERSHOOT).contains(beyond))?;
        let victim = self.names()?.name_at(psp).map(|name| format!(", in `{name}`")).unwrap_or_default();
        Some(format!(
            "Stack overflow: task {name:?} has PSP at {}{victim}, {beyond} bytes below the end of its stack at {}.",
            hex(psp),
            hex(base)
        ))
    }

    /// What has filled a stack that overflowed to `sp`. Its frames may be lost, so its words are searched.
    pub fn stack_filler(&self, sp: u32) -> Option<String> {
        let ram = self.unwinder.ram().into_iter().find(|ram| ram.end() > sp.into())?;
        // A read that adjoins the frame below RAM would be joined to it, and fail with it.
        let lowest = if sp < ram.start { ram.start.saturating_add(LONGEST_FRAME) } else { sp };
        let searched = ram.intersection(Span::new(lowest & !3, STACK_SEARCHED))?;
        let links: Vec<(u32, u32)> =
            self.words(searched).filter(|&(_, word)| self.unwinder.follows_call(word)).collect();
        let mut places: BTreeMap<u32, Vec<u32>> = BTreeMap::new();
        links.iter().for_each(|&(at, link)| places.entry(link).or_default().push(at));
        let stride = |found: &[u32]| {
            let even = found.windows(REPEATS).find(|run| run.windows(2).all(|it| it[1] - it[0] == run[1] - run[0]))?;
            Some(even[1] - even[0])
        };
        let repeated = places.iter().filter_map(|(&link, found)| Some((found.len(), link, stride(found)?))).max();
        let call = |link: u32| self.unwinder.place((link & !1) - 1).brief();
        Some(match repeated {
            Some((times, link, stride)) => format!(
                "Runaway recursion: the call in {} is {times} times in the last {} bytes of the stack, {stride} bytes apart.",
                call(link),
                searched.len
            ),
            None => format!(
                "The deepest call found on that stack is in {}, which likely led there.",
                call(links.first()?.1)
            ),
        })
    }

    /// Each with its address, or none while `span` has not been read.
    fn words(&self, span: Span) -> impl Iterator<Item = (u32, u32)> + use<> {
        let span = span.aligned(4);
        let words: Vec<u32> = self.memory.bytes(span).unwrap_or_default().chunks(4).map(word_of).collect();
        (span.start..=span.last()).step_by(4).zip(words)
    }
}
