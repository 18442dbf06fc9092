//! Walks from a frame to its caller by the ELF's call-frame information.

use gimli::{BaseAddresses, CfaRule, DebugFrame, LittleEndian, Register, RegisterRule, UnwindContext, UnwindSection};
use object::{Object, ObjectSection};

use super::registers::{LR, PC, SP};
use super::{CallStack, End, ExcReturn, ExceptionFrame, Frame, Memory, Place, Registers};
use crate::base::{Span, word_of};
use crate::cortexm::{Exception, XPSR_THUMB};
use crate::program::code::{Function, Functions};
use crate::program::image::{self, Elf};
use crate::program::variables::DebugInfo;

/// A call may overwrite these.
const SCRATCH: [usize; 5] = [0, 1, 2, 3, 12];
pub(super) const UNREAD: &str = "the stack could not be read there";
const NO_RULES: &str = "the ELF has no call-frame information for the last frame";
const NO_CALL: &str = "the next return address does not follow a call in this ELF";
/// FreeRTOS makes up a return to this for a task's function.
const TASK_EXIT: &str = "prvTaskExitError";

/// Unwinds the stacks of one program. The default knows no program, and gives bare addresses.
#[derive(Default)]
pub struct Unwinder<'a> {
    pub(super) elf: Option<Elf<'a>>,
    functions: Option<Functions>,
    names: Option<&'a DebugInfo>,
    pub(super) is_armv8: bool,
    /// The start of the program's vector table.
    pub(super) vectors: Vec<u32>,
}

impl<'a> Unwinder<'a> {
    pub fn new(elf: &'a [u8], names: &'a DebugInfo) -> Self {
        let elf = Elf::parse(elf).ok();
        Self { functions: elf.as_ref().map(Functions::load), elf, names: Some(names), ..Self::default() }
    }

    /// With the vectors of the fault handlers, those in assembly can be unwound too.
    pub fn with_vectors(self, vectors: Vec<u32>) -> Self {
        Self { vectors, ..self }
    }

    /// On Armv8-M, the length of a secure frame with floating-point state depends on FPCCR.
    pub fn on_armv8(self, is_armv8: bool) -> Self {
        Self { is_armv8, ..self }
    }

