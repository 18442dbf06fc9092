//! Watching a program that has just been started: its console, and looks at the core.

use std::time::Duration;

use tokio::time::Instant;

use super::identify::is_shut_out;
use super::ledger::{Event, Moment};
use super::look::{self, Extras};
use super::marker::{self, Mark, Marker, Marking};
use super::restart::Restart;
use super::trace_unit::{self, Left};
use super::{Board, Look, Sealed, console, debugger, glances, rtt};
use crate::base::{Detail, ErrorKind, Failure, hex};
use crate::cortexm::{CoreState, NVIC_ISPR0};
use crate::devicedb::ASLEEP_WORD;
use crate::effects::ClearedRead;
use crate::engine::Op;
use crate::program::image::Image;
use crate::streams::{Heard, Listen};

#[derive(Debug, Clone)]
pub enum Origin {
    /// Let go in RAM at this moment. A reset would leave the image, which any look then shows.
    Ram(Moment),
    Reset(Restart),
}

impl Origin {
    pub fn moment(&self) -> Moment {
        match self {
            Self::Ram(at) | Self::Reset(Restart { at, .. }) => *at,
        }
    }
}

/// The look that takes up what is left of the start's own reset. Any sign after it is of another.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FirstLook {
    /// At once, or none was needed.
    Prompt(Moment),
    /// Too late to tell the start's reset from a later one.
    Late(Moment),
    Never,
}

/// Why there was no look at the end of a watch.
#[derive(Debug, Clone)]
pub enum LostLook {
    /// The program allows none.
    ShutOut(Failure),
    ToolFailed(Failure),
}

impl LostLook {
    pub fn failure(&self) -> &Failure {
        match self {
            Self::ShutOut(failure) | Self::ToolFailed(failure) => failure,
        }
    }
}

#[derive(Debug, Clone)]
pub struct Watched {
    pub origin: Origin,
    pub heard: Heard,
    /// From the start to the last look.
    pub lasted: Duration,
    /// Every look that was had, in order.
    pub looks: Vec<Look>,
    /// Those that a closer examination took afterwards.
    pub later_looks: Vec<Look>,
    /// Where that examination found the core, if it halted it.
    pub halted_at: Option<u32>,
    /// Those taken on the way, because a glance found the core in a fault handler or locked up.
    pub crashes: Vec<Look>,
    pub first_look: FirstLook,
    pub lost_look: Option<LostLook>,
    pub marker: Marker,
    pub(super) _sealed: Sealed,
}

impl Watched {
    /// The look at the end of the watch, if it was had.
    pub fn last_look(&self) -> Option<&Look> {
        self.looks.last().filter(|_| self.lost_look.is_none())
    }
}

/// The last looks also read `counts`.
pub async fn run(
    board: &mut Board,
    origin: Origin,
    listen: &Listen,
    counts: &[ClearedRead],
) -> Result<Watched, Failure> {
    let (started, began) = (Instant::now(), board.ledger().now());
    board.call().allow(listen.window + listen.settle);
    let restart = if let Origin::Reset(restart) = &origin { Some(restart) } else { None };
    let (mut looks, mut marking) = (Vec::new(), Marking::new(restart.and_then(Mark::unused_at)));
    if restart.is_some() {
        marker::plant(board, &mut looks, &mut marking).await;
    }
    let (is_prompt, mut crashes) = (!looks.is_empty(), Vec::new());
    let heard = match board.probe.state_mut().rtt.start.take() {
        Some(start) => Ok(rtt::hear_start(board, start, listen, started).await?),
        None => {
            let waiting = console::wait(&board.probe, listen, started);
            Err(glances::during(board, waiting, &mut crashes).await?)
        }
    };

    let extras = Extras { counts, reads_dbgmcu: true, ..Extras::default() };
    let last_looks = async {
        if debugger::is_only_way_in(board) {
            looks.push(debugger::look_by_halting(board, counts).await?);
            return Ok(());
        }
        match restart {
            Some(_) => marker::check(board, &mut looks, &mut marking, started.elapsed(), extras).await?,
            None => looks.push(look::with(board, extras).await?.0),
        }
        closing_look(board, &mut looks, &mut marking, extras).await
    };
    let lost_look = match last_looks.await {
        Ok(()) => None,
        Err(failure) => Some(blame(board, began, failure, &mut looks).await?),
    };
    if let Some(look) = looks.last() {
        board.probe.session.log().core_after = Some(lost_look.is_none().then(|| look.state()).into());
    }
    let first_look = match (restart, looks.first().and_then(|look| look.during)) {
        (None, _) => FirstLook::Prompt(origin.moment()),
        (_, Some(during)) if is_prompt => FirstLook::Prompt(during.from),
        (_, Some(during)) => FirstLook::Late(during.from),
        (_, None) => FirstLook::Never,
    };
    let heard = match (heard, &lost_look) {
        // RTT is read through the debugger, so what keeps that out has ended the text too.
        (Ok(mut rtt), Some(LostLook::ShutOut(lost))) => {
            rtt.trouble.get_or_insert_with(|| lost.clone());
            rtt
        }
        (Ok(rtt), _) => rtt,
        (Err(matches), _) => console::take_heard(&mut board.probe, listen, matches),
    };
    Ok(Watched {
        heard,
        origin,
        lasted: started.elapsed(),
        looks,
        later_looks: Vec::new(),
        halted_at: None,
        crashes,
        first_look,
        lost_look,
        marker: marking.outcome,
        _sealed: Sealed,
    })
}

