//! I2C masters in both of ST's register layouts, and the buses that their pins lead to.

mod devices;
mod newer;
mod older;
mod wires;

use super::gpio::Gpio;
use super::{Peripheral, Peripherals, Slot, downcast_mut};
use crate::model::{Family, Kind};
use newer::Newer;
use older::Older;
pub use wires::Wires;

/// The pins of port B that each block can have its SCL on. SDA is the next one.
const CLOCK_PINS: [(&str, &[u32]); 2] = [("I2C1", &[6, 8]), ("I2C2", &[10])];
/// A byte takes 90 µs, as at 100 kHz. Beside a running core it takes this many times as long, so that the slow core
/// gets as far during a byte as drivers expect.
const SLOWED_BY: u32 = 22;

pub fn block(family: Family) -> Box<dyn Peripheral> {
    if family == Family::F4 { Box::<Older>::default() } else { Box::<Newer>::default() }
}

/// What a master is putting on the bus.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Step {
    Start,
    Address(u8),
    Send(u8),
    Receive,
    Stop,
}

trait Master {
    fn step(&self) -> Option<Step>;

    /// Whether it has the bus, and so keeps SCL low between its steps.
    fn has_bus(&self) -> bool;

    fn sense(&mut self, is_scl_low: bool, is_sda_low: bool);

    /// The step has had its time. `dma_left` is what the stream that reads this block has yet to move.
    fn finish(&mut self, step: Step, wires: &mut Wires, dma_left: Option<u32>);

    fn lose_arbitration(&mut self);
}

fn master_in(slot: &mut Slot) -> Option<&mut dyn Master> {
    if downcast_mut::<Older>(slot).is_some() {
        return Some(downcast_mut::<Older>(slot)?);
    }
    Some(downcast_mut::<Newer>(slot)?)
}

impl Peripherals {
    pub(super) fn pass_on_i2c(&mut self, microseconds: u32, is_halted: bool) {
        self.i2c.iter_mut().for_each(|wires| wires.pass(microseconds));
        for index in 0..self.slots.len() {
            if self.slots[index].block.kind == Kind::I2c && self.slots[index].hz.is_some() {
                self.drive_bus(index, microseconds, is_halted);
            }
        }
    }

    fn drive_bus(&mut self, slot: usize, microseconds: u32, is_halted: bool) -> Option<()> {
        let block = self.slots[slot].block;
        let bus = CLOCK_PINS.iter().position(|(name, _)| *name == block.name)?;
        let (port, function) =
            (self.model.registers.gpioa + 0x400, if self.model.family == Family::F4 { 4 } else { 6 });
        // A block whose pin has another function sees that line low.
        let [has_scl, has_sda] =
            [0, 1].map(|line| CLOCK_PINS[bus].1.iter().any(|pin| self.function_of(port, pin + line) == Some(function)));
        let dma_left = self.items_left(block.base + older::DR);
        let (master, wires) = (master_in(&mut self.slots[slot])?, &mut self.i2c[bus]);
        let (is_scl_low, is_sda_low) = (wires.is_scl_low() || !has_scl, wires.holds_sda || !has_sda);
        master.sense(is_scl_low, is_sda_low);
        wires.is_core_halted = is_halted;

        match master.step() {
            None if !master.has_bus() => wires.abandon(),
            Some(step) if !is_scl_low => {
                wires.progress += microseconds * if is_halted { SLOWED_BY } else { 1 };
                let length = if matches!(step, Step::Start | Step::Stop) { 10 } else { 90 };
                if wires.progress >= length * SLOWED_BY {
                    wires.progress = 0;
                    match step {
                        Step::Stop if is_sda_low => {}
                        Step::Start | Step::Address(_) | Step::Send(_) if is_sda_low => master.lose_arbitration(),
                        _ => master.finish(step, wires, dma_left),
                    }
                }
            }
            _ => {}
        }

        let levels = [!wires.is_scl_low() && !master.has_bus(), !wires.holds_sda];
        let port = self.slots.iter_mut().find(|slot| slot.block.base == port).and_then(downcast_mut::<Gpio>)?;
        for scl in CLOCK_PINS[bus].1 {
            (*scl..).zip(levels).for_each(|(pin, is_high)| port.set_line(pin, is_high));
        }
        Some(())
    }
}
