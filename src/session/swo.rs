//! ITM text over SWO.

use std::sync::Arc;

use super::ledger::{Change, Done};
use super::{Board, Probe, dbgmcu, hold};
use crate::base::{ErrorKind, Failure};
use crate::engine::{SwoCapture, Trace};
use crate::streams::{Heard, Listen, Reading, Stream};

/// What earlier captures hold from `reading`'s cursor on, if that answers the call.
pub fn held(probe: &mut Probe, port: u8, listen: &Listen, reading: &Reading) -> Result<Option<Heard>, Failure> {
    let Some(cursor) = reading.cursor else { return Ok(None) };
    let stream = stream_of(probe, port);
    let _saving = Saving(&stream);
    let place = stream.begin(&Reading { save_to: None, ..reading.clone() })?;
    let matched = stream.search(&listen.patterns, cursor);
    let is_awaited = listen.patterns.expect.is_some() && !matched.any();
    if stream.take(listen, reading, place, matched.clone()).page.next == cursor || is_awaited {
        return Ok(None);
    }
    Ok(Some(stream.take(listen, reading, stream.begin(reading)?, matched)))
}

fn stream_of(probe: &mut Probe, port: u8) -> Arc<Stream> {
    probe.state_mut().swo.entry(port).or_default().clone()
}

/// Switches the trace on and listens. A capture that broke off has [`Heard::trouble`].
pub async fn capture(board: &mut Board, trace: Trace, listen: &Listen, reading: &Reading) -> Result<Heard, Failure> {
    check_has_itm(board)?;
    hold::check_allows(&board.probe, board.identity.route.interface)?;
    let (stream, call) = (stream_of(&mut board.probe, trace.port), board.call());
    let _saving = Saving(&stream);
    let asked = stream.begin(reading)?;
    let mut capture = start(board, trace).await?;

    let first = reading.cursor.unwrap_or(stream.end());
    stream.mark_start("a capture began; what was sent before it is missing");
    let place = if reading.cursor.is_some() { asked } else { stream.since_start(reading) };
    call.allow(listen.window);
    let sink = |bytes: &[u8]| stream.push(bytes);
    let waited = tokio::select! {
        matched = stream.wait(&call, listen, reading, place) => matched,
        () = capture.follow(&sink) => Ok(Default::default()),
    };
    let trouble = capture.finish(&sink).await.err();
    trouble.iter().for_each(|_| stream.mark("the capture broke off"));
    // The engine may have kept the text back until the end.
    let mut heard = stream.take(listen, reading, place, waited?.or(stream.search(&listen.patterns, first)));
    heard.trouble = trouble.map(|message| {
        Failure::new(ErrorKind::ToolFailed, message).next("Check that the probe is still plugged in, and call again.")
    });
    Ok(heard)
}

fn check_has_itm(board: &mut Board) -> Result<(), Failure> {
    let cpu = board.identity.cpu;
    if cpu.is_mainline() {
        return Ok(());
    }
    // The board may be swapped for one that has, and no batch would show it.
    board.probe.state_mut().identity = None;
    Err(Failure::new(ErrorKind::Unsupported, format!("a {} has no ITM, so it sends nothing over SWO", cpu.name))
        .next("Print to a UART and call capture_console, or use RTT."))
}

async fn start(board: &mut Board, trace: Trace) -> Result<Box<dyn SwoCapture>, Failure> {
    let (call, route) = (board.call(), board.identity.route);
    let (reply, capture) = board.probe.engine().await?.start_swo(&call, route, trace).await;
    let reply = board.probe.observe(reply, false);
    if capture.is_some() || reply.connection.device_id.is_some() || reply.aborted.is_some() {
        let done = if capture.is_some() { Done::Yes } else { Done::Maybe };
        dbgmcu::note_trace_pin(board);
        board.changed(Change::ItmPort(trace.port, done));
        board.changed(Change::SwoPin(done));
    }
    let checked = reply.aborted.clone().map_or_else(|| board.check_same_chip(&reply), Err);
    match (capture, checked) {
        (Some(capture), Ok(())) => Ok(capture),
        (Some(capture), Err(failure)) => {
            let _ = capture.finish(&|_| {}).await;
            Err(failure)
        }
        (None, checked) => Err(checked.err().unwrap_or_else(|| reply.explain("start receiving SWO"))),
    }
}

/// Whether this call has switched the trace on. `None` if it may have.
pub fn has_enabled_trace(changes: &[Change]) -> Option<bool> {
    match changes.iter().find_map(|change| if let Change::SwoPin(done) = change { Some(*done) } else { None }) {
        Some(Done::Maybe) => None,
        done => Some(done.is_some()),
    }
}

/// Closes the `save_to` file with the call, as nothing arrives between calls.
struct Saving<'a>(&'a Stream);

impl Drop for Saving<'_> {
    fn drop(&mut self) {
        self.0.stop_saving();
    }
}
