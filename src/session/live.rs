//! The live channel: fast reads of a running core through a GDB server, for the length of a call.
//!
//! The engine runs the same batches over it, so what is read passes the same checks.

use std::time::Duration;

use tokio::time::{Instant, timeout};

use super::hold::{self, TimeLimit};
use super::ledger::{Change, Event, Seen, Window};
use super::readout::{self, flash_witness};
use super::state::Owed;
use super::{Board, ImageReads, Look, Probe, Readout};
use crate::base::{Advice, ErrorKind, Failure, Span, word_of};
use crate::cortexm::{CCR, CoreState, DEMCR_TRCENA, DHCSR, Dhcsr};
use crate::devicedb::ASLEEP_WORD;
use crate::effects::ClearedRead;
use crate::engine::{Batch, ControlEntry, Entry, Op, Reply, Sharing};
use crate::program::image::Run;

const RESUME_WAIT: Duration = Duration::from_secs(3);
const PARTING_WAIT: Duration = Duration::from_secs(1);
/// The most samples between two checks of CPUID and the core.
const MOST_SAMPLES: u32 = 200;
/// Slow samples must not put off the end of a run, or the sight of a fault. A slow probe gets the longer time, or the
/// looks between bursts would take much of it.
const LONGEST_BURST: [Duration; 2] = [Duration::from_millis(250), Duration::from_millis(650)];

pub(super) struct Live {
    /// From just before the opening.
    look: Look,
    /// The first thing that spoils whatever was read. Until the core is seen to run, nothing is read.
    mishap: Option<Failure>,
    has_seen_it_run: bool,
}

/// What came of asking for the channel.
#[derive(Debug, Clone)]
pub enum Opening {
    Opened,
    /// The engine's reads are fast as they are.
    NotNeeded,
    /// With the reason. Ordinary reads are used.
    Refused(String),
}

/// `look` is the latest.
pub async fn open(board: &mut Board, look: &Look) -> Result<Opening, Failure> {
    if board.abilities().has_fast_reads {
        return Ok(Opening::NotNeeded);
    }
    if let state @ (CoreState::Halted | CoreState::LockedUp) = look.state() {
        return Ok(Opening::Refused(format!("the core is {}, and the GDB server would not leave it so", state.name())));
    }
    match connect(board, look).await {
        Ok(()) => Ok(Opening::Opened),
        Err(failure) if failure.kind == ErrorKind::Cancelled => Err(failure),
        Err(failure) => {
            close(&mut board.probe).await;
            hold::end_turn(&mut board.probe).await;
            if board.ledger().effects().halted != Seen::No {
                board.probe.state_mut().turn.owed.get_or_insert(Owed::Report);
            }
            Ok(Opening::Refused(failure.message))
        }
    }
}

/// The engine connects while the core is halted: what that does to a running one is not known.
pub(super) async fn connect(board: &mut Board, look: &Look) -> Result<(), Failure> {
    let (limit, call) = (TimeLimit::of(board), board.call());
    if board.probe.state().hold.is_none() {
        hold::open(board, ControlEntry::Attach, Sharing::NotNeeded).await?;
        if look.demcr & DEMCR_TRCENA != 0 {
            board.undone(Change::TraceByServer);
        }
    }
    board.probe.record(Event::Halt(Seen::Yes));
    let state = board.probe.state_mut();
    let (Some(hold), Some(engine)) = (&mut state.hold, &mut state.engine) else { return Ok(()) };
    // If the call ends here, this has the core resumed.
    hold.is_driven = true;
    limit.on(hold.control.is_running()).await?;
    limit.on(hold.control.interrupt()).await?;
    engine.read_through_control(&call, true).await.map_err(|mut failure| {
        failure.message = format!("a second client was refused, after one halt of the core ({})", failure.message);
        failure
    })?;
    (hold.stop, hold.live) = (None, Some(Live { look: look.clone(), mishap: None, has_seen_it_run: false }));
    limit.on(hold.control.resume()).await?;
    board.probe.record(Event::Resume);
    // GDB says that the core runs before the server has been told.
    let end = Instant::now() + RESUME_WAIT;
    while core_state(&mut board.probe).await? == Some(CoreState::Halted) && Instant::now() < end {
        call.pause(Duration::from_millis(1)).await?;
    }
    let hold = hold::of(board)?;
    hold.is_driven = false;
    hold.live.iter_mut().for_each(|live| live.has_seen_it_run = true);
    Ok(())
}

