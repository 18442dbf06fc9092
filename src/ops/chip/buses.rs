//! The frequencies of the buses, from RCC. The places of the fields are those of ST's SVD files.

use std::fmt;

use super::{Words, bits};
use crate::base::Span;
use crate::devicedb::Part;

const MHZ: f64 = 1e6;
const LSE: Rate = Rate::Hertz(32_768.0);

/// The series whose clock tree is known.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Series {
    F4,
    G0,
    H7,
}

impl Series {
    pub fn of(part: &Part) -> Option<Self> {
        match (part.series.as_str(), part.id.0) {
            ("STM32F4", _) => Some(Self::F4),
            ("STM32G0", _) => Some(Self::G0),
            // The H7R and H7S have another tree.
            (_, 0x450 | 0x480 | 0x483) => Some(Self::H7),
            _ => None,
        }
    }

    /// The registers of the tree, and those that choose the UARTs' clocks.
    pub fn spans(self, rcc: u32) -> Vec<Span> {
        let offsets: &[u32] = match self {
            Self::F4 => &[0x04, 0x08],
            Self::G0 => &[0x00, 0x08, 0x0C, 0x54],
            Self::H7 => &[0x00, 0x10, 0x18, 0x1C, 0x20, 0x28, 0x2C, 0x30, 0x34, 0x54, 0x58],
        };
        offsets.iter().map(|offset| Span::word(rcc.wrapping_add(*offset))).collect()
    }

    /// That of the fastest part in the series.
    fn fastest_core(self) -> f64 {
        match self {
            Self::F4 => 180.0 * MHZ,
            Self::G0 => 64.0 * MHZ,
            Self::H7 => 600.0 * MHZ,
        }
    }
}

/// No register tells the frequency of the crystal, so what comes from it is known only as a multiple.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Rate {
    Hertz(f64),
    TimesCrystal(f64),
}

impl Rate {
    pub fn with_crystal(self, hertz: f64) -> f64 {
        match self {
            Self::Hertz(own) => own,
            Self::TimesCrystal(factor) => factor * hertz,
        }
    }

    /// `None` for a divider of zero.
    pub fn scaled(self, times: f64, over: u32) -> Option<Self> {
        let factor = (over > 0).then(|| times / f64::from(over))?;
        Some(match self {
            Self::Hertz(own) => Self::Hertz(own * factor),
            Self::TimesCrystal(own) => Self::TimesCrystal(own * factor),
        })
    }

    fn after_ahb_divider(self, code: u32) -> Option<Self> {
        // There is no division by 32.
        self.scaled(1.0, 1 << (code.saturating_sub(7) + u32::from(code >= 12)))
    }

    fn after_apb_divider(self, code: u32) -> Option<Self> {
        self.scaled(1.0, 1 << code.saturating_sub(3))
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let short = |number: f64| (number * 1e6).round() / 1e6;
        match *self {
            Self::Hertz(hertz) => write!(out, "{} MHz", short(hertz / MHZ)),
            Self::TimesCrystal(factor) => write!(out, "{} x HSE", short(factor)),
        }
    }
}

const CRYSTAL: Rate = Rate::TimesCrystal(1.0);

#[derive(Debug, Clone)]
pub struct Buses {
    series: Series,
    /// What the system clock comes from, such as `the PLL on HSE`.
    pub source: String,
    /// By their names in the reference manual, from the system clock down.
    pub rates: Vec<(&'static str, Rate)>,
    core: Rate,
    /// As a UART gets it.
    hsi: Rate,
    /// The registers that choose the UARTs' clocks.
    choices: [Option<u32>; 2],
}

impl Buses {
    /// `None` on another series, and for a setting that the manual reserves.
    pub fn of(part: &Part, rcc: u32, words: Words<'_>) -> Option<Self> {
        Self::on(Series::of(part)?, &|offset| words(rcc.checked_add(offset)?))
    }

    pub(super) fn on(series: Series, at: Words<'_>) -> Option<Self> {
        match series {
            Series::F4 => f4(at),
            Series::G0 => g0(at),
            Series::H7 => h7(at),
        }
    }

    pub fn rests_on_crystal(&self) -> bool {
        matches!(self.core, Rate::TimesCrystal(_))
    }

