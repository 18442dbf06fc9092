//! What each pin of a GPIO port is set to do.

use super::{GateBits, Words, ask_map, bits, peek};
use crate::base::{Failure, Span};
use crate::ops::inspect::Inspector;
use crate::svd::Peripheral;

const MODER: u32 = 0x00;
const OTYPER: u32 = 0x04;
const PUPDR: u32 = 0x0C;
const IDR: u32 = 0x10;
const ODR: u32 = 0x14;
const AFRL: u32 = 0x20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Function {
    Input,
    Output,
    Alternate(u32),
    Analog,
}

impl Function {
    /// What [`Self::of`] needs of the port at `base`.
    pub fn spans(base: u32) -> [Span; 2] {
        [Span::word(base), Span::new(base.wrapping_add(AFRL), 8)]
    }

    /// For any series but the F1.
    pub fn of(base: u32, pin: u32, words: Words<'_>) -> Option<Self> {
        let at = |offset: u32| words(base.checked_add(offset)?);
        Some(match bits(at(MODER)?, 2 * pin, 2) {
            0 => Self::Input,
            1 => Self::Output,
            2 => Self::Alternate(bits(at(AFRL + pin / 8 * 4)?, pin % 8 * 4, 4)),
            _ => Self::Analog,
        })
    }

    pub fn name(self) -> String {
        match self {
            Self::Input => "input".into(),
            Self::Output => "output".into(),
            Self::Alternate(number) => format!("AF{number}"),
            Self::Analog => "analog".into(),
        }
    }
}

/// Each pin by its name, such as `PA2`. `None` unless this is a port whose registers were read.
pub fn port_rows(port: &Peripheral, words: Words<'_>) -> Option<Vec<(String, String)>> {
    let letter = letter_of(port)?;
    let row = |pin| if is_f1(port) { f1_row(port.base, pin, words) } else { row(port.base, pin, words) };
    (0..16).map(|pin| Some((format!("P{letter}{pin}"), row(pin)?))).collect()
}

fn letter_of(port: &Peripheral) -> Option<&str> {
    port.name.strip_prefix("GPIO").filter(|letter| letter.len() == 1)
}

fn is_f1(port: &Peripheral) -> bool {
    port.registers.iter().any(|register| register.name.ends_with(".CRL"))
}

/// The open-drain pins that have an alternate function, as those of I2C do, and whether each reads high.
pub async fn open_drain_pins(inspector: &mut Inspector) -> Result<Option<Vec<(String, bool)>>, Failure> {
    let ports = ask_map(inspector, |map| {
        let ports = map.peripherals("GPIO*").into_iter().filter(|port| letter_of(port).is_some());
        ports.map(|port| (GateBits::of(map, &port.name), port)).collect::<Vec<_>>()
    })
    .await?;
    // The file may describe ports that this chip lacks, and those never have a clock.
    let gates: Vec<Span> = ports.iter().flat_map(|(gate, _)| gate.spans()).collect();
    let Some(rcc) = peek(inspector, &gates).await? else { return Ok(None) };
    let is_clocked = |gate: &GateBits| gate.judge(&|address| rcc.word(address)).is_none_or(|gate| gate.is_on);
    let ports: Vec<&Peripheral> = ports.iter().filter(|(gate, _)| is_clocked(gate)).map(|(_, port)| port).collect();
    let spans = ports.iter().map(|port| Span::new(port.base, if is_f1(port) { 12 } else { IDR + 4 }));
    let Some(readout) = peek(inspector, &spans.collect::<Vec<_>>()).await? else { return Ok(None) };
    let of_port = |port: &&Peripheral| open_drain_of(port, &|address| readout.word(address));
    Ok(ports.iter().map(of_port).collect::<Option<Vec<_>>>().map(|pins| pins.concat()))
}

fn open_drain_of(port: &Peripheral, words: Words<'_>) -> Option<Vec<(String, bool)>> {
    let (letter, at) = (letter_of(port)?, |offset: u32| words(port.base.checked_add(offset)?));
    let mut pins = Vec::new();
    for pin in 0..16 {
        let (is_one, levels) = match is_f1(port) {
            true => (bits(at(pin / 8 * 4)?, pin % 8 * 4, 4) > 0b1100, at(8)?),
            false => (bits(at(MODER)?, 2 * pin, 2) == 2 && bits(at(OTYPER)?, pin, 1) == 1, at(IDR)?),
        };
        pins.extend(is_one.then(|| (format!("P{letter}{pin}"), bits(levels, pin, 1) == 1)));
    }
    Some(pins)
}

fn row(base: u32, pin: u32, words: Words<'_>) -> Option<String> {
    let of_pin = |offset: u32, width: u32| Some(bits(words(base.checked_add(offset)?)?, pin * width, width));
    let function = Function::of(base, pin, words)?;
    let mut parts = vec![function.name()];
    if function != Function::Analog {
        parts.extend((function != Function::Input && of_pin(OTYPER, 1)? == 1).then(|| "open-drain".into()));
        parts.extend([None, Some("pull-up"), Some("pull-down"), None][of_pin(PUPDR, 2)? as usize].map(Into::into));
        let driven = of_pin(ODR, 1)?;
        parts.extend((function == Function::Output).then(|| format!("set to {driven}")));
        parts.push(format!("reads {}", of_pin(IDR, 1)?));
    }
    Some(parts.join(", "))
}

/// The F1 has four bits a pin in CRL and CRH, which IDR and ODR follow.
fn f1_row(base: u32, pin: u32, words: Words<'_>) -> Option<String> {
    let at = |offset: u32| words(base.checked_add(offset)?);
    let (setting, level, driven) = (bits(at(pin / 8 * 4)?, pin % 8 * 4, 4), at(8)? >> pin & 1, at(12)? >> pin & 1);
    let function = match (setting & 3 == 0, setting >> 2) {
        (true, 0) => return Some("analog".into()),
        (true, 2) => format!("input, pull-{}", if driven == 1 { "up" } else { "down" }),
        (true, _) => "input".into(),
        (false, 0) => format!("output, set to {driven}"),
        (false, 1) => format!("output, open-drain, set to {driven}"),
        (false, 2) => "AF".into(),
        (false, _) => "AF, open-drain".into(),
    };
    Some(format!("{function}, reads {level}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_f1_pin_takes_its_pull_from_odr() {
        let port = [0x0000_0B80, 0x0000_0007, 0b110, 0b010];
        let rows = [0, 1, 2, 8].map(|pin| f1_row(0, pin, &|at| port.get(at as usize / 4).copied()).unwrap());
        assert_eq!(rows, ["analog", "input, pull-up, reads 1", "AF, reads 1", "output, open-drain, set to 0, reads 0"]);
    }
}
