//! Finding a program's RTT block, and defmt's strings.

use std::sync::Arc;

use object::Object;

use super::inspect::{Inspector, Program, in_background, loops};
use crate::base::{Advice, ErrorKind, Failure};
use crate::cortexm::{CoreState, DFSR_BREAKPOINT, Exception};
use crate::program::image::Image;
use crate::program::rtt::{self, defmt};
use crate::session::ledger::Moment;
use crate::session::rtt::{
    RttStart, Strings, attach as attach_block, decode, is_attached, is_defmt_channel, is_vouched_for,
};
use crate::session::{Look, Probe, debugger};
use crate::streams::Form;
use crate::verify::Verdict;

/// How to hear the start of `image`. It fails before anything is loaded.
pub async fn start(image: &Image) -> Result<RttStart, Failure> {
    let symbol = rtt::symbol(image).ok_or_else(|| {
        Failure::new(
            ErrorKind::InvalidArgument,
            "`console` rtt needs an ELF with the symbol _SEGGER_RTT; nothing was loaded",
        )
        .next("Give such an ELF, or leave out `console` and call capture_rtt afterwards.")
    })?;
    RttStart::new(symbol.address, strings(image).await?)
}

/// Refuses, before the board is asked, an ELF that does not say where its block is.
pub fn check_findable(program: Option<&Program>, address: Option<u32>) -> Result<(), Failure> {
    if address.is_none() && program.is_some_and(|program| rtt::symbol(&program.image).is_none()) {
        let otherwise = "Build RTT into the firmware, or leave out `elf_path` to have RAM searched.";
        let step = Advice::to_add("address", "Build RTT into the firmware, or give `address`.", otherwise);
        return Err(Failure::new(ErrorKind::NoRtt, "this ELF has no symbol _SEGGER_RTT").next(step));
    }
    Ok(())
}

/// Whether an ELF that the caller did not give is worth a comparison with the target, which a poll would pay each time.
pub fn gains_from(probe: &Probe, program: &Program) -> bool {
    let has_strings = || program.image.parsed().is_some_and(|file| file.section_by_name(".defmt").is_some());
    rtt::symbol(&program.image).is_some() && (!is_attached(probe) || has_strings())
}

/// Finds the block, and has `channel` decoded if it is defmt's and is wanted as text.
/// An ELF is used only if the target is seen to run it. If not, that verdict is returned.
pub async fn attach(
    inspector: &mut Inspector,
    given: Option<u32>,
    channel: usize,
    form: Form,
) -> Result<Option<Verdict>, Failure> {
    let program = inspector.program().cloned();
    let symbol = program.as_ref().and_then(|program| rtt::symbol(&program.image));
    let (address, mut vouched_at) = (given.or(symbol.map(|symbol| symbol.address)), None);
    if let Some(program) = &program {
        let (readout, identity) = inspector.read_identified(&[]).await?;
        if !identity.is_verified() {
            return Ok(Some(identity));
        }
        let identified = inspector.target.ledger().now();
        let is_own = symbol.is_some_and(|symbol| symbol.is_initialised && Some(symbol.address) == address);
        let is_in_question = is_own && !is_vouched_for(&inspector.target, address);
        if is_in_question && is_past_start_up(inspector, program, readout.look).await? {
            vouched_at = Some(identified);
        }
    }
    let board = &mut inspector.target;
    attach_block(board, address, vouched_at).await?;
    if form != Form::Hex && is_defmt_channel(board, channel) {
        let strings = match &program {
            Some(program) => strings(&program.image).await?,
            None => None,
        };
        let strings = strings.ok_or_else(|| {
            let message = format!("RTT channel {channel} carries defmt, whose text is in the ELF; it was left unread");
            Failure::new(ErrorKind::InvalidArgument, message)
                .next(Advice::to_add("elf_path", "Give the program's `elf_path`, or call capture_rtt with format: \"hex\".", "This ELF has no defmt strings. Use one that is not stripped, or call capture_rtt with format: \"hex\"."))
        })?;
        decode(board, channel, &strings);
    }
    Ok(None)
}

/// Whether the start-up code is seen to be done. Until then, RAM is as the run before left it.
async fn is_past_start_up(inspector: &mut Inspector, program: &Program, look: Look) -> Result<bool, Failure> {
    let look = loops::sampled(inspector, look).await?;
    Ok(match look.state() {
        CoreState::Halted => {
            debugger::held_at(&inspector.target).map_or(look.dfsr & DFSR_BREAKPOINT != 0, |stop| stop.is_past_start_up)
        }
        // Start-up code can crash too.
        CoreState::LockedUp => false,
        _ if look.constant_handler().is_some_and(Exception::is_fault) => false,
        _ => look.was_ever(CoreState::Sleeping) || !program.may_be_starting_up(&look.pc_samples, &inspector.part()),
    })
}

/// `verdict` on text that was heard `since` the ELF was last seen in use. Its strings mean nothing to another build,
/// and whoever loads one also resets the target.
pub async fn unless_replaced(
    inspector: &mut Inspector,
    since: Moment,
    channel: usize,
    verdict: Verdict,
) -> Result<Verdict, Failure> {
    let rests_on_elf = inspector.program().is_some() && is_defmt_channel(&mut inspector.target, channel);
    if !rests_on_elf || !inspector.target.ledger().has_restarted_since(since) {
        return Ok(verdict);
    }
    let (_, identity) = inspector.read_identified(&[]).await?;
    Ok(if identity.is_verified() { verdict } else { identity })
}

async fn strings(image: &Image) -> Result<Option<Strings>, Failure> {
    let elf = image.elf().unwrap_or_default().to_vec();
    let undecodable = |why| {
        Failure::new(ErrorKind::Unsupported, format!("this ELF's log cannot be decoded: {why}"))
            .next("Build it with defmt 0.3 or 1, or read it with capture_rtt and format: \"hex\".")
    };
    let table = in_background(move || defmt::Table::parse(&elf).map_err(undecodable)).await?;
    Ok(table.map(|table| (image.fingerprint(), Arc::new(table))))
}
