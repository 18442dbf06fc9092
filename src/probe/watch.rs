//! Watching a program that has just been started: its console, and looks at the core.

use tokio::time::Instant;

use super::identify::is_shut_out;
use super::{Heard, Listen, Look, Restart, Sealed, Target};
use crate::base::{ErrorKind, Failure, hex};
use crate::clt::programmer::Step;
use crate::cortexm::{DEMCR, DEMCR_TRCENA, SHPR3};
use crate::devicedb::ASLEEP_WORD;

/// Anyone's read can consume DHCSR's reset bit, and the RCC's flags may be set already. So a value
/// is left in a register that every reset clears and no running program depends on: the priority
/// of DebugMonitor, an exception that is never taken under a halting debugger.
const MARK: u8 = 0x80;
const MARK_LEFT: &str = "SHPR3: DebugMonitor's priority may still be 0x80, a mark for noticing resets";
const TRACE_LEFT: &str = "DEMCR.TRCENA: may still be set, for PC samples";

#[derive(Debug, Clone)]
pub enum Origin {
    /// A reset would leave the image, so it cannot go unseen.
    Ram,
    Reset(Restart),
}

/// What became of the mark.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Marker {
    Absent,
    Kept,
    Lost,
}

#[derive(Debug, Clone)]
pub struct Watched {
    pub origin: Origin,
    pub heard: Heard,
    /// Every look that was had, in order.
    pub looks: Vec<Look>,
    /// Why the look at the end of the watch is not among them.
    pub last_look_lost: Option<Failure>,
    /// It was lost because the target allows none, not because a tool failed.
    pub target_allows_no_look: bool,
    pub marker: Marker,
    pub(super) _sealed: Sealed,
}

impl Target {
    pub async fn watch(&mut self, origin: Origin, listen: &Listen) -> Result<Watched, Failure> {
        let (started, errand) = (Instant::now(), self.errand.clone());
        errand.allow(listen.window + listen.settle);
        let mut looks = Vec::new();
        let mut displaced = None;
        if matches!(origin, Origin::Reset(_)) {
            displaced = self.first_look(&mut looks).await;
        }
        let matched = self.state().console.wait(&errand, listen, started).await?;
        let (marker, lost) = match self.last_looks(&mut looks, displaced).await {
            (_, Some(failure)) if failure.kind == ErrorKind::Cancelled => return Err(failure),
            outcome => outcome,
        };
        if let Some(look) = looks.last() {
            self.journal().note("core_after", if lost.is_none() { look.state().name() } else { "not read" });
        }
        let target_allows_no_look = lost.as_ref().is_some_and(|failure| self.is_own_doing(failure));
        let heard = self.take_heard(listen, matched);
        Ok(Watched { origin, heard, looks, last_look_lost: lost, target_allows_no_look, marker, _sealed: Sealed })
    }

    /// Leaves the mark, and returns the value that it displaced.
    async fn first_look(&mut self, looks: &mut Vec<Look>) -> Option<u8> {
        let plant = [Step::WriteByte(SHPR3, MARK), Step::word(SHPR3)];
        let mainline = self.identity.cpu.is_mainline();
        let outcome = self.look_between(&[], if mainline { &plant } else { &[] }).await;
        if mainline
            && !outcome.as_ref().is_err_and(|failure| matches!(failure.kind, ErrorKind::NoTarget | ErrorKind::ApClosed))
        {
            self.journal().changed(MARK_LEFT);
        }
        let (look, transcript) = outcome.ok()?;
        let displaced = look.monitor_priority;
        looks.push(look);
        let planted = matches!(transcript.words_at(SHPR3)[..], [_, after] if after as u8 == MARK);
        if displaced == Some(MARK) {
            self.journal().undone(MARK_LEFT);
        }
        displaced.filter(|&before| planted && before != MARK)
    }

    /// Looks, and looks again if that is needed to get PC samples or to take the mark away.
    async fn last_looks(&mut self, looks: &mut Vec<Look>, displaced: Option<u8>) -> (Marker, Option<Failure>) {
        let look = match self.look().await {
            Ok(look) => look,
            Err(failure) => return (Marker::Absent, Some(failure)),
        };
        let judge = |look: &Look| match (displaced, look.monitor_priority) {
            (Some(_), Some(MARK)) => Marker::Kept,
            (Some(before), Some(now)) if now == before || now == 0 => Marker::Lost,
            _ => Marker::Absent,
        };
        let (mut marker, demcr) = (judge(&look), look.demcr);
        if look.monitor_priority != Some(MARK) {
            self.journal().undone(MARK_LEFT);
        }
        looks.push(look);

        let (mut before, mut after) = (Vec::new(), Vec::new());
        if demcr & DEMCR_TRCENA == 0 {
            before.push(Step::WriteWord(DEMCR, demcr | DEMCR_TRCENA));
            after.extend([Step::WriteWord(DEMCR, demcr), Step::word(DEMCR)]);
            self.journal().changed(TRACE_LEFT);
        }
        if let (Marker::Kept, Some(priority)) = (marker, displaced) {
            after.extend([Step::WriteByte(SHPR3, priority), Step::word(SHPR3)]);
        }
        if after.is_empty() {
            return (marker, None);
        }
        let (mut look, transcript) = match self.look_between(&before, &after).await {
            Ok(outcome) => outcome,
            Err(failure) => return (marker, Some(failure)),
        };
        if matches!(transcript.words_at(DEMCR)[..], [_, now] if now == demcr) {
            self.journal().undone(TRACE_LEFT);
            look.demcr = demcr;
        }
        if transcript.words_at(SHPR3).last().is_some_and(|&now| now as u8 != MARK) {
            self.journal().undone(MARK_LEFT);
        }
        if marker == Marker::Kept {
            marker = judge(&look);
        }
        looks.push(look);
        (marker, None)
    }

    /// False words come from a sleeping H7, and otherwise from a link that cannot be trusted.
    fn is_own_doing(&self, failure: &Failure) -> bool {
        let asleep_word =
            || failure.details.iter().any(|(field, word)| *field == "false_word" && *word == hex(ASLEEP_WORD));
        match failure.kind {
            ErrorKind::FalseData => self.identity.part.series == "STM32H7" && asleep_word(),
            _ => is_shut_out(failure),
        }
    }
}
