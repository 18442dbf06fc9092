//! The interrupts that are enabled, pending or active.

use super::{Words, ask_map, bits, peek};
use crate::base::{Failure, Span};
use crate::cortexm::{Cpu, Exception, NVIC_IABR0, NVIC_ISER0, NVIC_ISPR0};
use crate::devicedb::Part;
use crate::ops::inspect::Inspector;
use crate::session::Readable;
use crate::svd::RegisterMap;

const IPR: u32 = 0xE000_E400;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Interrupt {
    pub exception: Exception,
    /// Such as `USART2 (IRQ 38)`.
    pub name: String,
    pub enabled: bool,
    pub pending: bool,
    /// A baseline core has no register for this.
    pub active: bool,
    /// The register's byte, as BASEPRI has it. A dump has none.
    pub priority: Option<u8>,
}

/// The number that `NVIC_SetPriority` takes for a priority's byte.
pub fn priority_number(byte: u8, part: &Part, cpu: Cpu) -> u8 {
    let unused_bits = match part.series.as_str() {
        "STM32L5" => 5,
        _ if cpu.is_mainline() => 4,
        _ => 6,
    };
    byte >> unused_bits
}

fn count(cpu: Cpu) -> u32 {
    if cpu.is_mainline() { 240 } else { 32 }
}

/// `None` if the NVIC's enable and pending registers were not read.
pub fn interrupts_in(map: &RegisterMap, cpu: Cpu, words: Words<'_>) -> Option<Vec<Interrupt>> {
    words(NVIC_ISER0).and(words(NVIC_ISPR0))?;
    let interrupt = |irq: u32| {
        let is_in = |bank: u32| words(bank + irq / 32 * 4).is_some_and(|word| bits(word, irq % 32, 1) == 1);
        let (enabled, pending, active) = (is_in(NVIC_ISER0), is_in(NVIC_ISPR0), cpu.is_mainline() && is_in(NVIC_IABR0));
        let (exception, priority) = (Exception(irq + 16), words(IPR + irq / 4 * 4));
        let priority = priority.map(|word| word.to_le_bytes()[irq as usize % 4]);
        (enabled || pending || active).then(|| Interrupt {
            exception,
            name: map.exception_name(exception),
            enabled,
            pending,
            active,
            priority,
        })
    };
    Some((0..count(cpu)).filter_map(interrupt).collect())
}

pub async fn interrupts(inspector: &mut Inspector<impl Readable>) -> Result<Option<Vec<Interrupt>>, Failure> {
    let cpu = inspector.target.cpu();
    let bank = |start| Span::new(start, count(cpu).div_ceil(32) * 4);
    let mut spans = vec![bank(NVIC_ISER0), bank(NVIC_ISPR0), Span::new(IPR, count(cpu))];
    spans.extend(cpu.is_mainline().then(|| bank(NVIC_IABR0)));
    let Some(readout) = peek(inspector, &spans).await? else { return Ok(None) };
    ask_map(inspector, move |map| interrupts_in(map, cpu, &|address| readout.word(address))).await
}
