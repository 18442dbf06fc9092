//! The OpenOCD on one probe: starting it when it is needed, and what is known for as long as it lives.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use super::chip::Chip;
use super::pipe::{Gone, Pipe};
use super::replies::{self, Answers, Sector};
use super::step::Step;
use super::usb::{Adapter, UsbProbe};
use super::{OPENOCD, OpenOcd, errors, leftovers};
use crate::base::locks::unusable;
use crate::base::{Call, ErrorKind, Failure, Interface, ProbeSerial};
use crate::cortexm::CPUID;
use crate::engine::{Cause, Connection, Route, stlink_server};

const SCRIPT: &str = concat!(include_str!("steps.tcl"), include_str!("setup.tcl"));
const SCRIPT_FILE: &str = "openocd.tcl";
const LOG_FILE: &str = "openocd.log";
/// Under a sixth of the reset clock of most parts, and what OpenOCD's own files use for them.
const USUAL_KHZ: u32 = 2000;
/// Slower than any probe at its default clock.
const SLOWEST_BYTES_PER_SECOND: usize = 4000;

const CHECK_WAIT: Duration = Duration::from_secs(2);

pub struct Link {
    pub driver: Arc<OpenOcd>,
    pub serial: ProbeSerial,
    pub folder: PathBuf,
    pub lock: Option<File>,
    pub process: Option<Process>,
    /// What the probe said when it was last opened, or tried.
    pub probe: Connection,
    /// A reset of ours has turned C_DEBUGEN on, and the core has not been resumed since.
    pub owes_debug_off: bool,
    pub turn: Turn,
}

pub struct Process {
    pub pipe: Pipe,
    pub route: Route,
    /// The user's config file describes a chip that is no STM32.
    pub is_foreign: bool,
    pub chip: Option<Chip>,
    /// Once a flash driver has been asked.
    pub sectors: Vec<Sector>,
}

/// What holds only until the end of a call's turn.
#[derive(Default)]
pub struct Turn {
    pub has_checked_chip: bool,
    /// A reset of ours has the core halted at its reset vector.
    pub is_stopped: bool,
    /// How often it was stopped so. After the first, a program may have run in between.
    pub stops: u32,
    pub has_tried_reset: bool,
    /// Whether an earlier turn had left a vector catch, once a request has been made.
    pub found_catch: Option<bool>,
}

/// Why a request got no further.
pub enum Trouble {
    Refused(Cause),
    /// The call was cancelled, or ran out of time.
    Aborted(Failure),
}

impl Link {
    /// Starts a process, whose first request is `first`. If that resets by the pin, it connects with the pin low.
    pub async fn open(&mut self, call: &Call, route: Route, first: &[Step]) -> Result<Answers, Trouble> {
        self.close().await;
        let is_under_reset = first.contains(&Step::Reset { by_pin: true });
        let pipe = self.start(route, is_under_reset)?;
        self.process = Some(Process { pipe, route, is_foreign: false, chip: None, sectors: Vec::new() });
        self.turn.has_checked_chip = false;
        let opening: Vec<Step> =
            [Step::Describe].into_iter().chain(self.owes_debug_off.then_some(Step::OweDebugOff)).collect();
        let outcome = self.exchange(call, &[&opening, first].concat()).await?;
        let log = self.new_log();
        if let Some(version) = replies::version_in(&log) {
            self.driver.version.get_or_init(|| version.into());
        }
        let probe = replies::probe_in(&log);
        let Some(mut answers) = outcome.ok().filter(|answers| answers.results.len() >= opening.len()) else {
            self.close().await;
            let cause = errors::not_opened(&log, &probe, route.interface);
            self.probe = probe;
            return Err(Trouble::Refused(cause));
        };
        let description = answers.results.drain(..opening.len()).next().unwrap_or_default();
        let (is_foreign, khz) = description.split_once(' ').unwrap_or_default();
        self.process()?.is_foreign = is_foreign == "1";
        self.probe = Connection { clock_khz: khz.parse().ok(), ..probe };
        Ok(answers)
    }

    /// Whether a process is there that can be asked by way of `route`.
    pub fn is_open_to(&mut self, route: Route) -> bool {
        self.process.as_mut().is_some_and(|process| process.route == route && !process.pipe.has_ended())
    }

    /// Run control would be lost with the process.
    pub fn is_held(&self) -> bool {
        self.process.as_ref().is_some_and(|process| process.pipe.is_guarded())
    }

    pub fn process(&mut self) -> Result<&mut Process, Trouble> {
        self.process.as_mut().ok_or_else(|| Trouble::Refused(errors::ended("")))
    }

    /// A step that fails is no error here.
    pub async fn ask(&mut self, call: &Call, steps: &[Step]) -> Result<Answers, Trouble> {
        match self.exchange(call, steps).await? {
            Ok(answers) => Ok(answers),
            Err(Gone) => Err(Trouble::Refused(self.lose().await)),
        }
    }

