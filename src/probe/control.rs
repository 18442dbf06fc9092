//! Running a held core from one stop to the next.

use std::time::Duration;

use tokio::time::{Instant, timeout};

use super::arming::ARMED;
use super::hold::Hold;
use super::locks::poll;
use super::target::false_data;
use super::{Lease, Sealed, Seen, Target};
use crate::base::{ErrorKind, Failure};
use crate::clt::gdb::{Entry, Point};
use crate::clt::programmer::Transcript;
use crate::cortexm::{
    CPUID, CoreRegisters, CoreState, Cpu, DEMCR, DEMCR_TRCENA, DFSR, DFSR_VECTOR_CATCH, DHCSR, Dhcsr, Exception,
    HaltReason, HaltedCore, is_vector_catch,
};

const REGISTERS: &str =
    "r0 r1 r2 r3 r4 r5 r6 r7 r8 r9 r10 r11 r12 sp lr pc xpsr msp psp primask basepri faultmask control";
/// Whether the server flushes its log line by line is not known.
const LOG_WAIT: Duration = Duration::from_secs(1);
const RESUME_WAIT: Duration = Duration::from_secs(2);
const STOP_LOST: &str = "The core is no longer where run_until held it: the target was reset since.";

/// Who halted a core.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Halter {
    Itself,
    Us,
    /// It is still at the stop of an earlier call.
    Earlier,
}

/// A core seen halted, over a sound link.
#[derive(Debug, Clone)]
pub struct Stop {
    pub registers: CoreRegisters,
    pub by: Halter,
    /// What the server logged since the resume.
    pub reason: Option<HaltReason>,
    /// A fault handler that the core was not in at the stop before.
    pub fault: Option<Exception>,
    /// What may have reset the target since the stop before, if anything did.
    pub reset: Option<&'static str>,
    _sealed: Sealed,
}

impl Stop {
    pub fn pc(&self) -> u32 {
        self.registers.pc()
    }

    pub fn exception(&self) -> Option<Exception> {
        Exception::active(self.registers.xpsr)
    }

