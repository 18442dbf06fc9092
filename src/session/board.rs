//! An identified target. Every batch through it shows afresh that the link is sound.

use std::sync::Arc;

use super::ledger::{Change, Event, Ledger};
use super::probe::Observed;
use super::{Identity, Probe};
use crate::base::settings::Settings;
use crate::base::{Advice, Call, Detail, DeviceId, ErrorKind, Failure, ProbeSerial};
use crate::cortexm::{CPUID, Cpu, DHCSR};
use crate::devicedb::Part;
use crate::engine::{Abilities, Batch, Engine, Entry, Op, Reply, false_data};
use crate::program::image::Image;

pub struct Board {
    pub probe: Probe,
    pub identity: Arc<Identity>,
    /// How a hot-plug connect has failed slowly in this call. There is no time for another.
    pub(super) slow_failure: Option<Failure>,
}

/// `ops`, after those that show where a resetting connect stopped the core.
pub(super) fn after_reset(ops: &[Op]) -> Vec<Op> {
    [&[Op::Halt, Op::Position, Op::word(CPUID)], ops].concat()
}

/// `ops`, between two reads of CPUID.
pub(super) fn bracketed(ops: &[Op]) -> Vec<Op> {
    [&[Op::word(CPUID)], ops, &[Op::word(CPUID)]].concat()
}

impl Board {
    pub fn part(&self) -> Arc<Part> {
        self.identity.part.clone()
    }

    pub fn call(&self) -> Arc<Call> {
        self.probe.call()
    }

    pub fn serial(&self) -> &ProbeSerial {
        self.probe.serial()
    }

    pub fn settings(&self) -> &Settings {
        &self.probe.session.host.settings
    }

    pub fn ledger(&self) -> &Ledger {
        self.probe.ledger()
    }

    pub fn abilities(&self) -> Abilities {
        self.engine().abilities()
    }

    /// Fails if its engine cannot halt and run the core for want of a program.
    pub fn check_control(&self) -> Result<(), Failure> {
        self.engine().check_control()
    }

    fn engine(&self) -> &dyn Engine {
        self.probe.state().engine.as_deref().expect("a board is reached through an engine")
    }

    /// `image` was compared with the target, and differs.
    pub fn saw_mismatch(&mut self, image: &Image) {
        self.probe.state_mut().ledger.saw_mismatch(image.fingerprint());
    }

    /// The core was at these addresses just now.
    pub fn saw_pc(&mut self, samples: &[u32]) {
        self.probe.state_mut().ledger.saw_pc(samples);
    }

    pub(super) fn changed(&mut self, change: Change) {
        self.probe.record(Event::Changed(change));
    }

    pub(super) fn undone(&mut self, change: Change) {
        self.probe.record(Event::Undone(change));
    }

    pub(super) fn batch(&self, entry: Entry, ops: Vec<Op>) -> Batch<'static> {
        Batch::new(self.identity.route, entry, ops)
    }

    /// Runs `ops` beside the program, between two reads of CPUID. One of them may have failed.
    pub(super) async fn hot_plug(&mut self, ops: &[Op]) -> Result<Observed, Failure> {
        self.run(self.batch(Entry::HotPlug, bracketed(ops))).await
    }

    /// Runs a batch that reads CPUID, and checks that the same part gave true answers.
    pub(super) async fn run(&mut self, batch: Batch<'static>) -> Result<Observed, Failure> {
        let reply = self.probe.run(batch).await?;
        check_link(&reply, Some(&self.identity.part))?;
        self.check_same_chip(&reply).map(|()| reply)
    }

    pub(super) fn check_same_chip(&mut self, reply: &Reply) -> Result<(), Failure> {
        let (id, known) = (device_of(reply)?, self.identity.part.id);
        let size = reply.connection.measured_flash().filter(|&kib| self.identity.part.can_have_flash(kib));
        let sizes = size.zip(self.identity.connection.measured_flash());
        if id == known && sizes.is_none_or(|(now, then)| now == then) {
            return Ok(());
        }
        self.probe.state_mut().identity = None;
        let message = format!("the target (device {id}) is another chip than at the last call (device {known})");
        Err(Failure::new(ErrorKind::DeviceChanged, message).next("Check that this is the board meant, and call again."))
    }
}

/// For tidying up: `None` unless the chip that was last identified answered soundly.
pub(super) async fn beside_program(probe: &mut Probe, ops: &[Op]) -> Option<Observed> {
    let identity = probe.state().identity.clone().filter(|_| !ops.is_empty())?;
    let ops = [&[Op::word(CPUID)], ops].concat();
    let reply = probe.run(Batch::new(identity.route, Entry::HotPlug, ops)).await.ok()?;
    let (_, id) = check_link(&reply, Some(&identity.part)).ok()?;
    (id == identity.part.id).then_some(reply)
}

fn device_of(reply: &Reply) -> Result<DeviceId, Failure> {
    reply.connection.device_id.ok_or_else(|| reply.explain("connect to the target"))
}

/// The core and device of a reply, if its words can be believed.
pub(super) fn check_link(reply: &Reply, part: Option<&Part>) -> Result<(Cpu, DeviceId), Failure> {
    let cpuids = reply.words_at(CPUID);
    // A link that gives false words may give no device ID either.
    if let Some(&word) =
        cpuids.first().filter(|&&word| reply.connection.device_id.is_none() && Cpu::from_cpuid(word).is_none())
    {
        return Err(false_data(word));
    }
    let id = device_of(reply)?;
    let Some(&cpuid) = cpuids.first() else {
        if part.is_some_and(|part| part.family.is_mpu) {
            let message = format!("device {id} is an MPU, and only Cortex-M cores are supported");
            return Err(Failure::new(ErrorKind::Unsupported, message).next(
                "Debug its Cortex-A with OpenOCD itself. For an MP15's Cortex-M4, start it and give access_port 2.",
            ));
        }
        let failure = reply.explain("read the core's CPUID");
        return Err(if failure.kind == ErrorKind::ReadFailed { closed_port(failure, part) } else { failure });
    };
    let false_word =
        cpuids.iter().find(|&&word| word != cpuid).or(reply.words_at(DHCSR).contains(&cpuid).then_some(&cpuid));
    match Cpu::from_cpuid(cpuid).filter(|_| false_word.is_none()) {
        Some(cpu) => Ok((cpu, id)),
        None => Err(false_data(*false_word.unwrap_or(&cpuid))),
    }
}

fn closed_port(mut failure: Failure, part: Option<&Part>) -> Failure {
    failure.kind = ErrorKind::ApClosed;
    if part.is_some_and(|part| part.boot_pins.is_some()) {
        let hint = "The core's debug port is shut. ST's FSBL start-up code does that by stopping the SYSCFG clock, and so does sleep.";
        return failure
            .with(Detail::Hint(hint.into()))
            .next("Power-cycle the board in development boot; a reset does not reopen the port.");
    }
    failure.next_by_reset(Advice::about_sleep(
        "Check access_port. If it is right the core may be asleep: call reset_target with debug_in_sleep: true.",
    ))
}
