//! The chip's registers. The blocks in the model's table act; every other register stores what is written.

mod adc;
mod can;
mod crc;
mod dma;
mod gpio;
mod hsem;
mod i2c;
mod power;
mod rcc;
mod rng;
mod rtc;
mod spi;
mod timer;
mod uart;
mod watchdog;
mod wiring;

use std::any::Any;
use std::collections::BTreeMap;
use std::fmt::Debug;
use std::ops::{Index, IndexMut};

use crate::events::ResetCause;
use crate::model::{Bit, Block, Family, Kind, Model};
use gpio::Gpio;
use rcc::Rcc;
pub use wiring::Sent;

const N6_RCC_APB4HENR: u32 = 0x4602_8278;
const N6_SYSCFG_BOOTSR: u32 = 0x4600_8100;
/// A device ID that ST has given to no part.
pub const UNKNOWN_DEVICE_ID: u32 = 0x7A5;

/// One register block. Offsets are aligned and lie inside it.
trait Peripheral: Any + Debug + Send {
    /// A register's value, without the effects of a read.
    fn peek(&self, offset: u32) -> u32;

    fn write(&mut self, offset: u32, value: u32);

    /// Applies the effect of a read, and names the register if it has one.
    fn after_read(&mut self, _offset: u32) -> Option<&'static str> {
        None
    }

    /// Lets this many cycles of the block's clock pass.
    fn pass(&mut self, _cycles: u64) {}

    /// A bit for each of the block's interrupts that is asserted.
    fn interrupts(&self) -> u8 {
        0
    }

    /// Whether a DMA stream may now write, or read, its data register.
    fn asks_for_dma(&self, _is_write: bool) -> bool {
        false
    }
}

/// A block's registers by their offsets. By itself it is a block that only stores.
#[derive(Debug)]
struct Words(Vec<u32>);

impl Default for Words {
    fn default() -> Words {
        Words(vec![0; 0x100])
    }
}

impl Index<u32> for Words {
    type Output = u32;

    fn index(&self, offset: u32) -> &u32 {
        &self.0[offset as usize / 4]
    }
}

impl IndexMut<u32> for Words {
    fn index_mut(&mut self, offset: u32) -> &mut u32 {
        &mut self.0[offset as usize / 4]
    }
}

impl Peripheral for Words {
    fn peek(&self, offset: u32) -> u32 {
        self[offset]
    }

    fn write(&mut self, offset: u32, value: u32) {
        self[offset] = value;
    }
}

#[derive(Debug)]
struct Slot {
    block: &'static Block,
    peripheral: Box<dyn Peripheral>,
    /// `None` while RCC gives it no clock, or holds it in reset.
    hz: Option<u64>,
    /// Millionths of a cycle that have passed.
    part_cycle: u64,
    asserted: u8,
}

impl Slot {
    fn new(model: &'static Model, block: &'static Block) -> Slot {
        let mut peripheral: Box<dyn Peripheral> = match block.kind {
            Kind::Rcc => Box::new(Rcc::new(model, block)),
            Kind::Power => Box::new(power::Power::new(model.family)),
            Kind::Debug => Box::<Words>::default(),
            Kind::Watchdog => Box::new(watchdog::Watchdog::new()),
            Kind::Gpio => Box::new(Gpio::new(model.family)),
            Kind::Uart => Box::new(uart::Uart::new(model.family)),
            Kind::Timer16 => Box::new(timer::Timer::new(0xFFFF, block)),
            Kind::Timer32 => Box::new(timer::Timer::new(u32::MAX, block)),
            Kind::Adc => Box::<adc::Adc>::default(),
            Kind::Spi => Box::<spi::Spi>::default(),
            Kind::I2c => i2c::block(model.family),
            Kind::Dma => Box::new(dma::Dma::new(block)),
            Kind::Crc => Box::new(crc::Crc::new()),
            Kind::Rng => Box::<rng::Rng>::default(),
            Kind::Rtc => Box::new(rtc::Rtc::new()),
            Kind::Can => Box::new(can::Can::new()),
            Kind::Hsem => Box::<hsem::Hsem>::default(),
        };
        for &(address, value) in model.registers.reset_values.iter().filter(|(address, _)| block.contains(*address)) {
            peripheral.write(address - block.base, value);
        }
        Slot { block, peripheral, hz: None, part_cycle: 0, asserted: 0 }
    }
}

