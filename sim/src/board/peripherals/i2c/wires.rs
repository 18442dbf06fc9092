//! One I2C bus with its pull-ups: who is addressed, and a record of what crosses it.

use super::devices::{Device, Eeprom, Sensor};
use crate::events::Event;

#[derive(Debug)]
pub struct Wires {
    name: &'static str,
    devices: Vec<(u8, Box<dyn Device>)>,
    /// The device that takes part, until the master refuses a byte of its.
    addressed: Option<usize>,
    /// The transfer so far, as its event will have it.
    traffic: Vec<String>,
    /// The transfers that have ended and have not been logged.
    pub ended: Vec<Event>,
    /// How far the master's step has got.
    pub(super) progress: u32,
    pub(super) is_core_halted: bool,
    /// Something keeps that line low.
    pub holds_scl: bool,
    pub holds_sda: bool,
}

impl Wires {
    /// Those of I2C1 and I2C2. Nothing is on the second.
    pub fn of_board() -> [Wires; 2] {
        let bus = |name, devices| Wires {
            name,
            devices,
            addressed: None,
            traffic: Vec::new(),
            ended: Vec::new(),
            progress: 0,
            is_core_halted: false,
            holds_scl: false,
            holds_sda: false,
        };
        [
            bus("I2C1", vec![(0x50, Box::new(Eeprom::new()) as _), (0x76, Box::new(Sensor::new()) as _)]),
            bus("I2C2", vec![]),
        ]
    }

    pub(super) fn pass(&mut self, microseconds: u32) {
        self.devices.iter_mut().for_each(|(_, device)| device.pass(microseconds));
    }

    pub(super) fn is_scl_low(&self) -> bool {
        self.holds_scl || self.addressed.is_some_and(|index| self.devices[index].1.stretches_clock())
    }

    pub(super) fn start(&mut self) {
        self.addressed = None;
        self.traffic.push("S".into());
    }

    /// This and the next say whether the byte was acknowledged.
    pub(super) fn address(&mut self, byte: u8) -> bool {
        let (address, is_read) = (byte >> 1, byte & 1 == 1);
        self.addressed = self.devices.iter_mut().position(|(own, device)| *own == address && device.begin(is_read));
        self.note(format!("{address:02x}{}", if is_read { 'r' } else { 'w' }), self.addressed.is_some())
    }

    pub(super) fn send(&mut self, byte: u8) -> bool {
        let is_taken = self.device().is_some_and(|device| device.take(byte));
        self.note(format!("{byte:02x}"), is_taken)
    }

    pub(super) fn receive(&mut self, acknowledges: bool) -> u8 {
        let given = self.device().map_or(0xFF, |device| device.give());
        let byte = if self.holds_sda { 0 } else { given };
        self.addressed.take_if(|_| !acknowledges);
        self.note(format!("{byte:02x}"), acknowledges);
        byte
    }

    pub(super) fn stop(&mut self) {
        self.device().into_iter().for_each(|device| device.stop());
        self.traffic.push("P".into());
        self.abandon();
    }

    /// The master has let go, with or without a stop condition.
    pub fn abandon(&mut self) {
        (self.addressed, self.progress) = (None, 0);
        if !self.traffic.is_empty() {
            let traffic = std::mem::take(&mut self.traffic).join(" ");
            self.ended.push(Event::I2c { bus: self.name, traffic, halted: self.is_core_halted });
        }
    }

    fn device(&mut self) -> Option<&mut Box<dyn Device>> {
        Some(&mut self.devices[self.addressed?].1)
    }

    fn note(&mut self, byte: String, is_acknowledged: bool) -> bool {
        self.traffic.push(byte + if is_acknowledged { "+" } else { "-" });
        is_acknowledged
    }
}
