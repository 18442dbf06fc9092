//! The live channel: a running core read through a second connection to ST's GDB server, for the length of a call.
//!
//! While it is open it stands in for hot-plug launches, so what is read passes the same checks.

mod burst;
mod chain;

use std::time::Duration;

use tokio::time::{Instant, timeout};

use super::lease::Owed;
use super::{Lease, Look, Seen, Target};
use crate::base::{ErrorKind, Failure, Span};
use crate::clt::gdb::{Entry, Remote};
use crate::cortexm::{CoreState, DEMCR_TRCENA, DHCSR, Dhcsr};

/// The core is halted for as long as a server leaves a second client unanswered.
const ANSWER_WAIT: Duration = Duration::from_secs(3);
const PARTING_WAIT: Duration = Duration::from_secs(1);
const OPENED: &str = "Opening the live channel halted the core once. While it is open, ST's GDB server silently resets \
                      a core that locks up.";

pub(super) struct Live {
    remote: Remote,
    /// From just before the opening, with the reset flags as they were last read.
    look: Look,
    /// DHCSR's reset bit, if a read that no check saw has consumed it.
    unreported_reset: u32,
    /// The first thing that spoils whatever was read.
    mishap: Option<Failure>,
}

impl Target {
    /// Opens the channel, or else says in the result why launches are used. `look` is the latest.
    pub async fn open_live(&mut self, look: &Look) -> Result<(), Failure> {
        self.journal().note("live", false);
        let why_not = match look.state() {
            state @ (CoreState::Halted | CoreState::LockedUp) => {
                format!("the core is {}, and ST's GDB server would not leave it so", state.name())
            }
            _ => match self.connect_twice(look).await {
                Ok(()) => {
                    self.journal().note("live", true);
                    self.journal().note("live_note", OPENED);
                    return Ok(());
                }
                Err(failure) if failure.kind == ErrorKind::Cancelled => return Err(failure),
                Err(failure) => {
                    self.end_turn_at_hold().await;
                    if self.journal().entries().halted != Seen::No {
                        self.state().owed.get_or_insert(Owed::Report);
                    }
                    failure.message
                }
            },
        };
        self.journal().note("live_note", format!("Fell back to launches of the programmer: {why_not}."));
        Ok(())
    }

    /// The second client connects while the core is halted: what a later one does to it is not known.
    async fn connect_twice(&mut self, look: &Look) -> Result<(), Failure> {
        if !self.is_held() {
            self.open_hold_by(Entry::Attach, false).await?;
            if look.demcr & DEMCR_TRCENA == 0 {
                self.journal().changed("DEMCR.TRCENA: set by ST's GDB server");
            }
        }
        let (patience, errand) = (self.patience(), self.errand());
        let hold = self.hold()?;
        // If the call ends here, this has the core resumed.
        hold.control.driving = true;
        errand.journal.halted(Seen::Yes);
        patience.on(hold.gdb.catch_up()).await?;
        patience.on(hold.gdb.interrupt()).await?;
        let connecting = errand.answer_from("ST's GDB server", ANSWER_WAIT, Remote::connect(hold.port()));
        let remote = connecting.await.flatten().map_err(|mut failure| {
            failure.message = format!("a second client was refused, after one halt of the core ({})", failure.message);
            failure
        })?;
        let mut live = Live { remote, look: look.clone(), unreported_reset: 0, mishap: None };
        hold.control.held = None;
        patience.on(hold.gdb.resume()).await?;
        // GDB says that the core runs before the server has been told.
        let end = Instant::now() + ANSWER_WAIT;
        while patience.on(live.state()).await? == Some(CoreState::Halted) && Instant::now() < end {
            errand.pause(Duration::from_millis(1)).await?;
        }
        (hold.control.driving, hold.live) = (false, Some(live));
        Ok(())
    }
}

impl Lease {
    fn live(&mut self) -> Option<&mut Live> {
        self.state().hold.as_mut()?.live.as_mut()
    }

    pub fn is_live(&self) -> bool {
        self.hold_ref().is_some_and(|hold| hold.live.is_some())
    }

    /// Why nothing that was read over the channel is evidence.
    pub fn live_mishap(&mut self) -> Option<Failure> {
        self.live()?.mishap.clone()
    }

    pub(super) async fn close_live(&mut self) {
        let journal = self.errand.journal.clone();
        let Some(hold) = self.state().hold.as_mut() else { return };
        let Some(mut live) = hold.live.take() else { return };
        let state = timeout(PARTING_WAIT, live.state()).await.ok().and_then(Result::ok).flatten();
        let has_stopped = matches!(state, Some(CoreState::Halted | CoreState::LockedUp));
        if has_stopped {
            journal.reset(Seen::Unknown);
        } else if !hold.kept && state.is_some() && live.mishap.is_none() {
            // A detach would halt the core a second time.
            hold.gdb.abandon().await;
        }
        if has_stopped || live.mishap.is_some() {
            self.state().owed.get_or_insert(Owed::Report);
        }
        if live.unreported_reset != 0 {
            self.note_reset_seen();
        }
    }
}

impl Live {
    /// A reading of DHCSR that is no part of a look.
    async fn state(&mut self) -> Result<Option<CoreState>, Failure> {
        let bytes = self.remote.read(Span::word(DHCSR), true).await?;
        let dhcsr = bytes.and_then(|bytes| Some(Dhcsr(u32::from_le_bytes(*bytes.first_chunk()?))));
        self.unreported_reset |= dhcsr.map_or(0, |dhcsr| dhcsr.0 & Dhcsr::RESET_BIT);
        Ok(dhcsr.map(Dhcsr::state))
    }
}