/// Records that the RAM image which this call started was seen to run.
pub fn saw_ram_image_run(board: &mut Board, image: &Image) {
    board.probe.record(Event::RamStarted(image.fingerprint()));
}

/// Looks once more, if that is needed to get PC samples or to take the mark away.
///
/// The trace unit is then left on: a program that is starting up may turn it on itself at any moment, and
/// nothing would show whose the bit is.
async fn closing_look(
    board: &mut Board,
    looks: &mut Vec<Look>,
    marking: &mut Marking,
    extras: Extras<'_>,
) -> Result<(), Failure> {
    let Some(&Look { demcr, .. }) = looks.last() else { return Ok(()) };
    let before = trace_unit::turning_on(board, demcr);
    let after: Vec<Op> = marking.planted().into_iter().flat_map(Mark::removal).collect();
    if before.is_empty() && after.is_empty() {
        return Ok(());
    }
    let (mut look, reply) = look::with(board, Extras { before: &before, after: &after, ..extras }).await?;
    if !before.is_empty() {
        look.trace_is_ours = trace_unit::settle(board, demcr, &reply, Left::On).await;
    }
    if let Some(mark) = marking.planted() {
        if reply.words_at(NVIC_ISPR0).last().is_some_and(|&now| !mark.is_in(now)) {
            board.undone(mark.left());
        }
        if !mark.is_in(look.pending) {
            marking.outcome = Marker::Lost;
        }
    }
    looks.push(look);
    Ok(())
}

/// A probe that is pulled out in mid-batch, or one read that fails, looks like a closed port, but not twice.
async fn blame(
    board: &mut Board,
    began: Moment,
    mut failure: Failure,
    looks: &mut Vec<Look>,
) -> Result<LostLook, Failure> {
    let mut is_in_reach = false;
    if is_shut_out(&failure) {
        match look::by_any_way(board, Extras { reads_dbgmcu: true, ..Extras::default() }).await {
            Ok(look) => {
                // OpenOCD can get in as the core wakes for a moment. Sleep explains the failure, unless debug lasts in it.
                let lasts = look.dbgmcu.is_some_and(|word| word & board.part().debug_in_sleep_bits() != 0);
                is_in_reach = lasts || !look.was_ever(CoreState::Sleeping);
                looks.push(look);
            }
            Err(other) if !is_shut_out(&other) => failure = other,
            Err(_) => {}
        }
    }
    let is_own_doing = match failure.kind {
        ErrorKind::Cancelled => return Err(failure),
        // False words come from a sleeping H7, and otherwise from a link that cannot be trusted.
        ErrorKind::FalseData => {
            board.identity.part.series == "STM32H7" && failure.details.contains(&Detail::FalseWord(hex(ASLEEP_WORD)))
        }
        _ => is_shut_out(&failure) && !is_in_reach,
    };
    // Whatever sleeps now may be another program, which someone has loaded since.
    if is_own_doing && board.ledger().has_crash_since(began) {
        failure.message += "; before that, the core was in a fault handler or locked up";
        return Ok(LostLook::ToolFailed(failure));
    }
    Ok(if is_own_doing { LostLook::ShutOut(failure) } else { LostLook::ToolFailed(failure) })
}
