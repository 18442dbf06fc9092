//! STM32_Programmer_CLI. One process is one connection to the target.

mod banner;
mod command;
mod errors;
mod listing;
mod option_bytes;
mod run;
mod swv;
mod transcript;

pub use banner::Banner;
pub use command::{Connect, LONGEST_READ, Mode, Step, listing_arguments};
pub use errors::{cause, classify, explain};
pub use listing::Listing;
pub use option_bytes::OptionBytes;
pub use run::{OUTPUT_LIMIT, Running};
pub use swv::{EXIT_KEY, RECEPTION_STARTED, SwvLog};
pub use transcript::{ReadBlock, Transcript};

use crate::base::strip_ansi;

/// Output as lines, whichever system printed it and however its progress bar was redrawn.
fn plain_text(output: &str) -> String {
    strip_ansi(output).replace("\r\n", "\n").replace('\r', "\n")
}

/// A `label : value` line. Padding differs between versions, and one label has two colons.
fn labelled(line: &str) -> Option<(&str, &str)> {
    let (label, value) = line.split_once(':')?;
    Some((label.trim(), value.trim().trim_start_matches(':').trim()))
}

/// The programmer prints dashes for what it does not know.
fn known(value: &str) -> Option<String> {
    Some(value.to_owned()).filter(|value| !value.trim_matches('-').is_empty())
}

fn hex_number(text: &str) -> Option<u32> {
    u32::from_str_radix(text.trim().trim_start_matches("0x"), 16).ok()
}
