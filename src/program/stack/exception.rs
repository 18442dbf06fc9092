//! What a core pushes when it takes an exception.

use super::registers::{LR, PC, SP};
use super::{Memory, Registers};
use crate::base::{Span, word_of};
use crate::cortexm::{Exception, FPCCR, XPSR_PADDED};

const BASIC_FRAME: u32 = 0x20;
const FP_STATE: u32 = 0x48;
/// S16 to S31, in a secure frame while FPCCR.TS is set.
const SECURE_FP_STATE: u32 = 0x40;
/// A signature, a reserved word and R4 to R11, below R0.
const EXTRA_STATE: u32 = 0x28;
const SIGNATURE: u32 = 0xFEFA_125A;
const FPCCR_TS: u32 = 1 << 26;

/// The value of LR on entry to a handler. Armv7-M sets the bits that Armv8-M gave a meaning.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ExcReturn(pub u32);

impl ExcReturn {
    /// Bit 1 is never set, which tells it from the LR of a reset and the PC of a lockup.
    pub fn from_lr(lr: u32) -> Option<Self> {
        (lr & 0xFFFF_FF82 == 0xFFFF_FF80).then_some(Self(lr))
    }

    fn has(self, bit: u32) -> bool {
        self.0 >> bit & 1 == 1
    }

    pub fn on_process_stack(self) -> bool {
        self.has(2) && self.to_thread_mode()
    }

    fn to_thread_mode(self) -> bool {
        self.has(3)
    }

    pub fn has_fp_state(self) -> bool {
        !self.has(4)
    }

    /// The frame is on a stack of the security state that the handler is not in.
    fn crosses_security_states(self) -> bool {
        self.has(6) != self.has(0)
    }

    fn has_extra_state(self) -> bool {
        !self.has(5)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ExceptionFrame {
    /// The exception that was taken, if its handler's xPSR is known.
    pub exception: Option<Exception>,
    pub exc_return: ExcReturn,
    /// Of the stacked R0.
    pub address: u32,
    /// Those of the interrupted code. `None` if the frame could not be read.
    pub stacked: Option<Registers>,
}

impl ExceptionFrame {
    /// `entry` are the registers as they were at the handler's first instruction.
    pub(super) fn read(
        exc_return: ExcReturn,
        entry: &Registers,
        is_armv8: bool,
        memory: &Memory,
    ) -> Result<Self, &'static str> {
        if exc_return.crosses_security_states() {
            return Err("the interrupted code is in the other security state, whose stack pointers were not read");
        }
        let start = if exc_return.on_process_stack() { entry.psp } else { entry.sp() };
        let start = start.ok_or("the stack pointer of the interrupted code is not known")?;
        let address = start.wrapping_add(if exc_return.has_extra_state() { EXTRA_STATE } else { 0 });
        let exception = entry.xpsr.and_then(Exception::active);
        let frame = Self { exception, exc_return, address, stacked: None };
        Ok(Self { stacked: frame.unstack(start, entry, is_armv8, memory), ..frame })
    }

    fn unstack(&self, start: u32, entry: &Registers, is_armv8: bool, memory: &Memory) -> Option<Registers> {
        let bytes = memory.bytes(Span::new(start, self.address.checked_sub(start)? + BASIC_FRAME))?;
        let words: Vec<u32> = bytes.chunks(4).map(word_of).collect();
        let (extra, &[r0, r1, r2, r3, r12, lr, pc, xpsr]) = words.split_last_chunk()?;
        let mut registers = Registers { xpsr: Some(xpsr), ..*entry };
        if let [signature, _, saved @ ..] = extra {
            (signature & !1 == SIGNATURE).then_some(())?;
            registers.core[4..].iter_mut().zip(saved).for_each(|(slot, value)| *slot = Some(*value));
        }
        let mut size = BASIC_FRAME + if xpsr & XPSR_PADDED == 0 { 0 } else { 4 };
        if self.exc_return.has_fp_state() {
            let is_secure = is_armv8 && self.exc_return.has(6);
            size += FP_STATE + if is_secure && memory.word(FPCCR)? & FPCCR_TS != 0 { SECURE_FP_STATE } else { 0 };
        }
        let sp = self.address.checked_add(size)?;
        for (number, value) in [(0, r0), (1, r1), (2, r2), (3, r3), (12, r12), (SP, sp), (LR, lr), (PC, pc)] {
            registers.core[number] = Some(value);
        }
        *(if self.exc_return.on_process_stack() { &mut registers.psp } else { &mut registers.msp }) = Some(sp);
        Some(registers)
    }

    pub fn stack_name(&self) -> &'static str {
        if self.exc_return.on_process_stack() { "PSP" } else { "MSP" }
    }

    /// Whether the stacked xPSR names the mode that EXC_RETURN goes back to.
    pub fn is_consistent(&self) -> bool {
        let xpsr = self.stacked.and_then(|stacked| stacked.xpsr);
        xpsr.is_some_and(|xpsr| Exception::active(xpsr).is_none() == self.exc_return.to_thread_mode())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unstacked(lr: u32, words: &[u32], fpccr: u32) -> Result<ExceptionFrame, &'static str> {
        let mut memory = Memory::default();
        memory.add(0x2000_0100, &words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>());
        memory.add(FPCCR, &fpccr.to_le_bytes());
        let entry = Registers::from_named([("SP", 0x2000_0100), ("PSP", 0x2000_0100), ("R4", 44), ("XPSR", 3)]);
        ExceptionFrame::read(ExcReturn::from_lr(lr).unwrap(), &entry, true, &memory)
    }

    #[test]
    fn a_frame_is_as_long_as_its_bits_say() {
        let basic = |xpsr| [0, 1, 2, 3, 12, 0x0800_0001, 0x0800_0010, xpsr];
        let length =
            |lr, xpsr, fpccr| unstacked(lr, &basic(xpsr), fpccr).unwrap().stacked.unwrap().sp().unwrap() & 0xFF;
        assert_eq!(length(0xFFFF_FFF9, 0, 0), 0x20);
        assert_eq!(length(0xFFFF_FFBC, XPSR_PADDED, 0), 0x24);
        assert_eq!(length(0xFFFF_FFED, 0, 0), 0x68);
        assert_eq!(length(0xFFFF_FFED, 0, FPCCR_TS), 0xA8);
        assert_eq!(length(0xFFFF_FFAC, 0, FPCCR_TS), 0x68);
    }

    #[test]
    fn extra_state_counts_only_with_its_signature() {
        let words =
            |signature| [[signature, 0, 4, 5, 6, 7, 8, 9, 10, 11].as_slice(), &[0, 1, 2, 3, 12, 1, 2, 0]].concat();
        let frame = unstacked(0xFFFF_FFD9, &words(SIGNATURE | 1), 0).unwrap();
        let stacked = frame.stacked.unwrap();
        assert_eq!((frame.address, stacked.core[4], stacked.sp()), (0x2000_0128, Some(4), Some(0x2000_0148)));
        assert_eq!(unstacked(0xFFFF_FFD9, &words(0), 0).unwrap().stacked, None);
        assert!(unstacked(0xFFFF_FFB9, &words(0), 0).is_err());
        assert_eq!([0xFFFF_FFFF, 0xFFFF_FFFE, 0xFF00_0001].map(ExcReturn::from_lr), [None; 3]);
    }
}
