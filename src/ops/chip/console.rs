//! Why a console is silent or garbled.
//!
//! Nothing tells which UART is wired to the console. So silence is blamed only on a UART that the program has set up
//! by halves, and a speed only once garbled text has shown that something sends on our line.

use super::buses::{Buses, Rate};
use super::interrupts;
use super::pins::Function;
use super::uart::{self, Pin, Uart};
use crate::base::{Failure, word_of};
use crate::ops::inspect::{Inspector, Program};
use crate::session::Readable;

/// A receiver follows a sender that is this far off.
const TOLERANCE: f64 = 0.03;
const USUAL_CRYSTALS_MHZ: [f64; 5] = [8.0, 12.0, 16.0, 24.0, 25.0];
/// The bytes that a UART's registers take.
const UART_LEN: u32 = 0x30;
/// The one such address with UARTs that fits a MOV, and that instruction without its register.
const MOVED_PAGE: u32 = 0x4000_4000;
const MOVE: u32 = 0x2040_F04F;

/// One sentence with its evidence. `is_garbled` says that bytes arrived which are no text; otherwise none arrived.
pub async fn console_trouble(
    inspector: &mut Inspector<impl Readable>,
    our_baud: u32,
    is_garbled: bool,
) -> Result<Option<String>, Failure> {
    let Some((buses, uarts)) = uart::survey(inspector).await? else { return Ok(None) };
    let is_routed = |uart: &&Uart| uart.pins.iter().any(Pin::is_routed);
    let working: Vec<&Uart> = uarts.iter().filter(|it| it.sends && (it.pins.is_empty() || is_routed(it))).collect();
    if is_garbled {
        // If one of them may be right, the bytes may be just what the program sends.
        let wrong: Option<Vec<String>> = working.iter().map(|uart| wrong_speed(uart, &buses, our_baud)).collect();
        return Ok(wrong.filter(|wrong| !wrong.is_empty()).map(|wrong| format!("{}.", wrong.join("; "))));
    }
    if let Some(uart) = uarts.iter().find(|uart| uart.sends && !uart.pins.is_empty() && !is_routed(uart)) {
        return Ok(Some(no_pin(uart)));
    }
    // CubeMX gives a Nucleo's console pins to their UART even in a project that never uses it.
    for uart in uarts.iter().filter(|uart| !uart.gate.is_on).filter(is_routed) {
        let is_own = |name: &str| name.split(' ').next() == Some(&uart.name);
        let listed = interrupts(inspector).await?.unwrap_or_default();
        let sign = match inspector.program() {
            _ if listed.iter().any(|it| it.enabled && is_own(&it.name)) => "its interrupt is enabled",
            Some(program) if working.is_empty() && has_address_of(program, uart) => {
                "the program seems to have its address"
            }
            _ => continue,
        };
        let pins: Vec<&str> = uart.pins.iter().filter(|pin| pin.is_routed()).map(|pin| &*pin.name).collect();
        let (name, bit, pins) = (&uart.name, &uart.gate.bit, pins.join(" and "));
        return Ok(Some(format!(
            "{name} cannot send, because its clock is off ({bit} is 0), although it was given {pins} and {sign}."
        )));
    }
    Ok(None)
}

/// As a literal, or by a MOV of the address of its 4 KB, from which compilers reach the registers.
fn has_address_of(program: &Program, uart: &Uart) -> bool {
    let page = uart.base & !0xFFF;
    let is_move = |word: u32| page == MOVED_PAGE && word & !0x0F00_0000 == MOVE;
    let mut words = program.image.bytes.runs().iter().flat_map(|run| run.bytes.windows(4).step_by(2)).map(word_of);
    words.any(|word| word.wrapping_sub(uart.base) < UART_LEN || is_move(word))
}

fn no_pin(uart: &Uart) -> String {
    // The debug port's pins come out of reset in AF0.
    let is_misrouted = |pin: &&Pin| matches!(pin.has, Some(Function::Alternate(1..)));
    let misrouted: Vec<&Pin> = uart.pins.iter().filter(is_misrouted).collect();
    let shown = if misrouted.is_empty() { uart.pins.iter().collect() } else { misrouted };
    let mut evidence: Vec<String> = shown
        .into_iter()
        .map(|pin| match pin.has {
            Some(has) => format!("{} is {}, not {}", pin.name, has.name(), pin.needs.name()),
            None => format!("the clock of {} is off ({} is 0)", pin.port, pin.port_gate.bit),
        })
        .collect();
    evidence.dedup();
    format!("{} is enabled, but none of its TX pins was seen in its function: {}.", uart.name, evidence.join("; "))
}

/// `None` if its speed is not known, or is ours as far as can be told.
fn wrong_speed(uart: &Uart, buses: &Buses, our_baud: u32) -> Option<String> {
    let (name, brr, clock, baud, ours) = (&uart.name, uart.brr, uart.clock?, uart.baud?, f64::from(our_baud));
    let is_ours = |baud: f64| (baud / ours - 1.0).abs() <= TOLERANCE;
    let evidence = format!("BRR is {brr} on a clock of {clock}");
    let factor = match baud {
        Rate::Hertz(baud) => {
            return (!is_ours(baud))
                .then(|| format!("{name} sends at {baud:.0} baud, not our {our_baud} ({evidence})"));
        }
        Rate::TimesCrystal(factor) => factor,
    };
    let others =
        USUAL_CRYSTALS_MHZ.into_iter().filter(|mhz| buses.could_run_on(mhz * 1e6) && !is_ours(factor * mhz * 1e6));
    let others: Vec<String> =
        others.take(3).map(|mhz| format!("{:.0} baud with {mhz} MHz", factor * mhz * 1e6)).collect();
    let needed = (ours / factor / 1e5).round() / 10.0;
    (!others.is_empty()).then(|| {
        format!(
            "{name} sends at our {our_baud} baud only if the crystal has {needed} MHz ({evidence}), and at {}, so the \
             baud rate or HSE_VALUE is likely wrong",
            others.join(" or ")
        )
    })
}
