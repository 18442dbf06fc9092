//! How each UART of a chip is set up: its clock, its speed and its pins.

use super::buses::{Buses, Rate, Series};
use super::pins::Function;
use super::uart_pins;
use super::{Gate, GateBits, Words, ask_map, bits, peek};
use crate::base::{Failure, Span};
use crate::ops::inspect::Inspector;
use crate::session::Readable;
use crate::svd::RegisterMap;

const PRESCALERS: [u32; 12] = [1, 2, 4, 6, 8, 10, 12, 16, 32, 64, 128, 256];

pub struct Uart {
    pub name: String,
    pub base: u32,
    pub gate: Gate,
    /// It has its clock, and UE and TE are set.
    pub sends: bool,
    pub brr: u32,
    pub clock: Option<Rate>,
    pub baud: Option<Rate>,
    /// Those that it can send on. Empty if they are not known.
    pub pins: Vec<Pin>,
}

pub struct Pin {
    pub name: String,
    pub port: String,
    pub port_gate: Gate,
    pub needs: Function,
    /// `None` while its port has no clock.
    pub has: Option<Function>,
}

impl Pin {
    pub fn is_routed(&self) -> bool {
        self.has == Some(self.needs)
    }
}

struct Block {
    name: String,
    base: u32,
    gate: GateBits,
}

fn blocks(map: &RegisterMap, names: &str) -> Vec<Block> {
    let blocks = map.peripherals(names).into_iter().map(|it| {
        let name = if it.name == "LPUART" { "LPUART1".into() } else { it.name };
        Block { gate: GateBits::of(map, &name), name, base: it.base }
    });
    blocks.collect()
}

/// The addresses of CR1 and BRR, and of PRESC where there is one.
fn registers(series: Series, base: u32) -> (u32, u32, Option<u32>) {
    let at = |offset| base.wrapping_add(offset);
    if series == Series::F4 { (at(0x0C), at(0x08), None) } else { (at(0x00), at(0x0C), Some(at(0x2C))) }
}

/// RCC is read first, so that no block without a clock is read.
pub async fn survey(inspector: &mut Inspector<impl Readable>) -> Result<Option<(Buses, Vec<Uart>)>, Failure> {
    let part = inspector.part();
    let Some(series) = Series::of(&part) else { return Ok(None) };
    let find = |map: &RegisterMap| {
        let rcc = map.peripherals("RCC").first().map(|rcc| rcc.base);
        (rcc, blocks(map, "USART# UART# LPUART#"), blocks(map, "GPIOA GPIOB GPIOC GPIOD GPIOG"))
    };
    let (Some(rcc), uarts, ports) = ask_map(inspector, find).await? else { return Ok(None) };
    let mut spans = series.spans(rcc);
    spans.extend(uarts.iter().chain(&ports).flat_map(|block| block.gate.spans()));
    let Some(clocks) = peek(inspector, &spans).await? else { return Ok(None) };

    let is_on = |block: &&Block| block.gate.judge(&|address| clocks.word(address)).is_some_and(|gate| gate.is_on);
    spans.extend(ports.iter().filter(is_on).flat_map(|port| Function::spans(port.base)));
    for (control, divider, prescaler) in uarts.iter().filter(is_on).map(|uart| registers(series, uart.base)) {
        spans.extend([control, divider].into_iter().chain(prescaler).map(Span::word));
    }
    let Some(readout) = peek(inspector, &spans).await? else { return Ok(None) };
    let words = |address| readout.word(address);
    let Some(buses) = Buses::of(&part, rcc, &words) else { return Ok(None) };
    let uarts = uarts.into_iter().filter_map(|uart| describe(uart, &ports, series, &buses, &words)).collect();
    Ok(Some((buses, uarts)))
}

fn describe(uart: Block, ports: &[Block], series: Series, buses: &Buses, words: Words<'_>) -> Option<Uart> {
    let (gate, clock) = (uart.gate.judge(words)?, buses.of_uart(&uart.name));
    let (control, divider, prescaler) = registers(series, uart.base);
    let read = |address| if gate.is_on { words(address) } else { Some(0) };
    let (control, brr, prescaler) = (read(control)?, read(divider)?, prescaler.map_or(Some(0), read)?);
    let prescaler = PRESCALERS[bits(prescaler, 0, 4).min(11) as usize];
    let (times, cycles) = match (uart.name.starts_with("LP"), bits(control, 15, 1) == 1) {
        (true, _) => (256.0, bits(brr, 0, 20)),
        (false, true) => (1.0, bits(brr, 4, 12) << 3 | brr & 7),
        (false, false) => (1.0, bits(brr, 0, 16)),
    };
    let is_enabled = bits(control, if series == Series::F4 { 13 } else { 0 }, 1) == 1;

    let mut pins = Vec::new();
    for &(letter, pin, function) in uart_pins::of(series, &uart.name) {
        // A small part lacks the port, and its file the port's clock.
        let port = ports.iter().find(|port| port.name.ends_with(letter));
        let Some((port, port_gate)) = port.and_then(|port| Some((port, port.gate.judge(words)?))) else { continue };
        let has = if port_gate.is_on { Some(Function::of(port.base, pin, words)?) } else { None };
        let (name, needs) = (format!("P{letter}{pin}"), Function::Alternate(function));
        pins.push(Pin { name, port: port.name.clone(), port_gate, needs, has });
    }
    let baud = clock.and_then(|clock| clock.scaled(times, cycles * prescaler));
    let sends = is_enabled && bits(control, 3, 1) == 1;
    Some(Uart { name: uart.name, base: uart.base, gate, sends, brr, clock, baud, pins })
}