#[derive(Debug)]
pub struct Peripherals {
    model: &'static Model,
    slots: Vec<Slot>,
    stored: BTreeMap<u32, u32>,
    /// The interrupts that are asserted now.
    pub interrupts: Vec<u16>,
    /// What has left the console's TX pin and has not been collected.
    pub sent: Vec<Sent>,
    pub i2c: [i2c::Wires; 2],
    pub flash_boot: bool,
    pub unknown_part: bool,
    pub dbgmcu_unclocked: bool,
    /// The N6's access port shuts when the SYSCFG clock stops, until power is removed.
    pub port_closed: bool,
}

impl Peripherals {
    pub fn new(model: &'static Model) -> Peripherals {
        Peripherals {
            model,
            slots: model.blocks.iter().map(|block| Slot::new(model, block)).collect(),
            stored: BTreeMap::new(),
            interrupts: Vec::new(),
            sent: Vec::new(),
            i2c: i2c::Wires::of_board(),
            flash_boot: false,
            unknown_part: false,
            dbgmcu_unclocked: false,
            port_closed: false,
        }
    }

    pub fn covers(address: u32) -> bool {
        matches!(address, 0x4000_0000..0x6000_0000 | 0xE004_2000..0xE00F_F000)
    }

    pub fn reset(&mut self, cause: ResetCause) {
        let lost_power = cause == ResetCause::Power;
        let lasting = self.first::<Rcc>().filter(|_| !lost_power).map(Rcc::lasting).unwrap_or_default();
        for slot in &mut self.slots {
            if lost_power || !matches!(slot.block.kind, Kind::Debug | Kind::Rtc) {
                *slot = Slot::new(self.model, slot.block);
            }
        }
        if let Some(rcc) = self.slots.iter_mut().find_map(|slot| downcast_mut::<Rcc>(slot)) {
            rcc.come_out_of_reset(lasting, cause);
        }
        // The H7's and N6's trace blocks belong to the debug domain, which only the loss of power resets.
        self.stored
            .retain(|address, _| !lost_power && matches!(address, 0x5C00_3000..0x5C02_0000 | 0xE008_A000..0xE008_B000));
        self.stored.extend(self.model.registers.reset_values.iter().copied());
        self.port_closed &= !lost_power;
        self.i2c.iter_mut().for_each(i2c::Wires::abandon);
        self.follow_rcc();
    }

    /// The word at an aligned address, without the effects of a read.
    pub fn peek(&self, address: u32) -> u32 {
        let address = self.fold(address);
        let registers = &self.model.registers;
        match (self.slot(address), self.model.family, address) {
            _ if address == registers.dbgmcu => registers.revision_id << 16 | 0x6000 | self.device_id(),
            (Some(slot), ..) => slot.hz.map_or(0, |_| slot.peripheral.peek(address - slot.block.base)),
            (None, Family::N6, N6_SYSCFG_BOOTSR) => {
                u32::from(!self.flash_boot && self.is_set((N6_RCC_APB4HENR, 1))) << 1
            }
            _ => self.stored.get(&address).copied().unwrap_or_else(|| self.model.trace_reset_value(address)),
        }
    }

