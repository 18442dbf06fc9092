//! The Cortex-M core: rsemu, with shims for the places where it departs from the architecture.

use std::sync::{Arc, Mutex};

use rsemu::core::device::{Device, ResetKind};
use rsemu::core::error::BusError;
use rsemu::core::space::{AccessConstraints, AddressSpace, MemAttrs, MemOps, MemResult, Region};
use rsemu::cpu::arm::v7m::isa::{self, Insn, MemOffset};
use rsemu::cpu::arm::v7m::sys::Exception;
use rsemu::cpu::arm::v7m::{ArmV7m, Config, Regs, xpsr};

use super::bus::Bus;
use super::sprint::Sprinter;
use crate::link::Registers;
use crate::{Error, lock};

const LR: u8 = 14;
const WFI: u16 = 0xBF30;
const STACKED_PC: u32 = 0x18;
const STACKED_XPSR: u32 = 0x1C;

#[derive(Debug)]
struct BusPort(Arc<Mutex<Bus>>);

impl MemOps for BusPort {
    fn read(&self, address: u64, into: &mut [u8], _: MemAttrs) -> MemResult {
        lock(&self.0).core_read(address as u32, into).ok_or(BusError::Unassigned)
    }

    fn write(&self, address: u64, bytes: &[u8], _: MemAttrs) -> MemResult {
        lock(&self.0).core_write(address as u32, bytes).ok_or(BusError::Unassigned)
    }

    fn constraints(&self) -> AccessConstraints {
        AccessConstraints::ANY
    }
}

/// The two halfwords at the PC.
#[derive(Clone, Copy)]
pub struct Opcode(pub u16, pub u16);

impl Opcode {
    pub fn is_breakpoint(self) -> bool {
        self.0 & 0xFF00 == 0xBE00
    }
}

/// A load or store by the program on the core's private bus, which rsemu keeps to itself.
pub struct PrivateAccess {
    pub address: u32,
    pub len: usize,
    pub register: u8,
    /// `None` for a load.
    pub stored: Option<u32>,
}

pub struct Cpu {
    core: ArmV7m,
    bus: Arc<Mutex<Bus>>,
    /// Kept here because a halt must end a sleep, and rsemu cannot be woken from outside.
    in_wfi: bool,
    cycles_charged: u64,
}

impl Cpu {
    pub fn new(config: Config, bus: Arc<Mutex<Bus>>) -> Result<Cpu, Error> {
        let space = AddressSpace::new("core", 32);
        let chip = Region::io("chip", 1 << 32, Arc::new(BusPort(bus.clone())));
        space.topology().map(chip, 0).map_err(|error| Error::Board(error.to_string()))?;
        let core = ArmV7m::new(config);
        core.attach_space(Arc::new(space));
        Ok(Cpu { core, bus, in_wfi: false, cycles_charged: 0 })
    }

    pub fn reset(&mut self) {
        Device::reset(&self.core, ResetKind::Cold);
        // The first step only fetches the vectors. rsemu leaves LR at 0.
        self.core.step();
        self.core.set_reg(LR, u32::MAX);
        self.cycles_charged = 0;
        self.in_wfi = false;
    }

    /// Only a reset gets rsemu out of lockup or WFE, so this makes one and puts everything back.
    pub fn leave_lockup(&mut self) {
        if self.core.is_locked_up() || self.core.is_asleep() {
            let (registers, system) = (self.registers(), self.core.with_sys(|sys| sys.clone()));
            self.reset();
            self.core.with_sys(|sys| *sys = system);
            self.set_registers(&registers);
        }
    }

    /// Runs one instruction or enters one exception. Returns the instruction's private access, if
    /// it made one.
    pub fn step(&mut self, opcode: Opcode, masks_interrupts: bool) -> Option<PrivateAccess> {
        if !masks_interrupts {
            return self.step_unmasked(opcode);
        }
        // rsemu has no C_MASKINTS, so what that masks is hidden from it.
        let maskable = (Exception::PEND_SV.0..Exception::COUNT as u16).map(Exception);
        let hidden: Vec<_> = self.core.with_sys(|sys| maskable.filter(|&it| sys.is_pending(it)).collect());
        let pend = |cpu: &Cpu, on| cpu.core.with_sys(|sys| hidden.iter().for_each(|&it| sys.set_pending(it, on)));
        pend(self, false);
        let access = self.step_unmasked(opcode);
        pend(self, true);
        access
    }

