//! Where a fault happened, and what the evidence says about why.

use super::{CallStack, End, ExcReturn, ExceptionFrame, Frame, Namer, Unwinder};
use crate::base::{Span, hex, word_of};
use crate::cortexm::{Exception, FaultRegisters, XPSR_THUMB};

/// A member of a null pointer's struct is still near 0.
pub(super) const NEAR_NULL: u32 = 0x400;
/// How far past the start of RAM one frame can carry the stack pointer.
const OVERSHOOT: u32 = 0x1_0000;

/// The newest fault of a stack.
#[derive(Debug, Clone)]
pub struct Fault {
    pub frame: ExceptionFrame,
    /// From the interrupted code outwards. It has no frames if the exception's cannot be trusted.
    pub stack: CallStack,
    /// The handler and what it has called, the innermost first.
    pub handler: Vec<Frame>,
    /// Why the place is not known to be that of the fault.
    pub doubt: Option<String>,
    pub notes: Vec<String>,
}

fn has(faults: Option<FaultRegisters>, names: &[&str]) -> Option<&'static str> {
    faults?.bits().into_iter().map(|bit| bit.name).find(|name| names.contains(name))
}

impl Namer<'_> {
    /// Adds what the program's memory tells of the cause.
    pub fn explain(&self, fault: &mut Fault, faults: Option<FaultRegisters>, initial_sp: Option<u32>, vectors: u32) {
        let frame = fault.frame;
        fault.notes.extend(self.overflow_causes(
            frame.address,
            frame.exc_return.on_process_stack(),
            faults,
            initial_sp,
        ));
        let Some(top) = fault.stack.frames.first() else { return };
        let pc = top.place.address;
        let is_thumb = top.registers.xpsr.is_some_and(|xpsr| xpsr & XPSR_THUMB != 0);
        // A pointer to a function's very start lacks only bit 0. One into its middle has been damaged.
        let function = self.unwinder.function_at(pc);
        if function.is_none_or(|it| it.span.start != pc && !is_thumb && top.registers.xpsr.is_some()) {
            let target = pc | u32::from(is_thumb);
            let (vector, holder) = (self.bad_vector(top, target, vectors), self.pointer_called(top, target));
            // What the address alone suggests, a null pointer or a missing bit 0, would hide what is known.
            if vector.is_some() || holder.is_some() && function.is_some() {
                let guess = self.unwinder.bad_jump(&fault.stack.frames);
                fault.notes.retain(|note| Some(note) != guess.as_ref());
            }
            fault.notes.extend(vector.or(holder));
            fault.notes.extend(self.name(pc).map(|name| format!("{} is in {name}.", hex(pc))));
        } else if let Some(address) = sole_address(faults) {
            fault.notes.extend(self.name(address).map(|name| format!("{} is in {name}.", hex(address))));
            fault.notes.extend(self.pointer_followed(top, address));
        }
    }

    /// For a fault at the first instruction of a handler, which `target` is the vector of.
    fn bad_vector(&self, top: &Frame, target: u32, vectors: u32) -> Option<String> {
        let taken = Exception::active(top.registers.xpsr?).filter(|_| is_entry(top))?;
        (self.memory.word(vectors.checked_add(4 * taken.0)?)? == target).then(|| {
            let table = self.name(vectors).map(|name| format!(" ({name})")).unwrap_or_default();
            format!(
                "The vector of {} is {}: entry {} of the table at VTOR, {}{table}, is missing or was overwritten.",
                self.chip.exception_name(taken),
                hex(target),
                taken.0,
                hex(vectors)
            )
        })
    }

    /// What [`Unwinder::overflow`] cannot tell: the task whose stack it is, and what has filled it.
    pub fn overflow_causes(
        &self,
        sp: u32,
        is_process: bool,
        faults: Option<FaultRegisters>,
        top: Option<u32>,
    ) -> Vec<String> {
        let of_task = is_process.then(|| self.task_overflow(sp)).flatten();
        let has_overflowed = of_task.is_some() || self.unwinder.overflow(sp, is_process, faults, top).is_some();
        of_task.into_iter().chain(has_overflowed.then(|| self.stack_filler(sp)).flatten()).collect()
    }
}

/// Whether `frame` is that of a handler which has called nothing yet.
fn is_entry(frame: &Frame) -> bool {
    frame.registers.lr().and_then(ExcReturn::from_lr).is_some()
}

/// Beside another cause, the address may be that of an earlier fault.
fn sole_address(faults: Option<FaultRegisters>) -> Option<u32> {
    let sole = faults.filter(|faults| faults.causes().len() == 1)?;
    sole.memmanage_address().or(sole.bus_address())
}