    fn is_same_as(&self, other: &Self) -> bool {
        (self.registers.general, self.registers.xpsr) == (other.registers.general, other.registers.xpsr)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Motion {
    Step,
    /// It is halted at that time, if it has not stopped by then.
    RunUntil(Instant),
}

/// What a hold knows of its core.
#[derive(Default)]
pub(super) struct Control {
    /// A launch has seen the core away from the stop that is held.
    stop_is_lost: bool,
    /// A call is working through GDB.
    pub driving: bool,
    /// The stop that a caller was told the core is held at.
    pub(super) held: Option<Stop>,
    reset_flags: Option<u32>,
}

impl Target {
    /// Halts the core through the server that holds the probe, or a new one. From here to the end
    /// of the call, reads go through GDB. With `may_reset`, a core that cannot be halted is reset.
    pub async fn seize(&mut self, may_reset: bool) -> Result<Stop, Failure> {
        let interface = self.identity.route.interface;
        if self.state().hold.as_ref().is_some_and(|hold| hold.interface != interface) {
            self.check_hold_allows(interface)?;
        }
        let is_new = !self.is_held();
        if is_new {
            match self.open_hold_by(Entry::Attach, true).await {
                Err(failure) if may_reset && failure.kind != ErrorKind::Cancelled => self.open_hold(true).await?,
                outcome => outcome?,
            }
        }
        let (patience, cpu, journal) = (self.patience(), self.identity.cpu, self.errand.journal.clone());
        self.clear_the_way().await?;
        journal.halted(Seen::Yes);
        let hold = self.hold()?;
        hold.control.driving = true;
        patience.on(hold.gdb.catch_up()).await?;
        let interrupted = patience.on(hold.gdb.interrupt()).await?;
        let (mut stop, was_halted) = patience.on(hold.observe(cpu)).await?;
        let core = HaltedCore { pc: stop.pc(), lr: stop.registers.general[14], xpsr: stop.registers.xpsr };
        let was_reset = match hold.control.held.clone() {
            Some(held) if was_halted && held.is_same_as(&stop) => {
                stop = Stop { by: Halter::Earlier, fault: None, ..held };
                false
            }
            Some(_) => {
                hold.control.held = None;
                journal.note("stop_lost", STOP_LOST);
                true
            }
            None if is_new || interrupted => !was_halted,
            // ST's server resets a core that locks up, and leaves it halted.
            None => core.looks_fresh() || self.reset_vector().await == Some(core.pc),
        };
        if is_new && patience.on(self.hold()?.gdb.word(DEMCR)).await? & DEMCR_TRCENA != 0 {
            journal.changed("DEMCR.TRCENA: set by ST's GDB server");
        }
        if is_new && (core.looks_fresh() || self.reset_vector().await == Some(core.pc)) {
            // The new server may have found it locked up, and reset it.
            journal.reset(Seen::Unknown);
        } else if is_new && !was_reset {
            // The bit is left from the last start, and would make this halt pass for one at a reset.
            patience.on(self.hold()?.gdb.write(DFSR, &DFSR_VECTOR_CATCH.to_le_bytes())).await?;
        }
        stop.reset = if was_reset { Some(self.blame_reset().await) } else { None };
        self.renew_reset_flags().await;
        Ok(stop)
    }

    /// The core as it is after a change of ours.
    pub(super) async fn halted_core(&mut self) -> Result<Stop, Failure> {
        self.hold()?.control.held = None;
        self.renew_reset_flags().await;
        Ok(Stop { fault: None, ..self.patience().on(self.observe_core()).await?.0 })
    }

    async fn observe_core(&mut self) -> Result<(Stop, bool), Failure> {
        let cpu = self.identity.cpu;
        self.hold()?.observe(cpu).await
    }

    /// Lets the core go from `from`, with `points` set and faults and resets caught.
    pub async fn advance(&mut self, from: &Stop, points: &[Point], motion: Motion) -> Result<Stop, Failure> {
        let (patience, errand, cpu) = (self.patience(), self.errand.clone(), self.identity.cpu);
        errand.journal.changed(ARMED);
        patience.on(self.hold()?.arm(cpu, points)).await?;
        // A reset before the clearing shows in the registers, and one after it in DFSR.
        patience.on(self.hold()?.gdb.write(DFSR, &HaltReason::ALL.to_le_bytes())).await?;
        if let Some(moved) = self.moved_from(from).await? {
            return Ok(moved);
        }
        let hold = self.hold()?;
        let log = hold.server.log_from_now();
        hold.control.held = None;
        let mut by = Halter::Itself;
        match motion {
            Motion::Step => {
                patience.on(hold.gdb.step()).await?;
                patience.on(hold.gdb.stopped()).await?;
            }
            Motion::RunUntil(end) => {
                patience.on(hold.gdb.resume()).await?;
                match errand.within(end.saturating_duration_since(Instant::now()), hold.gdb.stopped()).await? {
                    Some(outcome) => outcome?,
                    None if patience.on(hold.gdb.interrupt()).await? => by = Halter::Us,
                    None => {}
                }
            }
        }
        let (mut stop, was_halted) = patience.on(hold.observe(cpu)).await?;
        // The server's own reset may leave its trace in the register, and no line in the log.
        let unlogged = HaltReason(patience.on(hold.gdb.word(DFSR)).await?);
        // After an interrupt, the line comes late or never.
        let wait = if by == Halter::Us || unlogged.has_vector_catch() { Duration::ZERO } else { LOG_WAIT };
        stop.reason = errand.within(wait, poll(|| log.last_halt_reason())).await?.map(HaltReason);
        stop.by = by;
        let caught = unlogged.has_vector_catch() || stop.reason.is_some_and(HaltReason::has_vector_catch);
        let is_reset = !was_halted || caught && stop.fault.is_none();
        stop.fault.take_if(|fault| !caught && from.exception() == Some(*fault));
        stop.reset = if is_reset { Some(self.blame_reset().await) } else { None };
        Ok(stop)
    }

    /// Where the core is, if no longer at `stop`. Only a reset moves a halted core.
    pub async fn moved_from(&mut self, stop: &Stop) -> Result<Option<Stop>, Failure> {
        let (now, was_halted) = self.patience().on(self.observe_core()).await?;
        if was_halted && now.is_same_as(stop) {
            return Ok(None);
        }
        Ok(Some(Stop { reset: Some(self.blame_reset().await), ..now }))
    }

    /// Takes out whatever [`Self::advance`] has set.
    pub async fn disarm(&mut self) -> Result<(), Failure> {
        self.patience().on(self.hold()?.disarm()).await?;
        self.journal().undone(ARMED);
        Ok(())
    }

    /// Leaves the core at `stop`, and the probe held, when the call ends.
    pub fn hold_at(&mut self, stop: &Stop) -> Result<(), Failure> {
        self.hold()?.control.stop_is_lost = false;
        self.hold()?.control.held = Some(Stop { reset: None, ..stop.clone() });
        self.keep_hold();
        Ok(())
    }

    async fn reset_vector(&mut self) -> Option<u32> {
        let boot = self.identity.part.boot_address()?;
        Some(self.patience().on(self.hold().ok()?.gdb.word(boot + 4)).await.ok()? & !1)
    }

    /// The flags as they were at the last reading, and as they are.
    async fn renew_reset_flags(&mut self) -> Option<(u32, u32)> {
        let (register, patience) = (self.identity.part.reset_flags()?.register, self.patience());
        let hold = self.hold().ok()?;
        let now = patience.on(hold.gdb.peripheral_word(register)).await.ok()?;
        Some((hold.control.reset_flags.replace(now)?, now))
    }

    async fn blame_reset(&mut self) -> &'static str {
        let flags = self.identity.part.reset_flags().zip(self.renew_reset_flags().await);
        match flags.and_then(|(known, (before, now))| known.appeared(before, now)) {
            Some(cause) if cause.ends_with("watchdog") => cause,
            cause => {
                self.journal().reset(Seen::Unknown);
                match cause {
                    Some(_) => "the program, or ST's GDB server after a lockup",
                    None => "a watchdog, the program, the reset pin, or ST's GDB server after a lockup",
                }
            }
        }
    }
}

impl Hold {
    /// The halted core, and whether it was halted already: GDB does not notice a reset that lets it run.
    async fn observe(&mut self, cpu: Cpu) -> Result<(Stop, bool), Failure> {
        let is_halted = |dhcsr| Dhcsr(dhcsr).state() == CoreState::Halted;
        let wanted: Vec<&str> = REGISTERS.split(' ').collect();
        let mut named = self.gdb.registers(&wanted).await;
        let was_halted = is_halted(self.gdb.word(DHCSR).await?);
        let mut halted = was_halted;
        if !halted {
            self.gdb.halt_unawares().await?;
            named = self.gdb.registers(&wanted).await;
            halted = is_halted(self.gdb.word(DHCSR).await?);
        }
        let cpuid = self.gdb.word(CPUID).await?;
        if cpuid != cpu.cpuid {
            return Err(false_data(cpuid));
        }
        let named = named?.into_iter().map(|(name, value)| (name.to_uppercase(), value)).collect();
        let registers = CoreRegisters::from_named(named).filter(|_| halted).ok_or_else(|| {
            Failure::new(ErrorKind::NotHalted, "the core did not stay halted for its registers to be read")
                .next("Call again with freeze_watchdogs, or call board_state.")
        })?;
        let fault = Exception::active(registers.xpsr).filter(|exception| exception.is_fault());
        Ok((Stop { registers, by: Halter::Us, reason: None, fault, reset: None, _sealed: Sealed }, was_halted))
    }
}

impl Lease {
    /// A call that ends without a stop to hold lets the program run on.
    pub(super) async fn end_control(&mut self) {
        let journal = self.errand.journal.clone();
        let Some(hold) = self.state().hold.as_mut().filter(|hold| hold.control.driving) else { return };
        hold.control.driving = false;
        hold.disarm_anyhow(&journal).await;
        if hold.kept && hold.control.held.is_none() {
            let resume = async {
                hold.gdb.catch_up().await?;
                if hold.gdb.is_running() { Ok(()) } else { hold.gdb.resume().await }
            };
            if !matches!(timeout(RESUME_WAIT, resume).await, Ok(Ok(()))) {
                journal.changed("core: may be left halted");
            }
        }
    }

