//! Experiments with ST's GDB server. They share one hold, from `try_server_start` to `try_server_end`.

use std::time::Duration;

use tokio::time::Instant;

use super::{Counter, Finding, Tried, is_halted, is_locked_up};
use crate::base::{ErrorKind, Failure, Span, hex, locked, word_of};
use crate::clt::gdb::{Point, Remote};
use crate::clt::programmer::Mode;
use crate::cortexm::{CPUID, DEMCR, DHCSR, HaltReason, vector_catches};
use crate::probe::ram_load::enter;
use crate::probe::{Halter, Motion, Stop, Target};

const FIRST_RUN: Duration = Duration::from_millis(100);
/// For what should happen at once.
const LONG_ENOUGH: Duration = Duration::from_secs(10);
const POLL_INTERVAL: Duration = Duration::from_millis(10);
const TEST_WORD: u32 = 0x5EC0_4D01;

impl Target {
    pub async fn try_server_start(&mut self) -> Tried {
        use ErrorKind::{ApClosed, NoTarget, NotGenuine, NotHalted, ToolMissing};
        match self.open_hold(true).await {
            Err(failure) if failure.kind == ToolMissing => return Ok(Finding::NotChecked(failure.message)),
            Err(failure) if matches!(failure.kind, ApClosed | NoTarget | NotGenuine | NotHalted) => {
                return Ok(Finding::Broken(failure.message));
            }
            outcome => outcome?,
        }
        self.keep_hold();
        let entered_by = self.journal().entries().fields.remove("connect_mode");
        Ok(match entered_by.is_some_and(|mode| mode == Mode::UnderReset.name()) {
            true => Finding::Held("GDB connected, after `-k --halt`".into()),
            false if self.part().boot_pins.is_some() => {
                Finding::Held("GDB connected, after `--halt`; this part allows no `-k`".into())
            }
            false => Finding::Broken("the server started only without `-k`".into()),
        })
    }

    pub async fn try_load(&mut self, program: Counter) -> Tried {
        let place = format!("{} ({})", hex(program.address.value), program.address.provenance.label());
        if !program.is_in_ram() {
            return Ok(Finding::NotChecked(format!("vector_table_addr, {place}, is no word address in RAM")));
        }
        if !self.is_held() {
            return Ok(Finding::NotChecked("it needs a GDB server, and none is running".into()));
        }
        let bytes = program.bytes(self.identity.cpu.is_mainline());
        self.reset_held().await?;
        let read_back = match self.write_held(&bytes).await {
            Err(failure) if failure.kind == ErrorKind::WriteFailed => return Ok(Finding::Broken(failure.message)),
            outcome => outcome?.bytes,
        };
        let equal = bytes.iter().filter(|&(address, byte)| read_back.byte(address) == Some(byte)).count();
        Ok(Finding::held_if(equal == bytes.len(), format!("{equal} of {} bytes at {place} read back", bytes.len())))
    }

    pub async fn try_start(&mut self, program: Counter) -> Tried {
        self.patience().on(enter(&mut self.hold()?.gdb, program.vectors())).await?;
        let from = self.seize(false).await?;
        let pc = self.run_for(&from, &[], FIRST_RUN).await?.pc();
        let runs = program.main_loop().contains(pc);
        let place = if runs { "in" } else { "outside" };
        Ok(Finding::held_if(runs, format!("the PC was then {}, {place} the program's loop", hex(pc))))
    }

    pub async fn try_breakpoint(&mut self, program: Counter) -> Tried {
        let (from, first) = (self.seize(false).await?, program.main_loop().start);
        let address = if from.pc() == first { first + 2 } else { first };
        let stop = self.run_for(&from, &[Point::Software(address)], LONG_ENOUGH).await?;
        Ok(judge_stop(&stop, stop.pc() == address, HaltReason::has_breakpoint))
    }

    pub async fn try_watch(&mut self, program: Counter) -> Tried {
        let from = self.seize(false).await?;
        let stop = self.run_for(&from, &[Point::Watch(Span::word(program.count()))], LONG_ENOUGH).await?;
        Ok(judge_stop(&stop, program.main_loop().contains(stop.pc()), HaltReason::has_watchpoint))
    }

    pub async fn try_vector_catches(&mut self) -> Tried {
        let from = self.seize(false).await?;
        self.run_for(&from, &[], FIRST_RUN).await?;
        let (demcr, wanted) =
            (self.patience().on(self.hold()?.gdb.word(DEMCR)).await?, vector_catches(self.identity.cpu));
        Ok(Finding::held_if(demcr & wanted == wanted, format!("DEMCR was {} after a run and a halt", hex(demcr))))
    }

