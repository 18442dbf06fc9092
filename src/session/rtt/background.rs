//! Reading between calls. It takes the probe only when no call wants it, for one poll at a time.

use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::listen::IDLE_PAUSE;
use super::{Rtt, poll};
use crate::base::{Call, ErrorKind, Failure, ProbeSerial};
use crate::session::ledger::Change;
use crate::session::{Board, Host, Probe, Session};

/// Long enough for another process to get the probe's lock.
const BUSY_PAUSE: Duration = Duration::from_millis(25);
const FAILED_PAUSE: Duration = Duration::from_millis(500);
/// A failing connect can take 30 s, for which it keeps calls waiting.
const MOST_FAILURES: u32 = 3;

impl Rtt {
    pub(in crate::session) fn kept(&self) -> Vec<usize> {
        self.channels.iter().filter(|(_, channel)| channel.is_kept).map(|(&index, _)| index).collect()
    }
}

/// Starts or stops reading an up channel between calls. Where that costs little, it is on until it is turned off.
/// Returns whether it is so read.
pub fn keep_reading(board: &mut Board, index: usize, keep: Option<bool>) -> bool {
    let (host, serial) = (board.probe.session.host.clone(), board.probe.serial().clone());
    let is_cheap = board.abilities().stays_connected();
    let rtt = &mut board.probe.state_mut().rtt;
    let channel = rtt.channel(index);
    channel.is_declined = keep.map_or(channel.is_declined, |keep| !keep);
    channel.is_kept = keep.unwrap_or(channel.is_kept || (is_cheap && !channel.is_declined));
    let is_kept = channel.is_kept;
    if rtt.kept().is_empty() {
        rtt.background = None;
    } else if rtt.background.is_none() {
        let stop = host.closing.child_token();
        rtt.background = Some(stop.clone().drop_guard());
        tokio::spawn(read_between_calls(host, serial, stop));
    }
    if is_kept {
        board.changed(Change::RttReadBetweenCalls(index));
    }
    is_kept
}

async fn read_between_calls(host: Arc<Host>, serial: ProbeSerial, stop: CancellationToken) {
    let (mut pause, mut failures) = (BUSY_PAUSE, 0);
    while stop.run_until_cancelled(tokio::time::sleep(pause)).await.is_some() {
        // This never jumps the queue.
        let Ok(turn) = host.queue(&serial).try_lock_owned() else { continue };
        let session = Session::new(host.clone(), Arc::new(Call::new("capture_rtt with keep_reading", stop.clone())));
        pause = poll_once(session.begin_turn(turn), &mut failures).await;
        session.tidy().await;
        leave_word(&session, &serial);
    }
}

/// A poll tidies up after an interrupted call as any call does. That it writes read offsets has been told already.
fn leave_word(session: &Session, serial: &ProbeSerial) {
    let changes = std::mem::take(&mut session.log().effects.changes);
    session.host.status(serial, |status| {
        for change in changes.into_iter().filter(|change| !matches!(change, Change::Written(..))) {
            if !status.untold.contains(&change) {
                status.untold.push(change);
            }
        }
    });
}

/// Returns how long to wait for the next.
async fn poll_once(mut probe: Probe, failures: &mut u32) -> Duration {
    let state = probe.state_mut();
    // A core that is held at a stop writes nothing, and a connect could lose the stop.
    if state.hold.as_ref().is_some_and(|hold| hold.stop.is_some()) {
        return FAILED_PAUSE;
    }
    let (indexes, Some(identity)) = (state.rtt.kept(), state.identity.clone()) else {
        give_up(&mut probe, &Failure::new(ErrorKind::DeviceChanged, "the target is no longer known"));
        return FAILED_PAUSE;
    };
    let mut board = Board { probe, identity, slow_failure: None };
    match poll::once(&mut board, &indexes).await {
        Ok(had_bytes) => {
            *failures = 0;
            match (had_bytes, board.abilities().stays_connected()) {
                (true, true) => Duration::from_millis(1),
                (true, false) | (false, true) => BUSY_PAUSE,
                (false, false) => 2 * IDLE_PAUSE,
            }
        }
        Err(failure) => {
            use ErrorKind::{Cancelled, NoRtt, ProbeBusy, ProbeHeld};
            // These pass: a program that has been reset sets RTT up again.
            *failures += u32::from(!matches!(failure.kind, Cancelled | NoRtt | ProbeBusy | ProbeHeld));
            if *failures == MOST_FAILURES {
                give_up(&mut board.probe, &failure);
            }
            FAILED_PAUSE
        }
    }
}

fn give_up(probe: &mut Probe, failure: &Failure) {
    let rtt = &mut probe.state_mut().rtt;
    for channel in rtt.channels.values_mut().filter(|channel| channel.is_kept) {
        channel.mark("reading between calls ended");
        channel.is_kept = false;
    }
    (rtt.background, rtt.background_ended) = (None, Some(failure.message.clone()));
}
