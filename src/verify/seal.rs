//! The last check of every claim: that what it rests on was observed of one unbroken run of the program.

use super::{Evidence, Fact, Verdict};
use crate::base::{Advice, When};
use crate::session::ledger::{Continuity, Ledger, LostStop, Window};

/// A verdict that has passed [`seal`], and so may be reported.
#[derive(Debug)]
pub struct Sealed(Verdict);

impl Sealed {
    pub fn verdict(&self) -> &Verdict {
        &self.0
    }

    pub fn into_verdict(self) -> Verdict {
        self.0
    }
}

/// `ledger` is that of the board which the call used, and `lost` what became of the caller's stop there.
pub fn seal(verdict: Verdict, ledger: Option<&Ledger>, lost: Option<LostStop>) -> Sealed {
    let Verdict::Verified(Evidence { facts, during }) = &verdict else { return Sealed(verdict) };
    let has_restarted_it = ledger.is_some_and(|it| it.has_own_reset(Window { from: it.turn_began(), to: it.now() }));
    if let Some(lost) = lost.filter(|_| !has_restarted_it && facts.iter().any(|fact| fact.is_about_a_stop())) {
        let since = if lost == LostStop::Reset { "the target was reset" } else { "another client let it go on" };
        return Sealed(Verdict::unverified(
            format!("this is not the stop that run_until left the core at: {since} since"),
            Advice::new("Call run_until to stop it afresh, or release_probe.")
                .when(When::In("run_until"), "Go on from this new stop, or call release_probe."),
        ));
    }
    // A read that was made for something else sees the core too.
    let is_outdated = |fact: &Fact| match (fact, ledger) {
        (Fact::AllClear { last_look: Some(at), .. }, Some(ledger)) => ledger.has_crash_since(*at),
        _ => false,
    };
    if facts.iter().any(is_outdated) {
        let because = "the program ran while it was watched, but a fault or lockup was seen just afterwards";
        return Sealed(Verdict::unverified(because, "Call diagnose, for the cause and the line."));
    }
    Sealed(match (during, ledger) {
        (None, _) => verdict,
        (Some(during), Some(ledger)) => doubt(ledger.continuity(*during)).unwrap_or(verdict),
        (Some(_), None) => {
            Verdict::unverified("the board's record was not at hand to check this against", "Call again.")
        }
    })
}

/// `verdict`, if it still holds now. For what an action is about to rest on.
pub fn still(verdict: Verdict, ledger: &Ledger) -> Verdict {
    let Verdict::Verified(Evidence { during: Some(during), .. }) = &verdict else { return verdict };
    doubt(ledger.since(during.from)).unwrap_or(verdict)
}

fn doubt(continuity: Continuity) -> Option<Verdict> {
    let because = match continuity {
        Continuity::Unbroken => return None,
        Continuity::Broken(cause) => format!("the target was reset while it was being read: {cause}"),
        Continuity::Unknown(gap) => format!("another program may have taken over while it was being read: {gap}"),
    };
    let step = "Call again. If it recurs, look for a watchdog that is not fed, or a handler that resets.";
    Some(Verdict::unverified(because, step))
}
