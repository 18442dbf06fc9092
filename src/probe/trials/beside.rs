//! Experiments with the programmer, beside the running [`Counter`].

use std::time::Duration;

use super::server::judge_write;
use super::{Counter, Finding, Tried, is_halted};
use crate::base::{Failure, Pattern, Span, hex};
use crate::clt::programmer::{Mode, Running, Step, Transcript};
use crate::cortexm::{CPUID, DEMCR, DEMCR_TRCENA, DHCSR, NVIC_ISPR0};
use crate::probe::flash_io::UPLOAD_FILE;
use crate::probe::lease::Owed;
use crate::probe::marker::Mark;
use crate::probe::restart::PAUSING_READ;
use crate::probe::{Listen, Patterns, Reading, Seen, Target, Trace};

/// Several times what the reads that fill the pipe take on a probe.
const STALL: Duration = Duration::from_millis(500);
const SWO_WINDOW: Duration = Duration::from_secs(5);
/// The top of the vendor's system region, where no STM32 is known to have anything.
const NOWHERE: u32 = 0xFFFF_FFF0;

impl Target {
    pub async fn try_live_read(&mut self, program: Counter) -> Tried {
        let (first, second) = (self.lone_word(program.count()).await?, self.lone_word(program.count()).await?);
        Ok(Finding::held_if(first != second, format!("the program's count read as {first}, and then as {second}")))
    }

    pub async fn try_live_write(&mut self, program: Counter) -> Tried {
        let at = program.scratch();
        let steps =
            [Step::WriteWord(at, 0x1122_3344), Step::WriteByte(at + 1, 0xA5), Step::word(at), Step::word(DHCSR)];
        let transcript = self.hot_plug(&steps).await?;
        Ok(match transcript.word_at(at).zip(transcript.word_at(DHCSR)) {
            Some((word, dhcsr)) => judge_write(0x1122_A544, word, dhcsr),
            None => Finding::Broken(self.explain(&transcript, "write RAM and read it back").message),
        })
    }

    /// Leaves the trace unit on, for [`Self::try_pc_samples`].
    pub async fn try_demcr(&mut self) -> Tried {
        let others = self.lone_word(DEMCR).await? & !DEMCR_TRCENA;
        self.journal().changed("DEMCR.TRCENA: set for PC samples");
        for written in [others, others | DEMCR_TRCENA] {
            self.hot_plug(&[Step::WriteWord(DEMCR, written)]).await?;
            let read = self.lone_word(DEMCR).await?;
            if read != written {
                return Ok(Finding::Broken(format!("{} read as {} in the next launch", hex(written), hex(read))));
            }
        }
        Ok(Finding::Held("TRCENA was cleared and set, and the next launch saw each".into()))
    }

    pub async fn try_pc_samples(&mut self, program: Counter) -> Tried {
        let samples = self.look().await?.pc_samples;
        if samples.is_empty() && !self.identity.cpu.is_mainline() {
            return Ok(Finding::NotChecked("this core gave no samples, and need not have the register".into()));
        }
        let inside = samples.iter().filter(|&&pc| program.main_loop().contains(pc)).count();
        let seen = format!("{inside} of {} samples were in the program's loop", samples.len());
        Ok(Finding::held_if(inside > 0 && inside == samples.len(), seen))
    }

    /// The program enables no interrupt.
    pub async fn try_mark(&mut self) -> Tried {
        let (mark, mut seen) = (Mark(0), Vec::new());
        for steps in [mark.planting(), mark.removal()] {
            self.hot_plug(&steps).await?;
            seen.push(mark.is_in(self.lone_word(NVIC_ISPR0).await?));
        }
        let said =
            format!("IRQ 0 read as pending after the first write: {}, and after the second: {}", seen[0], seen[1]);
        Ok(Finding::held_if(seen == [true, false], said))
    }

    pub async fn try_halt_chain(&mut self, program: Counter) -> Tried {
        let steps = [Step::Halt, Step::Registers, Step::word(DHCSR), Step::Run, Step::word(DHCSR)];
        let transcript = self.halting_chain(&steps).await?;
        let halted: Vec<bool> = transcript.words_at(DHCSR).into_iter().map(is_halted).collect();
        Ok(match transcript.registers.get("PC") {
            None => Finding::Broken("no PC was understood".into()),
            Some(_) if halted != [true, false] => Finding::Broken("DHCSR did not show a halt and then a resume".into()),
            Some(&pc) => {
                Finding::held_if(program.main_loop().contains(pc), format!("it halted at {}, and ran on", hex(pc)))
            }
        })
    }