    /// Applies the effect of a read, and names the register if it has one.
    pub fn after_read(&mut self, address: u32) -> Option<&'static str> {
        let address = self.fold(address);
        let slot = self.slots.iter_mut().find(|slot| slot.block.contains(address) && slot.hz.is_some())?;
        let register = slot.peripheral.after_read(address - slot.block.base)?;
        self.follow_interrupts();
        Some(register)
    }

    pub fn write(&mut self, address: u32, value: u32) {
        let address = self.fold(address);
        let Some(slot) = self.slots.iter_mut().find(|slot| slot.block.contains(address)) else {
            self.stored.insert(address, value);
            return;
        };
        let block = slot.block;
        if slot.hz.is_none() || block.kind == Kind::Debug && self.dbgmcu_unclocked {
            return;
        }
        slot.peripheral.write(address - block.base, value);
        match block.kind {
            Kind::Rcc => self.follow_rcc(),
            Kind::Uart if block.base == self.model.console.uart => self.send_to_console(),
            _ => {}
        }
        self.follow_interrupts();
    }

    pub fn pass(&mut self, microseconds: u32, is_halted: bool) {
        for index in 0..self.slots.len() {
            let is_frozen = is_halted && self.slots[index].block.freeze.is_some_and(|bit| self.is_set(bit));
            let slot = &mut self.slots[index];
            if let Some(hz) = slot.hz.filter(|_| !is_frozen) {
                let millionths = slot.part_cycle + hz * u64::from(microseconds);
                slot.part_cycle = millionths % 1_000_000;
                slot.peripheral.pass(millionths / 1_000_000);
            }
        }
        self.pass_on_i2c(microseconds, is_halted);
        self.follow_interrupts();
    }

    pub fn device_id(&self) -> u32 {
        if self.unknown_part { UNKNOWN_DEVICE_ID } else { self.model.banner.device_id }
    }

    pub fn watchdog_has_fired(&self) -> bool {
        self.first().is_some_and(watchdog::Watchdog::has_fired)
    }

    pub fn core_hz(&self) -> u64 {
        self.first().map_or(self.model.core.reset_hz, Rcc::core_hz)
    }

    pub fn debug_clock_runs_in_sleep(&self) -> bool {
        // The G0 has no DBG_SLEEP bit, as its debug clock does not stop in Sleep.
        self.model.family == Family::G0 || self.is_set((self.model.registers.dbgmcu + 4, 1))
    }

    /// Gives each block the clock and the reset that RCC now asks for.
    fn follow_rcc(&mut self) {
        for index in 0..self.slots.len() {
            let (block, Some(rcc)) = (self.slots[index].block, self.first::<Rcc>()) else { return };
            let is_in_reset = block.reset.is_some_and(|bit| rcc.is_set(bit));
            let hz = (!is_in_reset && block.enable.is_none_or(|bit| rcc.is_set(bit))).then(|| rcc.hz(block));
            if is_in_reset {
                self.slots[index] = Slot::new(self.model, block);
            }
            self.slots[index].hz = hz;
        }
        self.port_closed |= self.model.family == Family::N6 && !self.is_set((N6_RCC_APB4HENR, 1));
        self.list_interrupts();
    }

    fn follow_interrupts(&mut self) {
        let mut has_changed = false;
        for slot in self.slots.iter_mut().filter(|slot| slot.hz.is_some()) {
            let asserted = slot.peripheral.interrupts();
            has_changed |= std::mem::replace(&mut slot.asserted, asserted) != asserted;
        }
        if has_changed {
            self.list_interrupts();
        }
    }

    fn list_interrupts(&mut self) {
        let asserted = self.slots.iter().flat_map(|slot| {
            let lines = slot.block.interrupts.iter().enumerate();
            lines.filter(|(line, _)| slot.asserted >> line & 1 == 1).map(|(_, &(_, number))| number)
        });
        self.interrupts = asserted.collect();
    }

    fn is_set(&self, (address, mask): Bit) -> bool {
        self.peek(address) & mask != 0
    }

    fn slot(&self, address: u32) -> Option<&Slot> {
        self.slots.iter().find(|slot| slot.block.contains(address))
    }

    fn first<T: Peripheral>(&self) -> Option<&T> {
        self.slots.iter().find_map(downcast)
    }

    fn fold(&self, address: u32) -> u32 {
        match (self.model.family, address >> 28) {
            (Family::N6, 5) => address - 0x1000_0000,
            _ => address,
        }
    }
}

fn downcast<T: Peripheral>(slot: &Slot) -> Option<&T> {
    (&*slot.peripheral as &dyn Any).downcast_ref()
}

fn downcast_mut<T: Peripheral>(slot: &mut Slot) -> Option<&mut T> {
    (&mut *slot.peripheral as &mut dyn Any).downcast_mut()
}