    pub fn names(&self) -> Option<&'a DebugInfo> {
        self.names
    }

    pub fn functions(&self) -> Option<&Functions> {
        self.functions.as_ref()
    }

    pub fn function_at(&self, address: u32) -> Option<&Function> {
        self.functions.as_ref()?.at(address)
    }

    /// The ELF's bytes at a run address.
    pub(super) fn code(&self, span: Span) -> Option<&'a [u8]> {
        let index = self.function_at(span.start)?.section;
        let section = self.elf.as_ref()?.section_by_index(index).ok()?;
        section.data_range(span.start.into(), span.len.into()).ok()?
    }

    /// The innermost function and the line of the instruction at `address`.
    pub fn place(&self, address: u32) -> Place {
        self.frames_of(address).into_iter().next().map(|frame| frame.place).unwrap_or_default()
    }

    /// As much of a call stack as an address alone tells: its function, after those inlined there.
    pub fn frames_of(&self, address: u32) -> Vec<Frame> {
        self.frames_at(&Registers::from_named([("PC", address)]), address)
    }

    /// Up to `limit` frames, or a few more where the last has inlined ones.
    pub fn unwind(&self, registers: &Registers, memory: &Memory, limit: usize) -> CallStack {
        let mut stack = CallStack { frames: Vec::new(), exceptions: Vec::new(), end: End::Limit, is_searched: false };
        let (mut registers, mut interrupted, mut is_caller) = (*registers, None, false);
        stack.end = loop {
            let Some(pc) = registers.pc() else { break End::Lost("the PC is not known") };
            if stack.frames.len() >= limit {
                break End::Limit;
            }
            // A call can be the last instruction of its line, block or function.
            let at = (pc & !1).wrapping_sub(is_caller.into());
            let caller = self.caller(&registers, at, is_caller, memory);
            let mut frames = self.frames_at(&registers, at);
            frames.iter_mut().for_each(|frame| frame.cfa = caller.ok().and_then(|caller| caller.sp()));
            frames.iter_mut().take(1).for_each(|frame| frame.interrupted = interrupted.take());
            stack.frames.append(&mut frames);
            if self.is_outermost(at) {
                break End::Outermost;
            }
            let caller = match caller {
                Ok(caller) => caller,
                Err(reason) => break End::Lost(reason),
            };
            let Some(link) = caller.pc() else { break End::Lost(UNREAD) };
            if let Some(exc_return) = ExcReturn::from_lr(link).filter(|_| !in_thread_mode(&registers)) {
                // A handler that left by a jump has no frame of its own.
                let left = self.handler_of(&registers).filter(|handler| !handler.span.contains(at));
                let undeclared = left.and_then(|handler| self.undeclared(handler, None));
                let entry = undeclared.map_or(Ok(caller), |pushed| pushed.undo(&caller, Some(link), memory));
                let read = entry.and_then(|entry| ExceptionFrame::read(exc_return, &entry, self.is_armv8, memory));
                let frame = match read {
                    Ok(frame) => frame,
                    Err(reason) => break End::Lost(reason),
                };
                stack.exceptions.push(frame);
                match frame.stacked {
                    None => break End::Lost("the exception's frame could not be read"),
                    Some(_) if !frame.is_consistent() => break End::Lost("the exception's frame is damaged"),
                    Some(stacked) => (registers, interrupted, is_caller) = (stacked, Some(frame), false),
                }
            } else if link == u32::MAX || self.function_at(link & !1).is_some_and(|f| f.name() == TASK_EXIT) {
                break End::Outermost;
            } else if !self.follows_call(link) {
                break End::Lost(NO_CALL);
            } else if caller.sp() < registers.sp() || is_caller && caller.sp() == registers.sp() {
                break End::Lost("the stack is damaged: the next frame is not above the last");
            } else {
                (registers, is_caller) = (caller, true);
            }
        };
        stack
    }

    /// Whether the ELF tells how much the function at `pc` has pushed by then.
    pub(super) fn knows_depth_at(&self, pc: u32) -> bool {
        let has_rules = |function| self.apply_rules(function, pc, &Registers::default(), &Memory::default()).is_some();
        self.function_at(pc).is_some_and(|function| function.span.start == pc || has_rules(function))
    }

    pub(super) fn initial_sp(&self) -> Option<u32> {
        self.vectors.first().copied()
    }

    /// The RAM that the program uses, which can be read with no fault and no effect.
    pub(super) fn ram(&self) -> Vec<Span> {
        let writable = self.elf.as_ref().map(image::writable_sections).unwrap_or_default();
        image::ram_in_use(&writable, self.initial_sp())
    }

    /// The bytes from `address` to the end of a section that the program cannot change.
    pub(super) fn constant(&self, address: u32) -> Option<&'a [u8]> {
        self.elf.as_ref()?.sections().find_map(|section| {
            let has = |flag| image::has_flag(section.elf_section_header(), flag);
            let offset = u64::from(address).checked_sub(section.address())?;
            let bytes = section.data().ok().filter(|_| has(object::elf::SHF_ALLOC) && !has(object::elf::SHF_WRITE))?;
            bytes.get(offset as usize..).filter(|rest| !rest.is_empty())
        })
    }

    /// Where the program's variables are.
    pub(super) fn static_data(&self) -> impl Iterator<Item = Span> {
        let sections = [".data", ".bss"].into_iter().filter_map(|name| self.elf.as_ref()?.section_by_name(name));
        sections.map(|section| Span::new(section.address() as u32, section.size() as u32)).filter(|span| span.len > 0)
    }

    fn is_entry(&self, function: &Function) -> bool {
        self.elf.as_ref().is_some_and(|elf| elf.entry() as u32 & !1 == function.span.start)
    }

    fn is_outermost(&self, at: u32) -> bool {
        self.function_at(at).is_some_and(|function| function.name() == "main" || self.is_entry(function))
    }

    /// Whether `stack` leads back to `main` or a task's entry, or is deeper than start-up code goes.
    pub fn is_past_start_up(&self, stack: &CallStack, is_on_process_stack: bool) -> bool {
        let outermost = stack.frames.last().and_then(|frame| self.function_at(frame.place.address));
        match stack.end {
            End::Outermost => outermost.is_some_and(|it| !self.is_entry(it) && !it.is_start_up_code()),
            End::Limit => true,
            // Not every kernel marks the end of a task's stack.
            End::Lost(_) => is_on_process_stack || stack.exceptions.iter().any(|it| it.exc_return.on_process_stack()),
        }
    }

    /// Whether a `BL` or a `BLX` ends at `link`.
    pub fn follows_call(&self, link: u32) -> bool {
        let before = |len: u32| self.code(Span::new((link & !1).wrapping_sub(len), len)).map(word_of);
        let is_bl = before(4).is_some_and(|code| code & 0xD000_F800 == 0xD000_F000);
        link & 1 == 1 && (is_bl || before(2).is_some_and(|code| code & 0xFF83 == 0x4780))
    }

    /// The registers at the return from the function at `at`, with the return address as PC.
    fn caller(&self, now: &Registers, at: u32, is_caller: bool, memory: &Memory) -> Result<Registers, &'static str> {
        let mut caller = *now;
        // A call to an even address runs nothing of the function that it lands in.
        let was_called = || now.lr().is_some_and(|lr| self.called_through(lr, now));
        let is_even_call = !is_caller && now.xpsr.is_some_and(|xpsr| xpsr & XPSR_THUMB == 0) && was_called();
        let function = self.function_at(at).filter(|_| !is_even_call);
        let handler = self.handler_of(now).filter(|handler| handler.span.contains(at));
        let undeclared = handler.and_then(|handler| self.undeclared(handler, now.pc().map(|pc| pc & !1)));
        let by_code = undeclared.map(|pushed| pushed.undo(now, now.lr(), memory));
        match by_code.or_else(|| function.and_then(|function| self.apply_rules(function, at, now, memory))) {
            Some(unwound) => caller = unwound?,
            None if is_caller => return Err(NO_RULES),
            // Nothing has been pushed at a function's start, or where a bad call went.
            None if function.is_some_and(|function| function.span.start == at) => {}
            None if function.is_none() && was_called() => {}
            // A handler may have pushed, but not on the process stack. On MSP the frame is checked.
            None if now.lr().and_then(ExcReturn::from_lr).is_some() && self.is_frame_in_place(now, memory) => {
                // It may have changed any register, too.
                caller.core[..SP].fill(None);
            }
            None if self.elf.is_none() => {
                return Err("only the ELF that the target holds tells what a function has pushed");
            }
            None if function.is_none() => return Err("the PC is in no function of this ELF"),
            None => return Err(NO_RULES),
        }
        caller.core[PC] = caller.core[LR].take();
        caller.fpu = Default::default();
        SCRATCH.iter().for_each(|&number| caller.core[number] = None);
        Ok(caller)
    }

    /// Whether the call before `lr` is a `BLX` whose register holds the PC.
    pub(super) fn called_through(&self, lr: u32, now: &Registers) -> bool {
        let code = self.code(Span::new((lr & !1).wrapping_sub(2), 2)).map(word_of).filter(|c| c & 0xFF87 == 0x4780);
        let target = code.and_then(|code| now.numbered((code >> 3 & 0xF) as u16));
        lr & 1 == 1 && target.is_some_and(|target| Some(target & !1) == now.pc().map(|pc| pc & !1))
    }

    /// Whether what lies at the stack pointer has the marks of an exception's frame.
    fn is_frame_in_place(&self, now: &Registers, memory: &Memory) -> bool {
        let Some(exc_return) = now.lr().and_then(ExcReturn::from_lr) else { return false };
        let frame = ExceptionFrame::read(exc_return, now, self.is_armv8, memory).ok();
        let stacked = frame.filter(ExceptionFrame::is_consistent).and_then(|frame| frame.stacked);
        let is_plausible = |stacked: Registers| stacked.has_thumb_state();
        exc_return.on_process_stack() || stacked.is_some_and(is_plausible)
    }

    /// `None` if there are no rules for `at`.
    pub(super) fn apply_rules(
        &self,
        function: &Function,
        at: u32,
        now: &Registers,
        memory: &Memory,
    ) -> Option<Result<Registers, &'static str>> {
        self.by_debug_frame(function, at, now, memory).or_else(|| self.by_exception_table(function, at, now, memory))
    }

    fn by_debug_frame(
        &self,
        function: &Function,
        at: u32,
        now: &Registers,
        memory: &Memory,
    ) -> Option<Result<Registers, &'static str>> {
        let mut section =
            DebugFrame::new(self.elf.as_ref()?.section_by_name(".debug_frame")?.data().ok()?, LittleEndian);
        section.set_address_size(4);
        let (bases, mut context) = (BaseAddresses::default(), UnwindContext::new());
        let mut entries = section.entries(&bases);
        let rules = std::iter::from_fn(|| entries.next().ok()?).find_map(|entry| {
            let gimli::CieOrFde::Fde(partial) = entry else { return None };
            let rules = partial.parse(DebugFrame::cie_from_offset).ok()?;
            // The linker leaves the rules of dropped functions at 0, which is also where ITCM starts.
            let is_dropped =
                rules.initial_address() == 0 && (function.span.start, rules.len()) != (0, function.span.len.into());
            (rules.contains(at.into()) && !is_dropped).then_some(rules)
        })?;
        let row = rules.unwind_info_for_address(&section, &bases, &mut context, at.into()).ok()?;
        let &CfaRule::RegisterAndOffset { register, offset } = row.cfa() else { return None };
        let Some(base) = now.numbered(register.0) else { return Some(Err(UNREAD)) };
        let cfa = base.wrapping_add(offset as u32);
        let mut caller = *now;
        for &(Register(number), ref rule) in row.registers() {
            let Some(slot) = caller.core.get_mut(usize::from(number)) else { continue };
            *slot = match *rule {
                RegisterRule::SameValue => continue,
                // This is how a program marks its outermost frame.
                RegisterRule::Undefined if usize::from(number) == LR => Some(u32::MAX),
                RegisterRule::Offset(offset) => memory.word(cfa.wrapping_add(offset as u32)),
                RegisterRule::ValOffset(offset) => Some(cfa.wrapping_add(offset as u32)),
                RegisterRule::Register(other) => now.numbered(other.0),
                _ => None,
            };
        }
        caller.core[SP] = Some(cfa);
        Some(Ok(caller))
    }

    /// The function at `at`, after those inlined into it there.
    fn frames_at(&self, registers: &Registers, at: u32) -> Vec<Frame> {
        let function = self.function_at(at);
        let address = registers.pc().unwrap_or(at) & !1;
        let names = self.names.filter(|_| function.is_some());
        let scopes = names.map(|names| names.scopes_at(at)).unwrap_or_default();
        let mut source = names.and_then(|names| names.line_at(at));
        let frame = |name: Option<String>, source: Option<(String, u32)>| {
            let (file, line) = source.unzip();
            let place = Place { address, function: name.or_else(|| function.map(Function::name)), file, line };
            Frame { place, inlined: false, registers: *registers, interrupted: None, cfa: None, scope: None }
        };
        if scopes.is_empty() {
            return vec![frame(None, source)];
        }
        let frames = scopes.into_iter().map(|scope| {
            let here = frame(scope.name.clone(), std::mem::replace(&mut source, scope.called_from.clone()));
            Frame { inlined: scope.is_inlined, scope: Some(scope), ..here }
        });
        frames.collect()
    }
}

fn in_thread_mode(registers: &Registers) -> bool {
    registers.xpsr.is_some_and(|xpsr| Exception::active(xpsr).is_none())
}