    pub async fn try_second_client(&mut self) -> Tried {
        let mut remote = match self.second_client().await? {
            Ok(remote) => remote,
            Err(why) => return Ok(Finding::Broken(why)),
        };
        let cpuid = self.remote_word(&mut remote, CPUID).await?;
        let seen = format!("it read CPUID as {} while the core ran", hex(cpuid));
        Ok(Finding::held_if(cpuid == self.identity.cpu.cpuid, seen))
    }

    pub async fn try_second_write(&mut self, program: Counter) -> Tried {
        let mut remote = match self.second_client().await? {
            Ok(remote) => remote,
            Err(why) => return Ok(Finding::Broken(format!("a second client could not connect again: {why}"))),
        };
        self.patience().on_server(remote.write_word(program.scratch(), TEST_WORD)).await?;
        let word = self.remote_word(&mut remote, program.scratch()).await?;
        Ok(judge_write(TEST_WORD, word, self.remote_word(&mut remote, DHCSR).await?))
    }

    pub async fn try_shared_read(&mut self) -> Tried {
        if !self.hold()?.shared {
            return Ok(Finding::NotChecked("stlink-server is not installed, or did not start".into()));
        }
        Ok(match self.whole_chain(&[]).await {
            Ok(_) => Finding::Held("CPUID was read while the GDB server held the probe".into()),
            Err(failure) if failure.kind == ErrorKind::ProbeBusy => Finding::Broken(failure.message),
            Err(failure) => return Err(failure),
        })
    }

    pub async fn try_server_end(&mut self) -> Tried {
        let station = self.station.clone();
        let is_ours = !locked(&station.own_daemons).is_empty() && station.sharing_port().is_some();
        self.drop_hold().await;
        if !is_ours {
            return Ok(Finding::NotChecked("our GDB server started no stlink-server".into()));
        }
        let end = Instant::now() + LONG_ENOUGH;
        while station.sharing_port().is_some() {
            if Instant::now() > end {
                return Ok(Finding::Broken("stlink-server still listens, or another program uses it".into()));
            }
            self.errand.pause(POLL_INTERVAL).await?;
            station.stop_own_daemon().await;
        }
        Ok(Finding::Held("stlink-server stopped listening".into()))
    }

    /// What was set is taken out, and the core resumed, when the lease is tidied.
    async fn run_for(&mut self, from: &Stop, points: &[Point], time: Duration) -> Result<Stop, Failure> {
        self.advance(from, points, Motion::RunUntil(Instant::now() + time)).await
    }

    /// Connects during a halt, as the live channel does, and sees the core running again. Or else why not.
    async fn second_client(&mut self) -> Result<Result<Remote, String>, Failure> {
        self.seize(false).await?;
        let (errand, port) = (self.errand(), self.hold()?.port());
        let mut remote = match errand.within(LONG_ENOUGH, Remote::connect(port)).await? {
            Some(Ok(remote)) => remote,
            Some(Err(failure)) => return Ok(Err(failure.message)),
            None => return Ok(Err("the server left it unanswered".into())),
        };
        self.patience().on(self.hold()?.gdb.resume()).await?;
        let end = Instant::now() + LONG_ENOUGH;
        while is_halted(self.remote_word(&mut remote, DHCSR).await?) {
            if Instant::now() > end {
                return Ok(Err("the core stayed halted while it was connected".into()));
            }
            errand.pause(POLL_INTERVAL).await?;
        }
        Ok(Ok(remote))
    }

    async fn remote_word(&self, remote: &mut Remote, address: u32) -> Result<u32, Failure> {
        let bytes = self.patience().on_server(remote.read(Span::word(address), true)).await?;
        let declined = || Failure::new(ErrorKind::ReadFailed, format!("the server did not read {}", hex(address)));
        bytes.map(|bytes| word_of(&bytes)).ok_or_else(declined)
    }
}

fn judge_stop(stop: &Stop, is_in_place: bool, is_cause: fn(HaltReason) -> bool) -> Finding {
    let pc = hex(stop.pc());
    match stop.reason {
        _ if stop.by != Halter::Itself => Finding::Broken("the core did not stop".into()),
        None => Finding::Broken(format!("the core stopped at {pc}, and the server's log gave no DFSR")),
        Some(reason) => Finding::held_if(
            is_in_place && is_cause(reason),
            format!("the core stopped at {pc}, and the log gave DFSR {}", hex(reason.0)),
        ),
    }
}

pub(super) fn judge_write(written: u32, read: u32, dhcsr: u32) -> Finding {
    if is_locked_up(dhcsr) {
        return Finding::Inconclusive("the core is locked up, so it cannot be seen to run on".into());
    }
    let core = if is_halted(dhcsr) { "halted" } else { "not halted" };
    let seen = format!("{} read back as {}, and the core was {core}", hex(written), hex(read));
    Finding::held_if(read == written && !is_halted(dhcsr), seen)
}
