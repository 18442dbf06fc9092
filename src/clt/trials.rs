//! The self-test's experiments that only make sense for ST's programs. None has a step that writes flash.

use std::time::Duration;

use super::PROGRAMMER;
use super::launch::{self, Launched, Launcher};
use super::probe::StProbe;
use super::programmer::{LONGEST_READ, Mode, Running, Step};
use super::translation::{Chain, PAUSING_READ, UPLOAD_FILE};
use super::usb_list::UsbProbe;
use crate::base::{Call, ErrorKind, Failure, Span};
use crate::cortexm::{CPUID, CoreState, DHCSR, Dhcsr, VTOR};
use crate::engine::process::CAN_ASK_TO_END;
use crate::engine::{Check, Finding, Ground, Reply};

const LONG_CHAIN: usize = 120;
/// Several times what the reads that fill the pipe take on a probe.
const STALL: Duration = Duration::from_millis(500);
/// For what should happen at once.
const LONG_ENOUGH: Duration = Duration::from_secs(10);

type Tried = Result<Finding, Failure>;

struct Trial<'a> {
    probe: &'a StProbe,
    call: &'a Call,
    ground: Ground,
}

pub(super) async fn run(probe: &StProbe, call: &Call, check: &Check, ground: Ground) -> Tried {
    let trial = Trial { probe, call, ground };
    match check.name {
        "usb-serial" => Ok(trial.usb_serial()),
        "long-chain" => trial.long_chain().await,
        "long-read" => trial.long_read().await,
        "upload" => trial.upload(Mode::HotPlug).await,
        "upload-in-reset" => trial.upload(Mode::UnderReset).await,
        "halt-ends" => trial.halt_ends().await,
        "full-pipe" => trial.full_pipe().await,
        "server-end" => trial.server_end().await,
        other => Err(Failure::new(ErrorKind::Internal, format!("there is no trial for `{other}`"))),
    }
}

