//! What the tools that use RTT share: finding the block, and defmt's strings.

use std::sync::Arc;

use super::arguments::invalid;
use super::{Call, Kind, Param};
use crate::base::{ErrorKind, Failure};
use crate::image::Image;
use crate::inspect::aside;
use crate::probe::{RttStart, Strings, Target};
use crate::rtt::{self, defmt};
use crate::verify::Verdict;

pub const CONSOLE: Param = Param::new("console", Kind::Choice(&["uart", "rtt"]), "");
pub const CHANNEL: Param = Param::new("channel", Kind::Integer { least: 0, most: 31 }, "");

pub fn channel(call: &Call) -> usize {
    call.args.number("channel").unwrap_or(0) as usize
}

/// How to hear `image`, if `console` asks for RTT. It fails before anything is loaded.
pub async fn start(call: &Call, image: &Image) -> Result<Option<RttStart>, Failure> {
    if call.args.text("console") != Some("rtt") {
        return Ok(None);
    }
    let symbol = rtt::symbol(image).ok_or_else(|| {
        invalid("console", "rtt needs an ELF with the symbol _SEGGER_RTT; nothing was loaded")
            .next("Give such an ELF, or leave out `console` and call capture_rtt afterwards.")
    })?;
    RttStart::new(symbol.address, strings(image).await?).map(Some)
}

/// The running target, with its block found and `channel` decoded if it is defmt's and `as_text`.
/// An ELF is used only if the target is seen to run it; if not, that verdict is the inner error.
pub async fn attach(call: &Call, channel: usize, as_text: bool) -> Result<Result<Target, Verdict>, Failure> {
    let (program, given) = (call.program().await?, call.args.number("address"));
    let symbol = program.as_ref().and_then(|program| rtt::symbol(&program.image));
    if program.is_some() && symbol.is_none() && given.is_none() {
        return Err(Failure::new(ErrorKind::NoRtt, "this ELF has no symbol _SEGGER_RTT")
            .next("Build RTT into the firmware, or give `address`."));
    }
    let mut inspector = call.inspector(program.clone()).await?;
    if program.is_some() {
        let (_, identity) = inspector.read_identified(&[]).await?;
        if !identity.is_verified() {
            return Ok(Err(identity));
        }
    }
    let (mut target, address) = (inspector.target, given.or(symbol.map(|symbol| symbol.address)));
    let is_own = symbol.is_some_and(|symbol| symbol.is_initialised && Some(symbol.address) == address);
    target.attach_rtt(address, is_own).await?;
    if target.is_defmt_channel(channel) {
        let strings = match &program {
            Some(program) if as_text => strings(&program.image).await?,
            _ => None,
        };
        match strings {
            Some(strings) => target.decode_rtt(channel, &strings),
            None if as_text => {
                let message =
                    format!("RTT channel {channel} carries defmt, whose text is in the ELF; it was left unread");
                return Err(Failure::new(ErrorKind::InvalidArgument, message)
                    .next("Give the program's `elf_path`, or call capture_rtt with format: \"hex\"."));
            }
            None => {}
        }
    }
    Ok(Ok(target))
}

async fn strings(image: &Image) -> Result<Option<Strings>, Failure> {
    let elf = image.elf().unwrap_or_default().to_vec();
    let undecodable = |why| {
        Failure::new(ErrorKind::Unsupported, format!("this ELF's log cannot be decoded: {why}"))
            .next("Build it with defmt 0.3 or 1, or read it with capture_rtt and format: \"hex\".")
    };
    let table = aside(move || defmt::Table::parse(&elf).map_err(undecodable)).await?;
    Ok(table.map(|table| (image.fingerprint(), Arc::new(table))))
}
