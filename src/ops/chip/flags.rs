//! The status flags that keep an interrupt asserted, paired with their enables by the names in the SVD file.

use super::{Words, ask_map, peek};
use crate::base::{Failure, Span, pattern};
use crate::cortexm::Exception;
use crate::ops::inspect::Inspector;
use crate::session::Readable;
use crate::svd::{Field, Peripheral, Register, RegisterMap, fits_any};

const FLAGS_NAMED: usize = 3;

#[derive(Clone, Copy)]
struct Bit<'a>(&'a Register, &'a Field);

impl Bit<'_> {
    fn name(self) -> String {
        format!("{}.{}", self.0.name, self.1.name)
    }

    fn is_set(self, words: Words<'_>) -> Option<bool> {
        Some(self.1.decode(self.0.value_from(words)?).value == 1)
    }
}

/// One sentence on the flags behind `exception` that are set and enabled.
pub async fn stuck_flag(
    inspector: &mut Inspector<impl Readable>,
    exception: Exception,
) -> Result<Option<String>, Failure> {
    let (name, sources) = ask_map(inspector, move |map| sources_of(map, exception)).await?;
    let mut likely = None;
    for peripheral in &sources {
        let pairs = pairs(peripheral, &name);
        let spans: Vec<Span> = pairs.iter().flat_map(|(flag, enable)| [flag.0.span(), enable.0.span()]).collect();
        let Some(readout) = peek(inspector, &spans).await? else { continue };
        let words = |address| readout.word(address);
        let enabled = |state: Option<bool>| {
            let is_so =
                |(flag, enable): &&(Bit, Bit)| enable.is_set(&words) == Some(true) && flag.is_set(&words) == state;
            pairs.iter().filter(is_so).take(FLAGS_NAMED).copied().collect::<Vec<_>>()
        };
        let said = |(flag, enable): (Bit, Bit)| format!("{} is set and {} enables it", flag.name(), enable.name());
        let set: Vec<String> = enabled(Some(true)).into_iter().map(said).collect();
        if !set.is_empty() {
            return Ok(Some(format!("{}.", set.join("; "))));
        }
        likely = likely.or(unread(&enabled(None)));
    }
    Ok(likely)
}

/// An older UART's status register is among those that a read changes.
fn unread(pairs: &[(Bit<'_>, Bit<'_>)]) -> Option<String> {
    let status = &pairs.first()?.0.0.name;
    let flags: Vec<String> =
        pairs.iter().map(|(flag, enable)| format!("{} ({} is set)", flag.1.name, enable.name())).collect();
    Some(format!("The flag is likely {}; {status} was not read, since a read can change it.", flags.join(" or ")))
}

/// The interrupt's name, and the peripherals that are named in it, as in `TIM1_UP_TIM10`.
fn sources_of(map: &RegisterMap, exception: Exception) -> (String, Vec<Peripheral>) {
    let full = map.exception_name(exception).to_ascii_uppercase();
    let name = full.split(' ').next().unwrap_or_default().to_owned();
    let patterns = name.split('_').map(|word| match word {
        "ADC" | "ADC1" => "ADC#",
        _ if word.starts_with("EXTI") => "EXTI",
        _ => word,
    });
    let sources = map.peripherals(&patterns.collect::<Vec<_>>().join(" "));
    (name, sources)
}

fn bits_of<'a>(peripheral: &'a Peripheral, registers: &'a str) -> impl Iterator<Item = Bit<'a>> {
    let is_wanted =
        move |it: &&Register| !it.write_only && fits_any(registers, it.name.rsplit('.').next().unwrap_or_default());
    let fields = peripheral.registers.iter().filter(is_wanted).flat_map(|it| it.fields.iter().map(move |f| Bit(it, f)));
    fields.filter(|bit| bit.1.width == 1)
}

/// Each flag that can raise `interrupt`, with its enable.
fn pairs<'a>(peripheral: &'a Peripheral, interrupt: &str) -> Vec<(Bit<'a>, Bit<'a>)> {
    let pair = |flag: Bit<'a>| {
        let (registers, names) = enables_of(&peripheral.name, flag, interrupt)?;
        let is_enable = |bit: &Bit| {
            fits_any(&registers, bit.0.name.rsplit('.').next().unwrap_or_default()) && fits_any(&names, &bit.1.name)
        };
        Some((flag, bits_of(peripheral, "*").find(is_enable)?))
    };
    bits_of(peripheral, "SR SR1 ISR ISR_* LISR HISR PR PR1 RPR1 FPR1 CPUPR1").filter_map(pair).collect()
}

/// Patterns for the registers and the fields that may enable `flag`. `None` if it raises another interrupt.
fn enables_of(peripheral: &str, flag: Bit<'_>, interrupt: &str) -> Option<(String, String)> {
    let name = flag.1.name.to_ascii_uppercase();
    if peripheral == "EXTI" {
        let line = u32::from(flag.1.offset);
        let lines = numbers_in(interrupt);
        let is_ours = (*lines.iter().min()?..=*lines.iter().max()?).contains(&line);
        return is_ours.then(|| ("IMR IMR1 CPUIMR1".into(), format!("MR{line} IM{line}")));
    }
    if peripheral.contains("DMA") {
        let (kind, number) = name.split_once("IF")?;
        let own = interrupt.strip_prefix(peripheral)?.split("_DMA").next()?;
        let is_ours = numbers_in(own).contains(&number.parse().ok()?);
        let registers = format!("S{number}CR S{number}FCR CCR{number}");
        return is_ours.then(|| (registers, format!("{kind}IE")));
    }
    if pattern!("^TIM(1|8|20)$").is_match(peripheral) {
        // These timers have an interrupt for each kind of event.
        let kinds = [("UIF", "_UP"), ("CC", "_CC"), ("B", "_BRK"), ("TIF", "_TRG"), ("COM", "_COM")];
        kinds.iter().find(|(start, word)| name.starts_with(start) && interrupt.contains(word))?;
    }
    let is_i2c = peripheral.starts_with("I2C");
    let names = match name.as_str() {
        "ORE" => "RXNEIE RXFNEIE".into(),
        "TXIS" => "TXIE".into(),
        "RXNE" if is_i2c => "RXIE".into(),
        "SB" | "BTF" | "ADDR" | "STOPF" if is_i2c => format!("ITEVTEN {}IE", name.trim_end_matches('F')),
        _ => format!("{name}IE {}IE", name.strip_suffix("IF").or(name.strip_suffix('F')).unwrap_or(&name)),
    };
    Some(("CR CR# CR1_* DIER IER".into(), names))
}

fn numbers_in(name: &str) -> Vec<u32> {
    name.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok()).collect()
}
