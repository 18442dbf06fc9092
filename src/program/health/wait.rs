//! What a loop waits for.

use crate::base::hex;
use crate::cortexm::{Exception, SYST_CSR, SYST_CVR};
use crate::program::stack::Place;
use crate::svd::{Field, Named, RegisterMap};

/// Every STM32's USART has RXNE at this bit, of a register at one of these offsets.
const RXNE: (u32, [u32; 2]) = (1 << 5, [0, 0x1C]);

/// A program that was not seen to get on.
#[derive(Debug, Clone)]
pub struct Stuck {
    pub place: Place,
    pub caller: Option<Place>,
    pub awaited: Option<Awaited>,
    /// The handler that the core was in at most readings.
    pub handler: Option<Exception>,
    pub never_left_handler: bool,
    /// An exception that was pending at every reading.
    pub held_back: Option<Exception>,
    pub is_masked: bool,
    /// VTOR, and the program's own table, if they differ.
    pub other_vectors: Option<(u32, u32)>,
}

#[derive(Debug, Clone)]
pub enum Awaited {
    Flag(Flag),
    /// The name of a count that stands still.
    Clock(String),
    /// The name of a variable that no interrupt can change.
    Variable(String),
    /// A copy in a register, of the variable with this name.
    Copy(Option<String>),
}

/// Some bits of a peripheral's register.
#[derive(Debug, Clone)]
pub struct Flag {
    pub name: String,
    pub address: u32,
    pub mask: u32,
    /// It changes only when something arrives on a serial port or a bus.
    pub is_reception: bool,
    pub is_pin: bool,
    /// The count of its timer, which shows that the flag is on its way.
    pub counter: Option<u32>,
}

impl Flag {
    /// This may parse an SVD file.
    pub fn at(address: u32, mask: u32, chip: &RegisterMap) -> Self {
        let (word, mask) = (address & !3, mask << (address % 4 * 8));
        let Some((block, register)) = chip.register_at(address) else {
            let name = if mask == u32::MAX { hex(word) } else { format!("the bits {} of {}", hex(mask), hex(word)) };
            let is_reception = mask == RXNE.0 && RXNE.1.contains(&(word % 0x400));
            return Self { name, address: word, mask, is_reception, is_pin: false, counter: None };
        };
        let bits = mask >> (register.address % 4 * 8);
        let is_tested = |field: &&Field| (field.offset..field.offset + field.width).any(|bit| bits >> bit & 1 == 1);
        let fields: Vec<&str> = register.fields.iter().filter(is_tested).map(|field| field.name.as_str()).collect();
        let (peripheral, own) = register.name.split_once('.').unwrap_or_default();
        let has = |prefix: &str| fields.iter().any(|field| field.starts_with(prefix));
        let is_reception = match block.contains("UART") || block.contains("USART") {
            true => has("RX") && !has("T"),
            false => block.contains("CAN") && (own.starts_with("RF") || own.starts_with("RXF")),
        };
        let counter = match chip.find(&format!("{peripheral}.CNT")).map(|found| found.named) {
            Ok(Named::Register(counter)) => Some(counter.address),
            _ => (word == SYST_CSR).then_some(SYST_CVR),
        };
        let name = match fields.len() {
            1 | 2 if mask != u32::MAX => format!("{}.{}", register.name, fields.join("|")),
            _ => register.name.clone(),
        };
        let is_pin = block.starts_with("GPIO") && own == "IDR" || block == "EXTI";
        Self { name, address: word, mask, is_reception, is_pin, counter }
    }
}
