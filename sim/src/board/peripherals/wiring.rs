//! The pins that are wired to the probe: the console's two, and SWD's.

use std::collections::VecDeque;

use super::gpio::Gpio;
use super::rcc::Rcc;
use super::uart::Uart;
use super::{Peripherals, downcast, downcast_mut};

/// A byte on the console's TX line.
#[derive(Clone, Copy, Debug)]
pub struct Sent {
    pub byte: u8,
    pub baud: Option<u64>,
}

impl Peripherals {
    /// PA13 or PA14 is no longer in its debug function.
    pub fn swd_pins_taken(&self) -> bool {
        let port_a = self.model.registers.gpioa;
        self.slot(port_a).is_some() && [13, 14].iter().any(|&pin| self.function_of(port_a, pin) != Some(0))
    }

    /// `None` where the bench does not know the USART's clock.
    pub fn console_baud(&self) -> Option<u64> {
        let slot = self.slot(self.model.console.uart).filter(|_| self.first().is_some_and(Rcc::knows_its_rates))?;
        Some(downcast::<Uart>(slot)?.baud(slot.hz?))
    }

    /// Gives the console's USART the next typed byte. What it cannot hear is lost.
    pub fn receive(&mut self, typed: &mut VecDeque<u8>) {
        if typed.is_empty() {
            return;
        }
        let is_wired = self.is_wired(self.model.console.rx_pin);
        match self.console_uart() {
            Some(uart) if is_wired => uart.receive(typed),
            _ => typed.clear(),
        }
        self.follow_interrupts();
    }

    pub(super) fn send_to_console(&mut self) {
        if let Some(byte) = self.console_uart().and_then(Uart::take_sent)
            && self.is_wired(self.model.console.tx_pin)
        {
            self.sent.push(Sent { byte, baud: self.console_baud() });
        }
    }

    fn console_uart(&mut self) -> Option<&mut Uart> {
        let base = self.model.console.uart;
        self.slots.iter_mut().find(|slot| slot.block.base == base && slot.hz.is_some()).and_then(downcast_mut)
    }

    fn is_wired(&self, pin: u32) -> bool {
        self.function_of(self.model.console.port, pin) == Some(self.model.console.function)
    }

    /// A pin keeps its function when its port's clock stops.
    pub(super) fn function_of(&self, port: u32, pin: u32) -> Option<u32> {
        downcast::<Gpio>(self.slot(port)?)?.alternate_function(pin)
    }
}