    pub(super) fn could_run_on(&self, crystal: f64) -> bool {
        self.core.with_crystal(crystal) <= self.series.fastest_core() * 1.01
    }

    /// `None` if it comes from a PLL of its own.
    pub(super) fn of_uart(&self, uart: &str) -> Option<Rate> {
        let named = |wanted: &str| self.rates.iter().find(|(name, _)| *name == wanted).map(|(_, rate)| *rate);
        let is_on_apb2 = matches!(uart, "USART1" | "USART6" | "UART9" | "USART10" | "UART10");
        let bus = if is_on_apb2 { "PCLK2" } else { "PCLK1" };
        match self.series {
            Series::F4 => named(bus),
            Series::G0 => {
                let places = [("USART1", 0), ("USART2", 2), ("USART3", 4), ("LPUART2", 8), ("LPUART1", 10)];
                let (choices, place) = (self.choices[0]?, places.iter().find(|(name, _)| *name == uart));
                match place.map_or(0, |(_, lowest)| bits(choices, *lowest, 2)) {
                    0 => named("PCLK"),
                    1 => named("SYSCLK"),
                    2 => Some(self.hsi),
                    _ => Some(LSE),
                }
            }
            Series::H7 => {
                let (bus, choice) = match uart {
                    "LPUART1" => ("PCLK4", bits(self.choices[1]?, 0, 3)),
                    _ => (bus, bits(self.choices[0]?, if is_on_apb2 { 3 } else { 0 }, 3)),
                };
                match choice {
                    0 => named(bus),
                    3 => Some(self.hsi),
                    4 => Some(Rate::Hertz(4.0 * MHZ)),
                    5 => Some(LSE),
                    _ => None,
                }
            }
        }
    }
}

fn through_pll((name, input): (&str, Rate), times: f64, over: u32) -> Option<(String, Rate)> {
    Some((format!("the PLL on {name}"), input.scaled(times, over)?))
}

fn f4(at: Words<'_>) -> Option<Buses> {
    let (pll, config, hsi) = (at(0x04)?, at(0x08)?, Rate::Hertz(16.0 * MHZ));
    let input = if bits(pll, 22, 1) == 1 { ("HSE", CRYSTAL) } else { ("HSI", hsi) };
    let output = |divider: u32| through_pll(input, bits(pll, 6, 9).into(), bits(pll, 0, 6) * divider);
    let (source, system) = match bits(config, 2, 2) {
        0 => ("HSI".into(), hsi),
        1 => ("HSE".into(), CRYSTAL),
        2 => output(2 * bits(pll, 16, 2) + 2)?,
        _ => output(bits(pll, 28, 3))?,
    };
    let core = system.after_ahb_divider(bits(config, 4, 4))?;
    let apb = |lowest| core.after_apb_divider(bits(config, lowest, 3));
    let rates = vec![("SYSCLK", system), ("HCLK", core), ("PCLK1", apb(10)?), ("PCLK2", apb(13)?)];
    Some(Buses { series: Series::F4, source, rates, core, hsi, choices: [None; 2] })
}

fn g0(at: Words<'_>) -> Option<Buses> {
    let (config, pll, hsi) = (at(0x08)?, at(0x0C)?, Rate::Hertz(16.0 * MHZ));
    let (source, system) = match bits(config, 3, 3) {
        0 => ("HSI".into(), hsi.scaled(1.0, 1 << bits(at(0x00)?, 11, 3))?),
        1 => ("HSE".into(), CRYSTAL),
        2 => {
            let input = [None, None, Some(("HSI", hsi)), Some(("HSE", CRYSTAL))][bits(pll, 0, 2) as usize]?;
            through_pll(input, bits(pll, 8, 7).into(), (bits(pll, 4, 3) + 1) * (bits(pll, 29, 3) + 1))?
        }
        3 => ("LSI".into(), Rate::Hertz(32_000.0)),
        4 => ("LSE".into(), LSE),
        _ => return None,
    };
    let core = system.after_ahb_divider(bits(config, 8, 4))?;
    let rates = vec![("SYSCLK", system), ("HCLK", core), ("PCLK", core.after_apb_divider(bits(config, 12, 3))?)];
    Some(Buses { series: Series::G0, source, rates, core, hsi, choices: [at(0x54), None] })
}

fn h7(at: Words<'_>) -> Option<Buses> {
    let hsi = Rate::Hertz(64.0 * MHZ).scaled(1.0, 1 << bits(at(0x00)?, 3, 2))?;
    let oscillators = [("HSI", hsi), ("CSI", Rate::Hertz(4.0 * MHZ)), ("HSE", CRYSTAL)];
    let (source, system) = match bits(at(0x10)?, 3, 3) {
        3 => {
            let (choice, dividers) = (at(0x28)?, at(0x30)?);
            let fraction = f64::from(bits(at(0x2C)?, 0, 1) * bits(at(0x34)?, 3, 13)) / 8192.0;
            let (times, over) = (bits(dividers, 0, 9) + 1, bits(choice, 4, 6) * (bits(dividers, 9, 7) + 1));
            through_pll(*oscillators.get(bits(choice, 0, 2) as usize)?, f64::from(times) + fraction, over)?
        }
        other => oscillators.get(other as usize).map(|(name, rate)| ((*name).to_owned(), *rate))?,
    };
    let (first, second, third) = (at(0x18)?, at(0x1C)?, at(0x20)?);
    let core = system.after_ahb_divider(bits(first, 8, 4))?;
    let ahb = core.after_ahb_divider(bits(first, 0, 4))?;
    let mut rates = vec![("SYSCLK", system), ("CPU", core), ("HCLK", ahb)];
    for (name, word, lowest) in [("PCLK1", second, 4), ("PCLK2", second, 8), ("PCLK3", first, 4), ("PCLK4", third, 4)] {
        rates.push((name, ahb.after_apb_divider(bits(word, lowest, 3))?));
    }
    Some(Buses { series: Series::H7, source, rates, core, hsi, choices: [at(0x54), at(0x58)] })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn buses(series: Series, set: &[(u32, u32)]) -> Option<Buses> {
        Buses::on(series, &|offset| Some(set.iter().find(|(at, _)| *at == offset).map_or(0, |(_, word)| *word)))
    }

    fn listed(buses: &Buses) -> String {
        buses.rates.iter().map(|(name, rate)| format!("{name} {rate}")).collect::<Vec<_>>().join(", ")
    }

    #[test]
    fn a_g0_at_64_mhz_and_a_uart_on_its_own_clock() {
        let pll = 2 | 8 << 8 | 1 << 29;
        let g0 = buses(Series::G0, &[(0x08, 2 << 3 | 4 << 12), (0x0C, pll), (0x54, 2 << 2)]).unwrap();
        assert_eq!(listed(&g0), "SYSCLK 64 MHz, HCLK 64 MHz, PCLK 32 MHz");
        assert_eq!([g0.of_uart("USART1"), g0.of_uart("USART2")], [32e6, 16e6].map(|hz| Some(Rate::Hertz(hz))));
    }

    #[test]
    fn an_h7_on_a_crystal_has_multiples_of_it() {
        let set = [(0x10, 3 << 3), (0x18, 0x48), (0x1C, 0x540), (0x28, 2 | 4 << 4), (0x30, 399 | 1 << 9), (0x54, 1)];
        let h7 = buses(Series::H7, &set).unwrap();
        let expected = "SYSCLK 50 x HSE, CPU 50 x HSE, HCLK 25 x HSE, PCLK1 12.5 x HSE, PCLK2 6.25 x HSE, \
                        PCLK3 12.5 x HSE, PCLK4 25 x HSE";
        assert_eq!(listed(&h7), expected);
        assert_eq!([h7.of_uart("USART1"), h7.of_uart("USART3")], [Some(Rate::TimesCrystal(6.25)), None]);
        assert!(h7.could_run_on(8e6) && !h7.could_run_on(25e6));
    }

    #[test]
    fn the_ahb_divider_skips_32_and_a_pll_divider_of_zero_gives_nothing() {
        assert_eq!(buses(Series::F4, &[(0x08, 12 << 4)]).unwrap().core, Rate::Hertz(250_000.0));
        assert!(buses(Series::F4, &[(0x04, 336 << 6), (0x08, 2 << 2)]).is_none());
    }
}