    /// Fails unless every step succeeds.
    pub async fn carry_out(&mut self, call: &Call, steps: &[Step], kind: ErrorKind) -> Result<(), Trouble> {
        let answers = self.ask(call, steps).await?;
        if answers.refusal.is_none() { Ok(()) } else { Err(Trouble::Refused(self.refusal(kind, &answers).await)) }
    }

    /// For a process that no longer answers.
    pub async fn lose(&mut self) -> Cause {
        let log = self.new_log();
        self.close().await;
        errors::ended(&log)
    }

    pub fn new_log(&mut self) -> String {
        self.process.as_mut().map(|process| process.pipe.new_log()).unwrap_or_default()
    }

    /// Why the step after the last result of `answers` failed. It is of `kind` only if the core still answers.
    pub async fn refusal(&mut self, kind: ErrorKind, answers: &Answers) -> Cause {
        let (refusal, log) = (answers.refusal.as_deref().unwrap_or("its answer was not understood"), self.new_log());
        let Some(process) = &mut self.process else { return errors::ended(&log) };
        let (interface, core) =
            (process.route.interface, timeout(CHECK_WAIT, process.pipe.ask(&[Step::word(CPUID)])).await);
        match core {
            Ok(Ok(core)) if core.refusal.is_none() => errors::refused(kind, refusal, &log),
            _ => errors::lost(&(log + &self.new_log()), &self.probe, interface),
        }
    }

    pub async fn close(&mut self) {
        self.turn.is_stopped = false;
        if let Some(process) = self.process.take() {
            process.pipe.close().await;
        }
    }

    /// To be called before it is sent.
    pub fn note_request(&mut self, steps: &[Step]) {
        self.turn.found_catch = self.turn.found_catch.or_else(|| Some(leftovers::is_armed(self)));
        self.turn.has_tried_reset |= steps.iter().any(|step| matches!(step, Step::Reset { .. }));
    }

    async fn exchange(&mut self, call: &Call, steps: &[Step]) -> Result<Result<Answers, Gone>, Trouble> {
        self.note_request(steps);
        let bytes: usize = steps.iter().map(Step::bytes).sum();
        let transfer = Duration::from_secs((bytes / SLOWEST_BYTES_PER_SECOND) as u64);
        call.allow(transfer);
        let limit = self.driver.settings.tool_timeout + transfer;
        let outcome = call.answer_from(OPENOCD, limit, self.process()?.pipe.ask(steps)).await;
        if outcome.as_ref().is_err_and(|failure| failure.kind == ErrorKind::Timeout) {
            self.close().await;
        }
        outcome.map_err(Trouble::Aborted)
    }

    fn start(&mut self, route: Route, is_under_reset: bool) -> Result<Pipe, Trouble> {
        let (driver, settings) = (&self.driver, &self.driver.settings);
        let (usb, config) = (driver.on_usb(&self.serial), driver.config_of(&self.serial));
        if usb.is_none() && config.is_none() {
            self.probe = Connection::default();
            return Err(Trouble::Refused(errors::not_attached(&self.serial)));
        }
        let script = self.folder.join(SCRIPT_FILE);
        std::fs::write(&script, SCRIPT)
            .map_err(|error| Trouble::Aborted(unusable(format!("cannot write {}: {error}", script.display()))))?;
        let mut command = driver.toolset.command(&driver.program.path, &self.folder);
        command.args(driver.program.scripts.iter().flat_map(|folder| ["-s".as_ref(), folder.as_os_str()]));
        command.args(["-c", "tcl_port pipe", "-f", SCRIPT_FILE]);

        let khz = settings.swd_khz.filter(|_| route.interface == Interface::Swd);
        let flag = |is_on: bool| if is_on { "1" } else { "" }.to_owned();
        let mut variables = vec![
            ("ACCESS_PORT", route.access_port.to_string()),
            ("KHZ", khz.unwrap_or(USUAL_KHZ).to_string()),
            ("KHZ_IS_SET", flag(khz.is_some())),
            ("UNDER_RESET", flag(is_under_reset)),
            ("DRIVER", usb.as_ref().map_or("", |usb| usb.adapter.driver()).to_owned()),
        ];
        if let Some(UsbProbe { adapter, product, selector, .. }) = usb {
            // That server keeps a probe to itself, so it is the only way to one while it runs.
            let is_shared = adapter == Adapter::StLink && stlink_server::is_listening(settings.server_port);
            variables.extend([
                ("PRODUCT", product.to_string()),
                ("SERIAL", selector),
                ("TRANSPORT", adapter.transport(route.interface).to_owned()),
                ("SERVER_PORT", if is_shared { settings.server_port.to_string() } else { String::new() }),
            ]);
        }
        command.envs(variables.into_iter().map(|(name, value)| (format!("WITNESS_{name}"), value)));
        command.env("WITNESS_CONFIG", config.unwrap_or_default());
        Pipe::start(command, self.folder.join(LOG_FILE), self.lock.as_ref()).map_err(Trouble::Aborted)
    }
}

impl Trouble {
    pub fn explain(self, task: &str) -> Failure {
        match self {
            Self::Refused(cause) => cause.explain(task),
            Self::Aborted(failure) => failure,
        }
    }
}