impl Trial<'_> {
    fn usb_serial(&self) -> Finding {
        match UsbProbe::sole(&self.probe.st.settings.usb_devices) {
            Some(usb) if usb.has_serial(&self.probe.serial) => Finding::Held("the two are the same".into()),
            Some(_) => Finding::Broken("the two differ, so every call with no serial lists the probes".into()),
            None => Finding::NotChecked("it needs Linux's list of USB devices, with one probe attached".into()),
        }
    }

    async fn long_chain(&self) -> Tried {
        let done = self.bracketed(Mode::HotPlug, &vec![Step::word(VTOR); LONG_CHAIN - 2]).await?.reads.len();
        Ok(Finding::held_if(done == LONG_CHAIN, format!("{done} of {LONG_CHAIN} reads were printed")))
    }

    async fn long_read(&self) -> Tried {
        let Some(flash) = self.ground.flash.filter(|flash| flash.len >= LONGEST_READ) else {
            return Ok(Finding::NotChecked("this part is not known to have 32 KB of internal flash".into()));
        };
        let (short, long) = (Span::word(flash.start), Span::new(flash.start, LONGEST_READ));
        let reply = self.bracketed(Mode::HotPlug, &[Step::Read(short), Step::Read(long)]).await?;
        reply.run_of(short).ok_or_else(|| reply.explain("read flash"))?;
        Ok(match reply.run_of(long) {
            Some(_) => Finding::Held(format!("{long} was printed whole")),
            None => Finding::Broken(reply.explain(&format!("read {long}")).message),
        })
    }

    async fn upload(&self, mode: Mode) -> Tried {
        let span = self.ground.steady;
        let reply =
            self.bracketed(mode, &[Step::Read(span), Step::Upload(span, UPLOAD_FILE), Step::word(DHCSR)]).await?;
        Ok(match reply.bytes_of(span).collect::<Vec<_>>()[..] {
            [] => return Err(reply.explain(&format!("read {span}"))),
            [_] => Finding::Broken(format!("`-r32` read {span}, and `-u` left no file of that size")),
            _ if !reply.is_bracketed() => Finding::Broken("the read after `-u` did not run".into()),
            [printed, uploaded, ..] if printed != uploaded => {
                Finding::Broken(format!("`-u` and `-r32` disagree about {span}"))
            }
            _ if mode == Mode::UnderReset && !is_halted(&reply) => {
                Finding::Broken("the core was not halted after `-u`, so each backup takes two reads".into())
            }
            _ => Finding::Held(format!("`-u` and `-r32` agree about {span}")),
        })
    }

    async fn halt_ends(&self) -> Tried {
        if self.probe.st.sharing_port().is_some() {
            return Ok(Finding::NotChecked("stlink-server is running, so every launch is shared".into()));
        }
        if !is_halted(&self.bracketed(Mode::HotPlug, &[Step::Halt, Step::word(DHCSR)]).await?) {
            return Ok(Finding::Inconclusive("`-halt` did not halt the core".into()));
        }
        let next = self.bracketed(Mode::HotPlug, &[Step::word(DHCSR)]).await?;
        Ok(match is_halted(&next) {
            true => Finding::Broken("the next launch found the core still halted".into()),
            false if next.is_bracketed() => Finding::Held("the next launch found the core let go".into()),
            false => return Err(next.explain("finish a chain")),
        })
    }

    /// The file of an upload at the end of the chain shows how far the programmer has got.
    async fn full_pipe(&self) -> Tried {
        let (Self { probe, call, ground }, filler) = (self, self.ground.filler);
        let marker = Span::word(filler.start);
        let mut steps = vec![Step::word(CPUID)];
        steps.extend(std::iter::repeat_n(Step::Read(filler), (PAUSING_READ / filler.len) as usize));
        steps.push(Step::Upload(marker, UPLOAD_FILE));
        let chain = Chain::of_steps(probe, ground.route, Mode::HotPlug, steps)?;
        let (command, _share) = launch::command(probe, call, &chain, &chain.steps).await?;
        let mut run = Running::start(command)?;
        let stalled = async {
            run.read_until("Reading 32-bit").await;
            tokio::time::sleep(STALL).await;
            let went_on = probe.folder.join(UPLOAD_FILE).exists();
            run.answer().await.map(|()| went_on)
        };
        let went_on = call.answer_from(PROGRAMMER, probe.st.settings.tool_timeout, stalled).await.flatten();
        let launched =
            Launcher { call, chain: &chain, is_secret: false }.conclude(probe, run, went_on.clone().err()).await;
        let (went_on, reply) = (went_on?, chain.reply(probe, &launched.transcript));
        reply.run_of(marker).ok_or_else(|| reply.explain("finish a chain"))?;
        let got = if went_on { "got to its end" } else { "waited" };
        Ok(Finding::held_if(!went_on, format!("the chain {got} while its output was not read")))
    }

    async fn server_end(&self) -> Tried {
        let st = &self.probe.st;
        if !CAN_ASK_TO_END {
            return Ok(Finding::NotChecked("on this system stlink-server is left to end by itself".into()));
        }
        if !self.probe.started_daemon {
            return Ok(Finding::NotChecked("our GDB server started no stlink-server".into()));
        }
        let stopped = async {
            while st.sharing_port().is_some() {
                tokio::time::sleep(Duration::from_millis(10)).await;
                st.stop_own_daemon().await;
            }
        };
        Ok(match self.call.within(LONG_ENOUGH, stopped).await? {
            Some(()) => Finding::Held("stlink-server stopped listening".into()),
            None => Finding::Broken("stlink-server still listens, or another program uses it".into()),
        })
    }

    /// Runs `steps` between two reads of CPUID. Under reset, the core is halted first.
    async fn bracketed(&self, mode: Mode, steps: &[Step]) -> Result<Reply, Failure> {
        let halt: &[Step] = if mode == Mode::HotPlug { &[] } else { &[Step::Halt, Step::Registers] };
        let steps = [halt, &[Step::word(CPUID)], steps, &[Step::word(CPUID)]].concat();
        let chain = Chain::of_steps(self.probe, self.ground.route, mode, steps)?;
        let launcher = Launcher { call: self.call, chain: &chain, is_secret: false };
        let Launched { transcript, aborted } = launcher.launch(self.probe, &chain.steps, None).await?;
        let reply = chain.reply(self.probe, &transcript);
        let unread = || reply.word_at(CPUID).is_none().then(|| reply.explain("read the core's CPUID"));
        aborted.or(reply.aborted.clone()).or_else(unread).map_or(Ok(reply), Err)
    }
}

fn is_halted(reply: &Reply) -> bool {
    reply.word_at(DHCSR).is_some_and(|word| Dhcsr(word).state() == CoreState::Halted)
}
