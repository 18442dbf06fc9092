//! Running a chain in one launch of the programmer.

use futures_util::future::BoxFuture;
use tokio::process::Command;

use super::probe::StProbe;
use super::programmer::{Connect, Running, Step, Transcript};
use super::recording::Program;
use super::translation::Chain;
use super::usb::Share;
use super::{PROGRAMMER, chains};
use crate::base::{Call, Failure};
use crate::engine::{Batch, Op, Reply, Splitting};

/// The programmer has printed this once the core is halted, and before any read.
const LAST_REGISTER: &str = "PSP ";

/// What a launch printed, and why it was stopped if it was.
pub(super) struct Launched {
    pub transcript: Transcript,
    pub aborted: Option<Failure>,
}

/// How the launches of one batch are made.
pub(super) struct Launcher<'a> {
    pub call: &'a Call,
    pub chain: &'a Chain,
    pub is_secret: bool,
}

pub(super) async fn run(probe: &mut StProbe, call: &Call, batch: Batch<'_>) -> Result<Reply, Failure> {
    let chain = Chain::of(probe, &batch)?;
    let launcher = Launcher { call, chain: &chain, is_secret: batch.is_secret };
    // A halt can end with its launch.
    let halts = batch.ops.iter().any(|op| matches!(op, Op::Halt | Op::Registers | Op::Position | Op::Resume));
    let (Launched { transcript, aborted }, discarded) = match batch.splitting {
        splitting if splitting != Splitting::Never && !halts => chains::run(probe, &launcher, splitting).await,
        _ => (launcher.launch(probe, &chain.steps, batch.pause).await?, Vec::new()),
    };
    let reply = chain.reply(probe, &transcript);
    Ok(Reply {
        was_killed: reply.was_killed || aborted.is_some(),
        aborted: aborted.or(reply.aborted),
        discarded,
        ..reply
    })
}

/// The programmer's command for `steps`, to be run while the share is kept.
pub(super) async fn command(
    probe: &StProbe,
    call: &Call,
    chain: &Chain,
    steps: &[Step],
) -> Result<(Command, Share), Failure> {
    let (st, route) = (&probe.st, chain.route);
    let share = st.usb.share(call).await?;
    let connect = Connect {
        serial: probe.serial.clone(),
        interface: route.interface,
        mode: chain.mode,
        access_port: route.access_port,
        clock_khz: st.clock_khz(route),
        shared: st.sharing_port(),
    };
    let mut command = st.toolset.command(&st.tools.programmer, &probe.folder);
    command.args(connect.arguments(steps));
    Ok((command, share))
}

impl Launcher<'_> {
    /// Fails only if nothing was launched.
    pub async fn launch(
        &self,
        probe: &StProbe,
        steps: &[Step],
        pause: Option<BoxFuture<'_, ()>>,
    ) -> Result<Launched, Failure> {
        let (command, _share) = command(probe, self.call, self.chain, steps).await?;
        let transfer = steps.iter().map(Step::transfer_time).sum();
        self.call.allow(transfer);
        let mut run = Running::start(command)?;
        let whole_run = async {
            if let Some(pause) = pause {
                run.read_until(LAST_REGISTER).await;
                pause.await;
            }
            run.answer().await
        };
        let limit = probe.st.settings.tool_timeout + transfer;
        let outcome = self.call.answer_from(PROGRAMMER, limit, whole_run).await.flatten();
        Ok(self.conclude(probe, run, outcome.err()).await)
    }

    pub async fn conclude(&self, probe: &StProbe, mut run: Running, aborted: Option<Failure>) -> Launched {
        let was_killed = run.was_killed();
        if aborted.is_some() {
            run.abort().await;
        }
        let output = run.output();
        match self.is_secret {
            true => probe.st.recorder.withhold(self.call),
            false => probe.st.recorder.save(self.call, Program::Programmer, &run.arguments, &output),
        }
        Launched { transcript: Transcript { was_killed, ..Transcript::parse(&output) }, aborted }
    }
}