impl Unwinder<'_> {
    /// `None` if `whole` passes through no fault and no NMI.
    pub fn fault(&self, whole: &CallStack, faults: Option<FaultRegisters>, initial_sp: Option<u32>) -> Option<Fault> {
        let is = |test: fn(Exception) -> bool| whole.exceptions.iter().find(|frame| frame.exception.is_some_and(test));
        let frame = *is(Exception::is_fault).or_else(|| is(|exception| exception == Exception::NMI))?;
        let at = whole.frames.iter().position(|own| own.interrupted == Some(frame)).unwrap_or(whole.frames.len());
        let (handler, frames) = whole.frames.split_at(at);
        let stack = CallStack { frames: frames.to_vec(), ..whole.clone() };
        let mut fault = Fault { frame, stack, handler: handler.to_vec(), doubt: None, notes: Vec::new() };

        fault.notes.extend(self.overflow(frame.address, frame.exc_return.on_process_stack(), faults, initial_sp));
        let broken = has(faults, &["STKERR", "MSTKERR", "STKOF", "UNSTKERR", "MUNSTKERR", "INVPC"]);
        if broken.is_some() || fault.stack.frames.is_empty() {
            let cause = match (broken, whole.end) {
                (Some(bit), _) => format!("{bit} shows that the core failed to push or pop it"),
                (None, End::Lost(reason)) => reason.to_owned(),
                (None, _) => "it was not reached".to_owned(),
            };
            fault.doubt = Some(format!("the frame at {} cannot be trusted: {cause}", hex(frame.address)));
            fault.stack.frames.clear();
            fault.stack.end = End::Lost("the exception's frame cannot be trusted");
            return Some(fault);
        }
        let handler_pc = fault.handler.last().map(|frame| frame.place.address);
        if !frame.exc_return.on_process_stack() && !handler_pc.is_some_and(|pc| self.knows_depth_at(pc)) {
            fault.doubt = Some(
                "what the handler has pushed is not known, so the frame was taken from the top of its stack".into(),
            );
        }
        if whole.is_searched {
            fault.doubt = Some("the lockup lost the PC, so the frame was found by searching the stack".into());
        }
        if has(faults, &["IMPRECISERR"]).is_some() {
            fault
                .notes
                .push("The PC is imprecise: the write that failed came before it, perhaps in another function.".into());
        }
        fault.notes.extend(self.bad_jump(&fault.stack.frames));
        fault.notes.extend(fault.stack.frames.first().and_then(|top| self.zero_divisor(top, faults)));
        if let Some(address) = sole_address(faults).filter(|&address| address < NEAR_NULL) {
            fault.notes.push(format!("The access was to {}, as through a null pointer.", hex(address)));
        }
        if whole.exceptions.iter().filter(|frame| frame.exception.is_some_and(Exception::is_fault)).count() > 1 {
            let is_faulted =
                |frame: &&Frame| frame.interrupted.and_then(|it| it.exception).is_some_and(Exception::is_fault);
            let first = fault.stack.frames.iter().skip(1).rfind(is_faulted);
            let place = first.map(|frame| format!(", which was in {}", frame.place.brief())).unwrap_or_default();
            fault
                .notes
                .push(format!("This fault is in the handler of an earlier one{place}; the status bits are of both."));
        }
        Some(fault)
    }

    /// What shows that the stack at `sp` has overflowed. The main one began at `top`.
    pub fn overflow(
        &self,
        sp: u32,
        is_process: bool,
        faults: Option<FaultRegisters>,
        top: Option<u32>,
    ) -> Option<String> {
        let stack = if is_process { "PSP" } else { "MSP" };
        if has(faults, &["STKOF"]).is_some() {
            return Some(format!("Stack overflow: {stack} reached its limit register."));
        }
        let below_its_room = top.filter(|_| !is_process).and_then(|top| {
            let data = self.static_data().filter(|data| data.end() < top.into()).max_by_key(|data| data.end())?;
            let is_below = u64::from(sp) < data.end() && sp >= data.start.saturating_sub(OVERSHOOT);
            let (top, end) = (hex(top), hex(data.last()));
            is_below.then(|| {
                format!("Stack overflow: MSP went from {top} to {}, past the variables that end at {end}.", hex(sp))
            })
        });
        below_its_room.or_else(|| {
            has(faults, &["STKERR", "MSTKERR"])?;
            Some(format!(
                "{stack} is at {}, which cannot be written: that stack overflowed, or its pointer is damaged.",
                hex(sp)
            ))
        })
    }

    fn bad_jump(&self, frames: &[Frame]) -> Option<String> {
        let registers = frames.first()?.registers;
        let pc = registers.pc()?;
        let called = registers.lr().is_some_and(|lr| self.called_through(lr, &registers));
        let caller = frames.iter().skip_while(|frame| frame.inlined).nth(1).filter(|_| called);
        let how =
            caller.map_or("A jump or a return".to_owned(), |caller| format!("The call in {}", caller.place.brief()));
        let (is_thumb, is_astray) =
            (registers.xpsr? & XPSR_THUMB != 0, self.names().is_some() && self.function_at(pc).is_none());
        match pc {
            0 if !is_thumb => Some(format!("{how} went to address 0: a null pointer.")),
            _ if is_astray => Some(format!("{how} went to {}, where this ELF has no function.", hex(pc))),
            _ if is_thumb => None,
            _ => Some(format!("{how} went to the even address {}: a code pointer needs bit 0 set.", hex(pc))),
        }
    }

    /// DIVBYZERO alone may be an old bit.
    fn zero_divisor(&self, top: &Frame, faults: Option<FaultRegisters>) -> Option<String> {
        has(faults, &["DIVBYZERO"])?;
        let code = self.code(Span::word(top.place.address)).map(word_of).filter(|c| c & 0xF0F0_FFD0 == 0xF0F0_FB90)?;
        let divisor = (code >> 16 & 0xF) as u16;
        (top.registers.numbered(divisor)? == 0).then(|| format!("Division by zero: the divisor, R{divisor}, is 0."))
    }
}
