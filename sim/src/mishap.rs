//! What a test can make go wrong at one moment, where a quirk lasts.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A flash write is waited for far longer than a test can, so a hang has an end.
pub const HANG: Duration = Duration::from_secs(8);

static OUTPUT_LEFT: AtomicUsize = AtomicUsize::new(usize::MAX);

/// `docs/bench.md` says what each one does.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Mishap {
    Kill,
    Hang,
    CutOutput {
        after_bytes: usize,
    },
    Unplug,
    Reset,
    EccError {
        address: u32,
    },
    Reflash {
        address: u32,
        #[serde(with = "hex")]
        bytes: Vec<u8>,
    },
    /// A reflash with what flash holds, but for the `flipped` bits of one byte.
    ReflashOneByte {
        address: u32,
        flipped: u8,
    },
    /// The tool waits until `Control::mend`, so that a test can act at that very step.
    Stall,
}

impl Mishap {
    pub fn name(&self) -> &'static str {
        match self {
            Mishap::Kill => "kill",
            Mishap::Hang => "hang",
            Mishap::CutOutput { .. } => "cut",
            Mishap::Unplug => "unplug",
            Mishap::Reset => "reset",
            Mishap::EccError { .. } => "ecc-error",
            Mishap::Reflash { .. } | Mishap::ReflashOneByte { .. } => "reflash",
            Mishap::Stall => "stall",
        }
    }

    /// Has its effect, if any, on the stand-in that this process is.
    pub(crate) fn befall_tool(&self) {
        match self {
            #[cfg(unix)]
            Mishap::Kill => drop(signal_hook::low_level::raise(signal_hook::consts::SIGKILL)),
            #[cfg(not(unix))]
            Mishap::Kill => std::process::abort(),
            Mishap::Hang => {
                std::thread::sleep(HANG);
                Mishap::Kill.befall_tool();
            }
            Mishap::CutOutput { after_bytes } => OUTPUT_LEFT.store(*after_bytes, Ordering::Relaxed),
            _ => {}
        }
    }
}

/// As much of `output` as this process may still print.
pub fn uncut(output: &[u8]) -> &[u8] {
    let left = OUTPUT_LEFT.load(Ordering::Relaxed);
    OUTPUT_LEFT.store(left.saturating_sub(output.len()), Ordering::Relaxed);
    &output[..output.len().min(left)]
}