/// Opens the channel for a call that drives the core itself and has it halted, or with no `look` closes it. Its halts are
/// no mishaps. Without the channel, batches go the usual way.
pub(super) async fn beside_driver(board: &mut Board, look: Option<Look>) -> Result<(), Failure> {
    let (call, state) = (board.call(), board.probe.state_mut());
    let (Some(hold), Some(engine)) = (&mut state.hold, &mut state.engine) else { return Ok(()) };
    if hold.is_gdb_server && hold.live.is_some() != look.is_some() {
        let has_changed = engine.read_through_control(&call, look.is_some()).await.is_ok();
        hold.live = look.filter(|_| has_changed).map(|look| Live { look, mishap: None, has_seen_it_run: false });
    }
    call.check_cancelled()
}

pub(super) fn is_open(probe: &Probe) -> bool {
    live(probe).is_some()
}

fn live(probe: &Probe) -> Option<&Live> {
    probe.state().hold.as_ref()?.live.as_ref()
}

/// Why nothing that was read over the channel is evidence.
pub fn mishap(board: &Board) -> Option<Failure> {
    live(&board.probe)?.mishap.clone()
}

/// A server's reset leaves RAM as it was and the core halted, so values go on looking sound.
pub(super) fn check_reply(probe: &mut Probe, reply: &Reply) {
    let live = probe.state_mut().hold.as_mut().and_then(|hold| hold.live.as_mut());
    let Some(live) = live.filter(|live| live.has_seen_it_run && live.mishap.is_none()) else { return };
    let stoppage = |dhcsr: u32| match Dhcsr(dhcsr).state() {
        CoreState::LockedUp => Some((ErrorKind::Lockup, "the core locked up, and the GDB server resets such a core")),
        CoreState::Halted => Some((
            ErrorKind::Halted,
            "the core stopped: at a breakpoint instruction, or it locked up and the GDB server reset it",
        )),
        _ => None,
    };
    let stopped = reply.words_at(DHCSR).into_iter().find_map(stoppage).map(|(kind, message)| {
        Failure::new(kind, message)
            .next(Advice::about_live("Repeat it without `live`, so that the fault registers survive."))
    });
    let has_stopped = stopped.is_some();
    live.mishap = reply.aborted.clone().or(stopped);
    if has_stopped {
        hold::note_servers_reset(probe);
    }
}

pub(super) async fn close(probe: &mut Probe) {
    if !is_open(probe) {
        return;
    }
    let core = timeout(PARTING_WAIT, core_state(probe)).await.ok().and_then(Result::ok).flatten();
    let (call, state) = (probe.call(), probe.state_mut());
    let (Some(hold), Some(engine)) = (&mut state.hold, &mut state.engine) else { return };
    let _ = engine.read_through_control(&call, false).await;
    if hold.live.take().is_some_and(|live| live.mishap.is_some()) {
        state.turn.owed.get_or_insert(Owed::Report);
    } else if !hold.is_kept && !hold.is_driven && core.is_some() {
        // A detach would halt the core a second time.
        hold.control.abandon().await;
    }
}

/// A reading of DHCSR that is no part of a look.
async fn core_state(probe: &mut Probe) -> Result<Option<CoreState>, Failure> {
    let Some(identity) = probe.state().identity.clone() else { return Ok(None) };
    let reply = probe.run(Batch::new(identity.route, Entry::HotPlug, vec![Op::word(DHCSR)])).await?;
    let state = reply.word_at(DHCSR).map(|word| Dhcsr(word).state());
    probe.state_mut().turn.has_seen_core = state.is_some();
    Ok(state)
}

/// Memory, with no more of a look than tells sleep, a stop, a reset and the data cache, if reads are fast.
pub(super) async fn read_briefly(board: &mut Board, reads: Vec<ClearedRead>) -> Result<Readout, Failure> {
    let earlier = live(&board.probe).map(|live| &live.look).or(board.probe.state().whole_look.as_ref());
    let Some(opening) = earlier.cloned() else {
        let readout = readout::read(board, reads, ImageReads::default()).await?;
        board.probe.state_mut().whole_look = board.abilities().stays_connected().then(|| readout.look.clone());
        return Ok(readout);
    };
    let (spans, flags): (Vec<Span>, _) =
        (reads.iter().map(ClearedRead::span).collect(), board.identity.part.reset_flags());
    let mut ops = vec![Op::word(DHCSR), Op::word(CCR)];
    ops.extend(spans.iter().copied().map(Op::Read));
    ops.extend([DHCSR].into_iter().chain(flags.map(|flags| flags.register)).map(Op::word));
    let reply = board.hot_plug(&ops).await?;
    let values = values_in(&reply, &spans)?;
    let (&[first, last], Some(ccr)) = (&reply.words_at(DHCSR)[..], reply.word_at(CCR)) else {
        return Err(reply.explain("read the core's state"));
    };
    let look = Look { during: Some(reply.during), first_dhcsr: Dhcsr(first), dhcsr: Dhcsr(last), ..opening };
    Ok(Readout::of_values(values, look, ccr))
}

