//! One measurement of a board's current, and then a look at what a debugger has left on in the chip.

use std::time::Duration;

use super::ledger::Event;
use super::look::{self, Extras};
use super::supply::{OFF_TIME, Supply, SupplyConsent};
use super::{Probe, Reach, Sealed, Session, console, dbgmcu, identify};
use crate::base::{ErrorKind, Failure};
use crate::cortexm::Dhcsr;
use crate::streams::meter::{Acquisition, Plan};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Switching {
    On,
    /// Off and on again, so that the measurement has the boot.
    Cycle,
    OffAfterwards,
}

/// What the caller asks of the supply.
#[derive(Debug, Clone, Copy)]
pub struct SupplyOrder {
    pub consent: SupplyConsent,
    pub millivolts: Option<u32>,
    pub switching: Option<Switching>,
}

/// What became of DBGMCU's low-power bits.
#[derive(Debug, Clone)]
pub enum SleepBits {
    Clear,
    Set(u32),
    /// This engine sets them as it connects, and has done so before the measurement.
    SetByEarlierConnect,
    /// This engine sets them as it connects, which hides how they were.
    HiddenByConnect,
    /// With the reason.
    Unread(String),
}

#[derive(Debug, Clone)]
pub struct DebugState {
    pub bits: SleepBits,
    pub dbgmcu: Option<u32>,
    pub dhcsr: Option<Dhcsr>,
    pub(super) _sealed: Sealed,
}

impl DebugState {
    fn unread(why: impl Into<String>) -> Self {
        Self { bits: SleepBits::Unread(why.into()), dbgmcu: None, dhcsr: None, _sealed: Sealed }
    }
}

/// Nothing reaches for the chip meanwhile: the probe's queue and lock are held.
pub async fn measure(
    session: &Session,
    supply: &mut Supply,
    mut probe: Option<&mut Probe>,
    plan: Plan,
    order: Option<SupplyOrder>,
) -> Result<Acquisition, Failure> {
    let switching = order.and_then(|order| order.switching);
    let was_off = supply.is_on == Some(false);
    let switches_on = matches!(switching, Some(Switching::On | Switching::Cycle));
    if supply.is_on != Some(true) && !switches_on {
        let state = if supply.is_on.is_some() { "is off" } else { "may be off, as the meter does not say" };
        let message = format!("the meter's supply {state}, and measuring would switch it on");
        return Err(Failure::new(ErrorKind::SupplyOff, message)
            .next("Call again with supply: \"on\", which the server's owner has to allow."));
    }
    // A probe that has been unplugged is no hindrance.
    if let Some(probe) = probe.as_deref_mut()
        && let Err(failure) = probe.engine().await
        && matches!(failure.kind, ErrorKind::Cancelled | ErrorKind::ProbeBusy)
    {
        return Err(failure);
    }
    let prepared = supply.meter.prepare(plan).await?;
    if let Some(SupplyOrder { consent, millivolts, .. }) = order {
        if let Some(millivolts) = millivolts {
            supply.set_millivolts(probe.as_deref_mut(), consent, millivolts).await?;
        }
        let mut cut = Ok(());
        if switching == Some(Switching::Cycle) {
            supply.check_voltage(consent)?;
            cut = supply.switch(probe.as_deref_mut(), consent, false).await;
            tokio::time::sleep(OFF_TIME).await;
        }
        if switches_on {
            supply.switch(probe.as_deref_mut(), consent, true).await.and(cut)?;
        }
    }
    session.call.allow(plan.length());
    let taken = session.call.stage("measuring", 0.95, prepared.acquire(session.call.clone())).await?;
    if let Some(probe) = probe.filter(|_| (was_off || switching == Some(Switching::Cycle)) && taken.has_load()) {
        probe.record(Event::PowerCycled);
        dbgmcu::forget(probe);
    }
    Ok(taken)
}

/// The console lines that came during the measurement, and when.
pub fn console_lines(probe: &Probe, taken: &Acquisition) -> Vec<(Duration, String)> {
    console::stream_of(probe).lines_from(taken.began, taken.plan.length())
}

/// For after the measurement, as a connection can itself change what the chip draws.
pub async fn debug_state(probe: Option<Probe>, reach: Reach) -> Result<(DebugState, Option<Probe>), Failure> {
    let Some(probe) = probe else { return Ok((DebugState::unread("no probe is known to be on this board"), None)) };
    let (session, serial) = (probe.session.clone(), probe.serial().clone());
    let noted_before = dbgmcu::has_noted_bits(&probe);
    let looked = async {
        let mut board = identify::connect(probe, reach).await?;
        let (look, _) = look::with(&mut board, Extras { reads_dbgmcu: true, ..Extras::default() }).await?;
        Ok::<_, Failure>((look, board.part().debug_in_sleep_bits()))
    };
    let mut state = match session.call.stage("reading the debug bits", 0.98, looked).await {
        Ok((look, mask)) => {
            let bits = match look.dbgmcu.map(|word| word & mask) {
                Some(0) => SleepBits::Clear,
                Some(bits) => SleepBits::Set(bits),
                None => SleepBits::Unread("DBGMCU gave no reading that can be believed".into()),
            };
            DebugState { bits, dbgmcu: look.dbgmcu, dhcsr: Some(look.dhcsr), _sealed: Sealed }
        }
        Err(failure) if failure.kind == ErrorKind::Cancelled => return Err(failure),
        Err(failure) if identify::is_shut_out(&failure) => {
            DebugState::unread("the core did not answer, as when it sleeps with its debug clocks off")
        }
        Err(failure) => DebugState::unread(failure.message.trim_end_matches('.')),
    };
    let mut probe = session.wait_for(&serial, None).await?;
    if probe.state().turn.enabled_low_power_debug {
        state.bits = if noted_before { SleepBits::SetByEarlierConnect } else { SleepBits::HiddenByConnect };
        if !noted_before {
            dbgmcu::undo_connecting(&mut probe).await;
        }
    }
    Ok((state, Some(probe)))
}

/// Leaves the supply as it was ordered to be left.
pub async fn finish(mut supply: Supply, probe: Option<&mut Probe>, order: Option<SupplyOrder>) -> Result<(), Failure> {
    match order.filter(|order| order.switching == Some(Switching::OffAfterwards)) {
        Some(order) => supply.switch(probe, order.consent, false).await,
        None => Ok(()),
    }
}
