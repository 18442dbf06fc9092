//! Fields about a core, and about the way that it was read.

use serde_json::{Map, Value};

use super::{Hex, report};
use crate::base::hex;
use crate::cortexm::{self, CoreRegisters, is_fpu_register};
use crate::session::live::Opening;
use crate::session::{Look, Saved};

pub const IN_FLASH_LOADER: &str = "in ST's flash loader; the program is not running";
const CONSOLE_CHARS: usize = 200;

pub fn registers<'a>(named: impl IntoIterator<Item = (&'a str, u32)>) -> Map<String, Value> {
    let of_core = named.into_iter().filter(|(name, _)| !is_fpu_register(name));
    of_core.map(|(name, value)| (name.to_owned(), hex(value).into())).collect()
}

/// FPSCR, and each other register that is not zero. Bits that are no normal number are most likely an integer.
pub fn fpu_registers(core: &CoreRegisters) -> Map<String, Value> {
    let shown = |(name, _): (String, u32)| {
        let (&bits, is_status) = (core.special.get(&name)?, name == "FPSCR");
        let number = Some(f32::from_bits(bits)).filter(|number| number.is_normal() && !is_status);
        // By way of text, so that 0.1 does not become 0.10000000149011612.
        let number = number.and_then(|number| number.to_string().parse::<f64>().ok());
        (bits != 0 || is_status).then(|| (name, number.map_or_else(|| hex(bits).into(), Value::from)))
    };
    cortexm::fpu_registers().filter_map(shown).collect()
}

report! {
    pub struct CoreReport {
        /// `running`, `sleeping`, `halted`, `locked up`, `not seen running` or `not read`.
        state: Option<&'static str>,
        /// The debug status register.
        dhcsr: Option<Hex>,
        /// Where the core was, a few times in a row.
        pc_samples: Vec<String>,
        /// The address of the vector table in use.
        vtor: Option<Hex>,
        /// The function, file and line of each sample.
        pc_places: Vec<Value>,
        /// Such as `5 of 5`.
        samples_inside_image: Option<String>,
        /// The fault or dead end that the program is in.
        trouble: Option<String>,
        /// Anything unusual about where the core is.
        note: Option<String>,
    }
}

impl CoreReport {
    pub fn of(look: &Look) -> Self {
        Self {
            state: Some(look.state().name()),
            dhcsr: Some(Hex(look.dhcsr.0)),
            pc_samples: look.pc_samples.iter().copied().map(hex).collect(),
            vtor: Some(Hex(look.vtor)),
            ..Self::default()
        }
    }

    pub fn not_read() -> Self {
        Self { state: Some("not read"), ..Self::default() }
    }
}

report! {
    pub struct DumpOrigin {
        /// When it was saved.
        saved_at: Option<String>,
        /// The chip that it is of.
        device: Option<String>,
        /// The ELF that it was saved with.
        elf: Option<String>,
        /// It is not all of one moment.
        torn: bool,
        /// The last of the console's text.
        console_end: String,
    }
}

impl DumpOrigin {
    pub fn of(saved: &Saved) -> Self {
        let (record, short) = (&saved.dump.record, |text: &str| format!("{text:.80}"));
        let skipped = record.console.chars().count().saturating_sub(CONSOLE_CHARS);
        Self {
            saved_at: Some(short(&record.saved_at)),
            device: record.device.name.as_deref().map(short),
            elf: record.image.as_ref().map(|image| short(&image.file_name)),
            torn: record.torn.is_some(),
            console_end: record.console.chars().skip(skipped).collect(),
        }
    }
}

report! {
    pub struct LiveReport {
        /// Whether the live channel that was asked for was had.
        live: Option<bool>,
        /// What it costs, or why it was not had.
        live_note: Option<String>,
    }
}

impl LiveReport {
    pub fn of(opening: &Opening) -> Self {
        let live_note = match opening {
            Opening::Opened => Some(
                "Opening the live channel halted the core once. While it is open, the GDB server silently resets a \
                 core that locks up."
                    .into(),
            ),
            Opening::NotNeeded => None,
            Opening::Refused(why) => Some(format!("Fell back to ordinary reads: {why}.")),
        };
        Self { live: Some(!matches!(opening, Opening::Refused(_))), live_note }
    }
}
