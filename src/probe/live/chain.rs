//! A chain of the programmer's steps, run over the live channel.

use crate::base::{ErrorKind, Failure, Span};
use crate::clt::programmer::{Mode, ReadBlock, Step, Transcript};
use crate::cortexm::{CCR, CPUID, CoreState, DHCSR, Dhcsr};
use crate::devicedb::ASLEEP_WORD;
use crate::effects::{self, ClearedRead};
use crate::image::Run;
use crate::probe::target::false_data;
use crate::probe::{Look, Readout, Seen, Target};

use super::Live;

impl Target {
    /// It goes on after a read that fails, and stops at a false CPUID, so that nothing is written after one.
    pub(in crate::probe) async fn run_live(&mut self, steps: &[Step]) -> Result<Transcript, Failure> {
        let (patience, cpuid) = (self.patience(), self.identity.cpu.cpuid);
        let flags = self.identity.part.reset_flags().map(|flags| flags.register);
        let (live, mut transcript) = (self.channel()?, Transcript::default());
        let outcome = patience.on_server(live.run(steps, cpuid, &mut transcript)).await;

        let stopped = transcript.words_at(DHCSR).into_iter().find_map(|word| stoppage(Dhcsr(word).state()));
        let mishap = outcome.clone().err().or(stopped.clone());
        live.mishap = live.mishap.take().or(mishap);
        // The server reads DHCSR too, which may consume the reset bit.
        let now = flags
            .and_then(|register| transcript.word_at(register))
            .filter(|&word| outcome.is_ok() && word != ASLEEP_WORD);
        let has_new_flag =
            now.is_some_and(|now| live.look.reset_flags.replace(now).is_some_and(|then| now & !then != 0));
        if has_new_flag {
            self.note_reset_seen();
        }
        if stopped.is_some() {
            self.journal().reset(Seen::Unknown);
        }
        self.record(Mode::HotPlug, &transcript);
        outcome.map(|()| transcript)
    }

    /// Memory, with no more of a look than tells sleep, a stop, a reset and the data cache. The rest is the opening's.
    pub(in crate::probe) async fn read_briefly(&mut self, reads: Vec<ClearedRead>) -> Result<Readout, Failure> {
        let flags = self.identity.part.reset_flags().map(|flags| flags.register);
        let mut steps = vec![Step::word(DHCSR), Step::word(CCR)];
        steps.extend(reads.iter().map(|read| Step::Read(read.span())));
        steps.extend([DHCSR].into_iter().chain(flags).map(Step::word));
        let transcript = self.hot_plug(&steps).await?;

        let arrived = |span: Span| {
            let bytes = transcript.bytes_of(span).next().ok_or_else(|| unreadable(&format!("read {span}")))?;
            Ok(Run { address: span.start, bytes })
        };
        let values = reads.iter().map(|read| arrived(read.span())).collect::<Result<_, Failure>>()?;
        let (&[first, last], Some(ccr)) = (&transcript.words_at(DHCSR)[..], transcript.word_at(CCR)) else {
            return Err(unreadable("read the core's state"));
        };
        let look = Look { first_dhcsr: Dhcsr(first), dhcsr: Dhcsr(last), ..self.channel()?.look.clone() };
        Ok(Readout::of_values(values, look, ccr, false))
    }

    pub(super) fn channel(&mut self) -> Result<&mut Live, Failure> {
        self.live().ok_or_else(|| Failure::new(ErrorKind::Internal, "the live channel is not open"))
    }

    /// Why a chain lacks what it was to `task`, if it ran over the live channel.
    pub(in crate::probe) fn explain_live(&self, task: &str) -> Option<Failure> {
        self.is_live().then(|| unreadable(task))
    }
}

impl Live {
    async fn run(&mut self, steps: &[Step], cpuid: u32, transcript: &mut Transcript) -> Result<(), Failure> {
        for step in steps {
            match *step {
                Step::Read(span) => {
                    let mut words = self.words(span).await?.unwrap_or_default();
                    match (span.start, &mut words[..]) {
                        (CPUID, []) => return Err(unreadable("read the core's CPUID")),
                        (CPUID, [word, ..]) if *word != cpuid => return Err(false_data(*word)),
                        (DHCSR, [word]) if *word == cpuid => return Err(false_data(*word)),
                        (DHCSR, [word]) => *word |= std::mem::take(&mut self.unreported_reset),
                        _ => {}
                    }
                    transcript.reads.push(ReadBlock { address: span.start, size: span.len, words });
                }
                Step::WriteWord(address, word) => {
                    if !self.remote.write_word(address, word).await? {
                        return Err(Failure::new(ErrorKind::WriteFailed, "ST's GDB server declined a write")
                            .next("Call again without `live`."));
                    }
                }
                _ => return Err(Failure::new(ErrorKind::Internal, format!("the live channel cannot do {step:?}"))),
            }
        }
        Ok(())
    }

    pub(super) async fn bytes(&mut self, span: Span) -> Result<Option<Vec<u8>>, Failure> {
        self.remote.read(span, effects::has_registers(span)).await
    }

    pub(super) async fn words(&mut self, span: Span) -> Result<Option<Vec<u32>>, Failure> {
        Ok(self.bytes(span).await?.map(|bytes| bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect()))
    }
}

/// The server's reset leaves RAM as it was and the core halted, so values go on looking sound.
fn stoppage(state: CoreState) -> Option<Failure> {
    let (kind, message) = match state {
        CoreState::LockedUp => (ErrorKind::Lockup, "the core locked up, and ST's GDB server resets such a core"),
        CoreState::Halted => (
            ErrorKind::Halted,
            "the core stopped: at a breakpoint instruction, or it locked up and ST's GDB server reset it",
        ),
        _ => return None,
    };
    Some(Failure::new(kind, message).next("Repeat it without `live`, so that the fault registers survive."))
}

pub(super) fn unreadable(task: &str) -> Failure {
    Failure::new(ErrorKind::ReadFailed, format!("ST's GDB server could not {task}"))
        .next("Check that this part has memory there, and call board_state.")
}
