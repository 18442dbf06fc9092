//! Whether RCC gives a peripheral its clock.

use super::{Words, ask_map, peek};
use crate::base::{Failure, Span, pattern};
use crate::ops::inspect::Inspector;
use crate::session::Readable;
use crate::svd::{Field, Peripheral, Register, RegisterMap};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Gate {
    /// Such as `RCC.APB1ENR.TIM3EN`.
    pub bit: String,
    pub is_on: bool,
    /// With TrustZone, the bit of a secure peripheral reads as zero from outside.
    may_be_hidden: bool,
}

impl Gate {
    pub fn sentence(&self, peripheral: &str) -> String {
        let state = if self.is_on { "on" } else { "off" };
        let unless = if self.may_be_hidden && !self.is_on { ", unless secure code owns it" } else { "" };
        format!("The clock of {peripheral} is {state}{unless}: {} is {}.", self.bit, u8::from(self.is_on))
    }
}

/// The bits that turn one peripheral's clock on. A part with two cores has one for each.
#[derive(Debug, Clone, Default)]
pub struct GateBits {
    bits: Vec<(Register, Field)>,
    may_be_hidden: bool,
}

impl GateBits {
    pub fn of(map: &RegisterMap, peripheral: &str) -> Self {
        let may_be_hidden = map.chip().cpu.is_some_and(|cpu| cpu.is_armv8());
        let bits = map.peripherals("RCC").first().map(|rcc| bits_in(rcc, peripheral)).unwrap_or_default();
        Self { bits, may_be_hidden }
    }

    pub fn spans(&self) -> Vec<Span> {
        self.bits.iter().map(|(register, _)| register.span()).collect()
    }

    /// Each bit's word, and its mask there.
    pub fn masks(&self) -> Vec<(u32, u32)> {
        self.bits.iter().filter_map(|(register, field)| Some((register.address, field.insert(0, 1)?))).collect()
    }

    pub fn judge(&self, words: Words<'_>) -> Option<Gate> {
        let read = |(register, field): &(Register, Field)| {
            let is_on = field.decode(register.value_from(words)?).value == 1;
            Some(Gate { bit: format!("{}.{}", register.name, field.name), is_on, may_be_hidden: self.may_be_hidden })
        };
        let gates: Vec<Gate> = self.bits.iter().map(read).collect::<Option<_>>()?;
        gates.iter().find(|gate| gate.is_on).or(gates.first()).cloned()
    }
}

fn bits_in(rcc: &Peripheral, peripheral: &str) -> Vec<(Register, Field)> {
    // The others are for sleep and stop.
    let is_for_running = |register: &&Register| {
        let name = &register.name;
        !register.write_only && pattern!(r"ENR\d?$").is_match(name) && !pattern!("(LP|SM|ST|AM)ENR").is_match(name)
    };
    let named = |name: String| {
        let fields = rcc.registers.iter().filter(is_for_running).flat_map(|it| it.fields.iter().map(move |f| (it, f)));
        let is_it = |field: &Field| field.width == 1 && field.name.eq_ignore_ascii_case(&format!("{name}EN"));
        fields.filter(|(_, field)| is_it(field)).map(|(register, field)| (register.clone(), field.clone())).collect()
    };
    spellings(&peripheral.to_ascii_uppercase())
        .into_iter()
        .map(named)
        .find(|bits: &Vec<_>| !bits.is_empty())
        .unwrap_or_default()
}

/// What ST's files call a peripheral in RCC, the likeliest first.
fn spellings(name: &str) -> Vec<String> {
    let others: &[&str] = match name {
        // The flash interface's bit does not stop its registers on every series.
        "FLASH" => return Vec::new(),
        "ADC1" | "ADC2" => &["ADC12"],
        "DAC" | "DAC1" => &["DAC", "DAC1", "DAC12"],
        "DMA1" => &["DMA"],
        "LPUART" => &["LPUART1"],
        _ => &[],
    };
    let renamed = [("GPIO", "IOP"), ("UART", "USART")].into_iter();
    let renamed = renamed.filter_map(|(ours, theirs)| Some(format!("{theirs}{}", name.strip_prefix(ours)?)));
    [name].iter().chain(others).map(ToString::to_string).chain(renamed).collect()
}

pub async fn clock_of(inspector: &mut Inspector<impl Readable>, peripheral: &str) -> Result<Option<Gate>, Failure> {
    let peripheral = peripheral.to_owned();
    let bits = ask_map(inspector, move |map| GateBits::of(map, &peripheral)).await?;
    Ok(peek(inspector, &bits.spans()).await?.and_then(|readout| bits.judge(&|address| readout.word(address))))
}