    /// A held server resets a core that locks up and leaves it halted, at a moment that no call can see.
    pub(super) fn note_if_server_resets(&mut self, transcript: &Transcript) {
        let Some(control) = self.state().hold.as_ref().map(|hold| &hold.control).filter(|it| !it.driving) else {
            return;
        };
        let should_run = control.held.is_none() || control.stop_is_lost;
        let states: Vec<CoreState> = transcript.words_at(DHCSR).into_iter().map(|word| Dhcsr(word).state()).collect();
        let is_caught =
            states.contains(&CoreState::Halted) && transcript.word_at(DFSR).map_or(should_run, is_vector_catch);
        if is_caught || states.contains(&CoreState::LockedUp) {
            self.journal().reset(Seen::Unknown);
            self.journal().halted(Seen::Unknown);
        }
    }

    /// Tells a call that reads beside a held stop when that stop is gone.
    pub(super) fn note_if_stop_lost(&mut self, transcript: &Transcript) {
        let runs = transcript.words_at(DHCSR).last().is_some_and(|&word| Dhcsr(word).state() != CoreState::Halted);
        let is_lost = |held: &Stop| runs || transcript.registers.get("PC").is_some_and(|&pc| pc != held.pc());
        let control = self.state().hold.as_mut().map(|hold| &mut hold.control);
        if let Some(control) = control.filter(|control| control.held.as_ref().is_some_and(is_lost)) {
            control.stop_is_lost = true;
            self.journal().note("stop_lost", STOP_LOST);
        }
    }
}