/// Reads `reads`, which have no effects, until `next` has no time for another sample after the one at the time
/// that it is given. Every sample has the look that followed the last, and none is returned without it.
pub async fn read_burst(
    board: &mut Board,
    reads: Vec<ClearedRead>,
    witness: Option<ClearedRead>,
    mut next: impl FnMut(Instant) -> Option<Instant>,
) -> Result<Vec<(Instant, Readout)>, Failure> {
    // A reset bit that is set already tells of the time before the burst.
    let (began, from) =
        (Instant::now(), board.probe.run(board.batch(Entry::HotPlug, vec![Op::word(DHCSR)])).await?.during.from);
    let end = began + (began.elapsed() * MOST_SAMPLES).clamp(LONGEST_BURST[0], LONGEST_BURST[1]);
    let spans: Vec<Span> = reads.iter().map(ClearedRead::span).collect();
    let of_image = witness.map(|read| read.span());
    let word = of_image.or(flash_witness(board, &spans));
    let opening = read_witness(board, word).await?;
    let mut samples: Vec<(Instant, Vec<Run>, Option<u32>)> = Vec::new();
    loop {
        let at = Instant::now();
        let values = values_in(&read_bare(board, &spans).await?, &spans)?;
        let earlier = samples.last().map(|(_, values, _)| values.as_slice());
        let beside = read_witness(board, word.filter(|_| may_begin_nap(earlier, &values))).await?;
        samples.push((at, values, beside));
        match next(at).filter(|&due| samples.len() < MOST_SAMPLES as usize && due.max(at) < end) {
            Some(due) if due > Instant::now() => board.call().pause(due - Instant::now()).await?,
            Some(_) => {}
            None => break,
        }
    }
    let closing = read_witness(board, word).await?;
    let registers = reads.iter().flat_map(ClearedRead::registers).cloned().collect();
    let mut last = Readout { registers, ..readout::read(board, Vec::new(), ImageReads::default()).await? };
    last.look.during = last.look.during.map(|during| Window { from, ..during });
    let readout = |(at, values, beside)| {
        let readings: Vec<u32> = [opening, beside, closing].into_iter().flatten().collect();
        let (witness, flash_witness) =
            if of_image.is_some() { (readings, None) } else { (Vec::new(), word.map(|_| readings)) };
        (at, Readout { values, witness, flash_witness, ..last.clone() })
    };
    Ok(samples.into_iter().map(readout).collect())
}

/// With no check of the link, which the look after them makes.
async fn read_bare(board: &mut Board, spans: &[Span]) -> Result<Reply, Failure> {
    let batch = board.batch(Entry::HotPlug, spans.iter().copied().map(Op::Read).collect());
    Ok(board.probe.run(batch).await?.reply)
}

async fn read_witness(board: &mut Board, word: Option<Span>) -> Result<Option<u32>, Failure> {
    let Some(word) = word else { return Ok(None) };
    Ok(read_bare(board, &[word]).await?.bytes_of(word).next().map(word_of))
}

fn values_in(reply: &Reply, spans: &[Span]) -> Result<Vec<Run>, Failure> {
    spans.iter().map(|&span| reply.run_of(span).ok_or_else(|| reply.explain(&format!("read {span}")))).collect()
}

/// Whether a word has just become what a sleeping bus gives. Only then is the witness worth a read of its own.
fn may_begin_nap(earlier: Option<&[Run]>, now: &[Run]) -> bool {
    fn words(runs: &[Run]) -> impl Iterator<Item = u32> {
        runs.iter().flat_map(|run| run.bytes.as_chunks().0).copied().map(u32::from_le_bytes)
    }
    let mut earlier = words(earlier.unwrap_or_default());
    words(now).any(|word| earlier.next() != Some(word) && matches!(word, 0 | ASLEEP_WORD))
}
