//! The launch that erases or writes flash. It runs to its end whatever becomes of the call or of this process.

use std::fs::File;
use std::io::Read;
use std::time::Duration;

use tokio::time::{Instant, timeout};

use super::launch;
use super::probe::StProbe;
use super::programmer::{OUTPUT_LIMIT, Transcript};
use super::recording::{Program, arguments_of};
use super::translation::Chain;
use crate::base::locks::unusable;
use crate::base::{Call, ErrorKind, Failure};
use crate::engine::process::{Child, Fate};
use crate::engine::{Batch, Cause, Reply, Wording};

const LOG_FILE: &str = "write.log";
const WRITE_LIMIT: Duration = Duration::from_secs(300);

pub(super) async fn run(probe: &StProbe, call: &Call, batch: Batch<'_>) -> Result<Reply, Failure> {
    let (chain, log) = (Chain::of(probe, &batch)?, probe.folder.join(LOG_FILE));
    let (mut command, _share) = launch::command(probe, call, &chain, &chain.steps).await?;
    // A pipe would break with our death, and take the write with it.
    let streams = File::create(&log).and_then(|file| Ok((file.try_clone()?, file)));
    let (stdout, stderr) = streams.map_err(|error| unusable(format!("cannot write {}: {error}", log.display())))?;
    command.stdout(stdout).stderr(stderr);

    let arguments = arguments_of(&command);
    let (mut child, started) = (Child::spawn_sharing(command, Fate::OutlivesUs, probe.lock.as_ref())?, Instant::now());
    let Some(ended) = probe.st.closing.run_until_cancelled(timeout(WRITE_LIMIT, child.wait())).await else {
        let failure = Failure::new(ErrorKind::Cancelled, "the server is ending; the write goes on by itself");
        return Ok(Reply { may_have_changed_flash: true, may_have_reset: true, ..Reply::not_run(failure) });
    };
    child.stop(Duration::ZERO).await;
    call.allow(started.elapsed());

    let mut printed = Vec::new();
    let _ = File::open(&log).and_then(|log| log.take(OUTPUT_LIMIT as u64).read_to_end(&mut printed));
    let output = String::from_utf8_lossy(&printed);
    probe.st.recorder.save(call, Program::Programmer, &arguments, &output);
    let transcript = Transcript { was_killed: child.was_killed(), ..Transcript::parse(&output) };
    // The read-back decides, whatever went wrong here.
    let mut reply = Reply { may_have_changed_flash: true, aborted: None, ..chain.reply(probe, &transcript) };
    if ended.is_err() {
        let failure = Failure::new(ErrorKind::Timeout, format!("it was not done in {} s", WRITE_LIMIT.as_secs()))
            .next("Replug the probe and write again.");
        (reply.has_complained, reply.cause) = (true, Cause { failure, wording: Wording::CouldNot(super::PROGRAMMER) });
    }
    reply.output = transcript.tail(if reply.complaint().is_some() { 8 } else { 2 });
    Ok(reply)
}