    pub async fn try_halt_ends(&mut self) -> Tried {
        if self.station.sharing_port().is_some() {
            return Ok(Finding::NotChecked("stlink-server is running, so every launch is shared".into()));
        }
        if !self.halting_chain(&[Step::Halt, Step::word(DHCSR)]).await?.word_at(DHCSR).is_some_and(is_halted) {
            return Ok(Finding::Inconclusive("`-halt` did not halt the core".into()));
        }
        Ok(match is_halted(self.lone_word(DHCSR).await?) {
            true => Finding::Broken("the next launch found the core still halted".into()),
            false => Finding::Held("the next launch found the core let go".into()),
        })
    }

    /// The file of an upload at the end of the chain shows how far the programmer has got.
    pub async fn try_full_pipe(&mut self, program: Counter) -> Tried {
        let (filler, route, errand) = (program.filler(), self.identity.route, self.errand());
        let marker = Span::word(filler.start);
        let mut steps = vec![Step::word(CPUID)];
        steps.extend(std::iter::repeat_n(Step::Read(filler), (PAUSING_READ / filler.len) as usize));
        steps.push(Step::Upload(marker, UPLOAD_FILE));
        self.remove_upload().await?;
        let (command, _share) = self.programmer_command(route, Mode::HotPlug, &steps).await?;
        let (mut run, file) = (Running::start(command)?, self.folder().join(UPLOAD_FILE));
        let stalled = async {
            run.read_until("Reading 32-bit").await;
            tokio::time::sleep(STALL).await;
            let went_on = file.exists();
            run.answer().await.map(|()| went_on)
        };
        let went_on = errand.answer_from("ST's programmer", self.settings().tool_timeout, stalled).await.flatten();
        let output = self.station.conclude(&errand, run, went_on.is_ok()).await;
        let (went_on, transcript) = (went_on?, Transcript::parse(&output));
        self.take_upload(marker, &transcript).ok_or_else(|| self.explain(&transcript, "finish a chain"))?;
        let got = if went_on { "got to its end" } else { "waited" };
        Ok(Finding::held_if(!went_on, format!("the chain {got} while its output was not read")))
    }

    pub async fn try_failed_read(&mut self) -> Tried {
        let transcript = self.hot_plug(&[Step::word(NOWHERE)]).await?;
        Ok(match transcript.word_at(NOWHERE) {
            Some(_) => Finding::NotChecked(format!("the read of {} did not fail on this part", hex(NOWHERE))),
            None => went_on(&transcript),
        })
    }

    /// CPUID ignores writes.
    pub async fn try_failed_write(&mut self) -> Tried {
        let transcript = self.hot_plug(&[Step::WriteWord(CPUID, 0)]).await?;
        Ok(match transcript.errors.is_empty() {
            true => Finding::NotChecked("the programmer did not complain of a write that changed nothing".into()),
            false => went_on(&transcript),
        })
    }

    pub async fn try_swo(&mut self, program: Counter) -> Tried {
        if !self.identity.cpu.is_mainline() {
            return Ok(Finding::NotChecked("this core has no ITM".into()));
        }
        let Some(core_hz) = program.swo_clock_hz else {
            return Ok(Finding::NotChecked("it needs --swo-clock-hz".into()));
        };
        let patterns = Patterns { expect: Pattern::new("w{8}").ok(), fail_on: None };
        let listen = Listen { patterns, window: SWO_WINDOW, settle: Duration::ZERO };
        let heard = self.capture_swo(Trace { core_hz, port: Counter::ITM_PORT }, &listen, &Reading::default()).await?;
        Ok(match (heard.trouble, heard.matches.expect) {
            (Some(trouble), _) => Finding::Broken(trouble.message),
            (None, Some(_)) => Finding::Held("the program's letters came from port 1".into()),
            (None, _) => Finding::Inconclusive("the letters did not come; check the clock and the SWO wire".into()),
        })
    }

    /// The core is resumed when the lease is tidied.
    async fn halting_chain(&mut self, steps: &[Step]) -> Result<Transcript, Failure> {
        self.journal().halted(Seen::Unknown);
        self.state().owed = Some(Owed::Resume);
        self.whole_chain(steps).await
    }
}

fn went_on(transcript: &Transcript) -> Finding {
    Finding::Answered(match transcript.is_bracketed() {
        true => "yes: the next command ran".into(),
        false => "no: the chain ended there".into(),
    })
}