    fn step_unmasked(&mut self, opcode: Opcode) -> Option<PrivateAccess> {
        let (pc, status) = (self.core.pc(), self.core.xpsr());
        let it_state = (status >> 8 & 0xFC | status >> 25 & 3) as u8;
        let executes = status & xpsr::T != 0 && (it_state == 0 || isa::Cond(it_state >> 4).passes(status));
        if executes && self.branch_to_even_address(opcode, pc, status) {
            return None;
        }
        if executes && it_state == 0 && opcode.0 == WFI {
            self.core.set_pc(pc.wrapping_add(2));
            self.in_wfi = true;
            return None;
        }
        let access = if executes { self.private_access(opcode) } else { None };
        let frame_needs_repair = it_state != 0 || opcode.is_breakpoint();
        let before = frame_needs_repair.then(|| (self.exception_depth(), self.exception()));
        self.cycles_charged += self.core.step();
        // A debugger that puts a core into thread mode leaves its handler active, so entering it again adds no depth.
        let has_entered = |(depth, active)| self.exception_depth() > depth || active == 0 && self.exception() != 0;
        if before.is_some_and(has_entered) {
            self.repair_frame(opcode, pc, status);
        }
        access.filter(|_| self.core.pc() == pc.wrapping_add(Insn::width_of(opcode.0)))
    }

    /// Runs up to `limit` instructions by the short cut, and returns how many.
    pub fn sprint(&mut self, limit: u32) -> u32 {
        let core = self.core.regs();
        if core.xpsr & (xpsr::T | xpsr::IT_MASK) != xpsr::T || self.is_asleep() {
            return 0;
        }
        let mut sprinter = Sprinter { r: core.r, xpsr: core.xpsr };
        let done = sprinter.run(&mut lock(&self.bus), limit);
        if done > 0 {
            self.core.set_regs(Regs { r: sprinter.r, xpsr: sprinter.xpsr, ..core });
        }
        done
    }

    /// rsemu faults at a `BX` or `BLX` to an even address. A real core branches, then faults there.
    fn branch_to_even_address(&self, opcode: Opcode, pc: u32, status: u32) -> bool {
        if opcode.0 & 0xFF07 != 0x4700 {
            return false;
        }
        let target = self.core.reg((opcode.0 >> 3 & 0xF) as u8);
        let is_exception_return = target >> 24 == 0xFF;
        if target & 1 == 1 || is_exception_return {
            return false;
        }
        if opcode.0 & 0x80 != 0 {
            self.core.set_reg(LR, pc.wrapping_add(2) | 1);
        }
        self.core.set_pc(target);
        self.core.set_xpsr(status & !(xpsr::T | xpsr::IT_MASK));
        true
    }

    /// rsemu stacks xPSR without its IT bits, and for `BKPT` the address of the next instruction.
    fn repair_frame(&self, opcode: Opcode, pc: u32, status: u32) {
        let frame = self.frame_address();
        let put = |offset: u32, word: u32| {
            lock(&self.bus).write(frame.wrapping_add(offset), &word.to_le_bytes());
        };
        if opcode.is_breakpoint() {
            put(STACKED_PC, pc);
        }
        if self.stacked(STACKED_PC) == Some(pc)
            && let Some(stacked) = self.stacked(STACKED_XPSR)
        {
            put(STACKED_XPSR, stacked | status & xpsr::IT_MASK);
        }
    }

    /// Valid straight after an exception entry, while LR holds EXC_RETURN.
    fn frame_address(&self) -> u32 {
        if self.core.reg(LR) & 4 == 0 { self.core.msp() } else { self.core.psp() }
    }

    fn stacked(&self, offset: u32) -> Option<u32> {
        let (address, mut word) = (self.frame_address().wrapping_add(offset), [0; 4]);
        lock(&self.bus).read_memory(address, &mut word)?;
        Some(u32::from_le_bytes(word))
    }

    pub fn exception_depth(&self) -> u32 {
        self.core.with_sys(|sys| sys.active_count())
    }

    fn private_access(&self, opcode: Opcode) -> Option<PrivateAccess> {
        let Insn::LoadStore { load, size, rt, rn, offset, index, add, .. } = isa::decode(opcode.0, opcode.1) else {
            return None;
        };
        let base = self.core.reg(rn);
        let offset = match offset {
            _ if !index => 0,
            MemOffset::Imm(offset) => offset,
            MemOffset::Reg { rm, lsl } => self.core.reg(rm) << lsl,
        };
        let address = if add { base.wrapping_add(offset) } else { base.wrapping_sub(offset) };
        super::debug::is_private(address).then(|| PrivateAccess {
            address,
            len: size.bytes() as usize,
            register: rt,
            stored: (!load).then(|| self.core.reg(rt)),
        })
    }

