//! Which chip is behind the probe. OpenOCD has no detection of its own.

use super::link::{Link, Trouble};
use super::step::Step;
use crate::base::{Call, DeviceId, Span};
use crate::cortexm::{CPUID, Cpu};
use crate::devicedb::{ASLEEP_WORD, Family, family};
use crate::engine::{Connection, FlashSize};

/// HPROT[3] in the access port's CSW. Without it an access goes past the data cache.
const CACHEABLE: u32 = 1 << 27;
const NON_SECURE: u32 = 1 << 30;
/// DHCSR.S_SDE.
const SECURE_DEBUG: u32 = 1 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Chip {
    pub cpu: Cpu,
    /// Where DBGMCU's ID code is, and that word. A chip of another maker has none.
    code: Option<(u32, u32)>,
    flash_kib: Option<u32>,
}

impl Chip {
    pub fn id(&self) -> DeviceId {
        self.code.map_or(DeviceId::NOT_AN_STM32, |(_, code)| DeviceId((code & 0xFFF) as u16))
    }

    pub fn family(&self) -> Option<&'static Family> {
        Family::of(self.id())
    }

    pub fn series(&self) -> Option<&'static str> {
        self.family().map(|family| family.series)
    }

    /// Where DBGMCU is.
    pub fn debug_unit(&self) -> Option<u32> {
        self.code.map(|(address, _)| address)
    }

    pub fn described(&self, probe: &Connection) -> Connection {
        Connection {
            device_id: Some(self.id()),
            revision: self.code.map(|(_, code)| format!("0x{:04X}", code >> 16)),
            device_name: self.series().map(str::to_owned),
            flash_size: self.flash_kib.map(|kib| FlashSize { kib, is_default: false }),
            ..probe.clone()
        }
    }
}

pub enum Found {
    Chip(Chip),
    /// CPUID read as this, which it cannot hold.
    FalseCore(u32),
    /// The core answers, and DBGMCU does not.
    Nameless(Cpu),
    Silent,
}

pub async fn identify(link: &mut Link, call: &Call) -> Result<Found, Trouble> {
    let Some(cpuid) = word(link, call, CPUID).await? else { return Ok(Found::Silent) };
    let Some(cpu) = Cpu::from_cpuid(cpuid) else { return Ok(Found::FalseCore(cpuid)) };
    let secure_debug = match cpu.is_armv8() {
        true => link.ask(call, &[Step::Status]).await?.number(0).map(|status| status & SECURE_DEBUG != 0),
        false => None,
    };
    if secure_debug.is_some() || cpu.name == "Cortex-M7" {
        let bits = CACHEABLE | if secure_debug == Some(false) { NON_SECURE } else { 0 };
        link.ask(call, &[Step::SetBusFlags { bits, mask: CACHEABLE | NON_SECURE }]).await?;
    }
    if link.process()?.is_foreign {
        return Ok(Found::Chip(Chip { cpu, code: None, flash_kib: None }));
    }
    for &address in family::id_registers(cpu) {
        let Some(code) = word(link, call, address).await?.filter(|&code| is_told(code) && code & 0xFFF != 0) else {
            continue;
        };
        let mut chip = Chip { cpu, code: Some((address, code)), flash_kib: None };
        chip.flash_kib = flash_kib(link, call, &chip).await?;
        return Ok(Found::Chip(chip));
    }
    Ok(Found::Nameless(cpu))
}

/// What `known` is now, or `None` if it no longer answers as itself. A bus that sleeps tells nothing either way.
pub async fn recheck(link: &mut Link, call: &Call, known: Chip, with_size: bool) -> Result<Option<Chip>, Trouble> {
    let (address, expected) = known.code.unwrap_or((CPUID, known.cpu.cpuid));
    if word(link, call, address).await?.is_none_or(|found| found != expected && is_told(found)) {
        return Ok(None);
    }
    if !with_size && known.flash_kib.is_some() {
        return Ok(Some(known));
    }
    Ok(match (known.flash_kib, flash_kib(link, call, &known).await?) {
        (Some(then), Some(now)) if then != now => None,
        (then, now) => Some(Chip { flash_kib: then.or(now), ..known }),
    })
}

async fn flash_kib(link: &mut Link, call: &Call, chip: &Chip) -> Result<Option<u32>, Trouble> {
    let Some(address) = chip.family().and_then(|it| family::value(it.size_register)) else { return Ok(None) };
    let found = word(link, call, Span::new(address, 2).aligned(4).start).await?.filter(|&word| word != ASLEEP_WORD);
    Ok(found.and_then(|word| family::flash_kib(chip.id(), address, word)))
}

fn is_told(word: u32) -> bool {
    !matches!(word, 0 | ASLEEP_WORD)
}

async fn word(link: &mut Link, call: &Call, address: u32) -> Result<Option<u32>, Trouble> {
    Ok(link.ask(call, &[Step::word(address)]).await?.number(0))
}
