//! Watching a program that has just been started: its console, and looks at the core.

use std::time::Duration;

use tokio::time::Instant;

use super::identify::is_shut_out;
use super::marker::{Mark, Marker, Marking};
use super::trace_unit::Trace;
use super::{Heard, Listen, Look, Restart, Sealed, Target};
use crate::base::{ErrorKind, Failure, hex};
use crate::clt::programmer::{Step, Transcript};
use crate::cortexm::NVIC_ISPR0;
use crate::devicedb::ASLEEP_WORD;
use crate::effects::ClearedRead;

#[derive(Debug, Clone)]
pub enum Origin {
    /// A reset would leave the image, which any look then shows.
    Ram,
    Reset(Restart),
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
    /// Why the look at the end of the watch is not among them.
    pub last_look_lost: Option<Failure>,
    /// It was lost because the target allows none, not because a tool failed.
    pub target_allows_no_look: bool,
    pub marker: Marker,
    /// Something since the start hinted at another reset, though it may be a trace of the start itself.
    pub hints_at_reset: bool,
    /// A launch after the first look had the reset bit. A look that was lost may have consumed it.
    pub saw_later_reset: bool,
    /// No look was had at once after a reset, so the first that was cannot tell that reset from a later one.
    pub missed_first_look: bool,
    pub(super) _sealed: Sealed,
}

impl Target {
    /// The last looks also read `counts`.
    pub async fn watch(&mut self, origin: Origin, listen: &Listen, counts: &[ClearedRead]) -> Result<Watched, Failure> {
        let (started, errand) = (Instant::now(), self.errand.clone());
        errand.allow(listen.window + listen.settle);
        let mark = if let Origin::Reset(restart) = &origin { Mark::unused_at(restart) } else { None };
        let (mut looks, mut marking) = (Vec::new(), Marking::new(mark));
        let from_reset = matches!(origin, Origin::Reset(_));
        if from_reset {
            self.plant_mark(&mut looks, &mut marking).await;
        }
        let own_resets = (!from_reset || !looks.is_empty()).then(|| self.resets_seen());
        let (matched, over_rtt) = match self.take_rtt_start() {
            Some(start) => (Default::default(), Some(self.hear_rtt_start(start, listen, started, &mut looks).await?)),
            None => (self.state().console.wait(&errand, listen, started).await?, None),
        };
        let must_halt = self.must_halt_to_look();
        self.ends_a_watch = true;
        let last_looks = async {
            if must_halt {
                let look = self.look_by_halting(counts).await?;
                self.note_debug_state(&look, &Transcript::default());
                looks.push(look);
                return Ok(());
            }
            match from_reset {
                true => self.check_mark(&mut looks, &mut marking, started.elapsed(), counts).await?,
                false => looks.push(self.look_counting(counts).await?),
            }
            self.closing_look(&mut looks, &mut marking, counts).await
        };
        let outcome = last_looks.await;
        self.ends_a_watch = false;
        let mut lost = outcome.err();
        // A probe that is pulled out in mid-launch, or one read that fails, looks like a closed port, but not twice.
        let looks_had = looks.len();
        if lost.as_ref().is_some_and(is_shut_out) {
            match self.look_counting(&[]).await {
                Ok(look) => looks.push(look),
                Err(failure) if !is_shut_out(&failure) => lost = Some(failure),
                Err(_) => {}
            }
        }
        if let Some(cancelled) = lost.take_if(|failure| failure.kind == ErrorKind::Cancelled) {
            return Err(cancelled);
        }
        if lost.is_some() {
            self.journal().note("debug_state", serde_json::Value::Null);
        }
        if let Some(look) = looks.last() {
            self.recall_look(look);
            self.journal().note("core_after", if lost.is_none() { look.state().name() } else { "not read" });
        }
        let target_allows_no_look =
            lost.as_ref().is_some_and(|failure| self.is_own_doing(failure, looks.len() > looks_had));
        let heard = over_rtt.unwrap_or_else(|| self.take_heard(listen, matched));
        let hints_at_reset =
            matches!(&origin, Origin::Reset(restart) if restart.was_disturbed || restart.resets != self.resets_seen());
        Ok(Watched {
            origin,
            heard,
            lasted: started.elapsed(),
            looks,
            later_looks: Vec::new(),
            last_look_lost: lost,
            target_allows_no_look,
            marker: marking.outcome,
            hints_at_reset,
            missed_first_look: own_resets.is_none(),
            saw_later_reset: own_resets.is_some_and(|own| own != self.resets_seen()),
            _sealed: Sealed,
        })
    }

    /// Looks once more, if that is needed to get PC samples or to take the mark away.
    ///
    /// The trace unit is then left on: a program that is starting up may turn it on itself at any moment, and
    /// nothing would show whose the bit is.
    async fn closing_look(
        &mut self,
        looks: &mut Vec<Look>,
        marking: &mut Marking,
        counts: &[ClearedRead],
    ) -> Result<(), Failure> {
        let Some(&Look { demcr, .. }) = looks.last() else { return Ok(()) };
        let before = self.trace_on(demcr);
        let after: Vec<Step> = marking.planted().into_iter().flat_map(Mark::removal).collect();
        if before.is_empty() && after.is_empty() {
            return Ok(());
        }
        let (mut look, transcript) = self.look_counting_between(counts, &before, &after).await?;
        if !before.is_empty() {
            look.trace_is_ours = self.settle_trace(demcr, &transcript, Trace::LeftOn).await;
        }
        if let Some(mark) = marking.planted() {
            if transcript.words_at(NVIC_ISPR0).last().is_some_and(|&now| !mark.is_in(now)) {
                self.journal().undone(&mark.left());
            }
            if !mark.is_in(look.pending) {
                marking.outcome = Marker::Lost;
            }
        }
        looks.push(look);
        Ok(())
    }

    /// False words come from a sleeping H7, and otherwise from a link that cannot be trusted.
    fn is_own_doing(&self, failure: &Failure, answered_since: bool) -> bool {
        let asleep_word =
            || failure.details.iter().any(|(field, word)| *field == "false_word" && *word == hex(ASLEEP_WORD));
        match failure.kind {
            ErrorKind::FalseData => self.identity.part.series == "STM32H7" && asleep_word(),
            _ => is_shut_out(failure) && !answered_since,
        }
    }
}