    /// Brings SysTick and the cycle counter on by `cycles`, however few instructions were run in them.
    pub fn pass(&mut self, cycles: u64) {
        let charged = self.cycles_charged.min(cycles);
        self.cycles_charged -= charged;
        self.core.with_sys(|sys| {
            let divider = if sys.syst_csr & 4 == 0 { 8 } else { 1 };
            sys.tick_cyccnt(cycles - charged);
            if sys.tick_systick((cycles / divider).saturating_sub(charged)) && sys.syst_csr & 2 != 0 {
                sys.set_pending(Exception::SYSTICK, true);
            }
        });
    }

    /// A level-sensitive line: it pends its interrupt again whenever the handler is not running.
    pub fn assert_interrupt(&self, irq: u16) {
        let exception = Exception(16 + irq);
        self.core.with_sys(|sys| {
            if !sys.is_active(exception) {
                sys.set_pending(exception, true);
            }
        });
    }

    /// Ends a sleep if an interrupt is waiting, and says whether the core can run.
    pub fn wake_if_interrupted(&mut self) -> bool {
        if self.is_asleep() && self.core.with_sys(|sys| sys.highest_pending().is_none()) {
            return false;
        }
        self.in_wfi = false;
        true
    }

    pub fn wake(&mut self) {
        self.in_wfi = false;
    }

    pub fn is_asleep(&self) -> bool {
        self.in_wfi || self.core.is_asleep()
    }

    pub fn is_locked_up(&self) -> bool {
        self.core.is_locked_up()
    }

    pub fn reset_requested(&self) -> bool {
        self.core.reset_requested()
    }

    pub fn pc(&self) -> u32 {
        self.core.pc()
    }

    pub fn set_pc(&self, pc: u32) {
        self.core.set_pc(pc);
    }

    pub fn set_register(&self, number: u8, value: u32) {
        self.core.set_reg(number, value);
    }

    pub fn exception(&self) -> u32 {
        self.core.xpsr() & xpsr::EXCEPTION
    }

    /// ICSR. rsemu leaves VECTACTIVE empty, and its VECTPENDING ignores BASEPRI and FAULTMASK. On a real
    /// core that field ignores only PRIMASK.
    pub fn interrupt_state(&self, rsemu_icsr: u32) -> u32 {
        const VECTPENDING: u32 = 0x1FF << 12;
        let core = self.core.regs();
        let is_masked = self.core.with_sys(|sys| sys.highest_pending()).is_some_and(|(_, priority)| {
            core.faultmask && priority >= -1 || core.basepri != 0 && priority >= i32::from(core.basepri)
        });
        rsemu_icsr & !if is_masked { VECTPENDING } else { 0 } | self.exception()
    }

    pub fn vtor(&self) -> u32 {
        self.core.vtor()
    }

    /// A word of the system control space or the DWT, without the effects of a read.
    pub fn read_system(&self, address: u32) -> u32 {
        self.core.with_sys(|sys| sys.read_word(address, true)).unwrap_or(0)
    }

    pub fn write_system(&self, address: u32, value: u32) {
        self.core.with_sys(|sys| sys.write_word(address, value));
    }

    /// R0 to R15.
    pub fn working_registers(&self) -> [u32; 16] {
        self.core.regs().r
    }

    pub fn registers(&self) -> Registers {
        let core = self.core.regs();
        Registers {
            r: core.r,
            xpsr: core.xpsr,
            msp: core.msp,
            psp: core.psp,
            primask: core.primask.into(),
            basepri: core.basepri.into(),
            faultmask: core.faultmask.into(),
            control: core.control,
            s: std::array::from_fn(|number| self.core.s(number as u8)),
            fpscr: self.core.fpscr(),
        }
    }

    pub fn set_registers(&self, new: &Registers) {
        let mut core = self.core.regs();
        let sp_changed = new.r[13] != core.r[13];
        (core.r, core.xpsr, core.msp, core.psp) = (new.r, new.xpsr, new.msp, new.psp);
        core.r[15] &= !1;
        (core.primask, core.faultmask) = (new.primask & 1 == 1, new.faultmask & 1 == 1);
        (core.basepri, core.control) = (new.basepri as u8, new.control);
        self.core.set_regs(core);
        if sp_changed {
            self.core.set_reg(13, new.r[13] & !3);
        }
        for (number, &value) in (0..).zip(&new.s) {
            self.core.set_s(number, value);
        }
        self.core.set_fpscr(new.fpscr);
    }
}
