//! `selftest`: whether the engine's programs behave on this board as it assumes.

mod checks;
mod machine;
mod report;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use self::machine::Machine;
pub use self::report::{REPORT, Report, Row, TRANSCRIPTS, where_to_send};
use crate::base::{Call, ErrorKind, Failure, Interface, ProbeSerial, Topic, files, hex};
use crate::engine::{Check, Finding, Freshness, ListedProbe, Trial};
use crate::session::trials::{self, Counter, Tried};
use crate::session::{Board, Host, Reach, Recovery, Session, identify, restart};
use crate::verify::{self, Verdict};

const CALLER: &str = "selftest";

#[derive(Debug, Clone)]
pub struct Request {
    pub serial: Option<ProbeSerial>,
    pub access_port: Option<u8>,
    /// Whether the board may be reset, and its RAM overwritten.
    pub may_disturb: bool,
    /// Whether the power meter may be questioned.
    pub may_use_meter: bool,
    pub swo_clock_hz: Option<u32>,
}

struct Runner<'a> {
    host: &'a Arc<Host>,
    request: Request,

    is_disturbed: bool,
    transcripts: BTreeSet<String>,
    report: Report,
}

/// Runs every check, and shows each to `on_row` as it ends.
pub async fn run(host: &Arc<Host>, request: Request, on_row: impl Fn(&Row)) -> Result<Report, Failure> {
    let install = host.install()?;
    let serial = match request.serial.clone() {
        None => install.engines.sole_probe_of_openocd(&Call::new(CALLER, host.closing.child_token())).await,
        serial => serial,
    };
    let driver = serial.map_or_else(|| install.engines.usual(), |serial| install.engines.serving(&serial))?;
    let report = Report::new(&install, &*driver, Machine::find(install.toolset()).await, &request);
    let mut runner = Runner { host, request, is_disturbed: false, transcripts: BTreeSet::new(), report };
    for check in driver.checks().iter().chain(checks::CHECKS) {
        let row = runner.row(check).await;
        on_row(&row);
        runner.report.rows.push(row);
    }
    if runner.is_disturbed {
        runner.report.last_reset = Some(runner.reset_at_last().await);
    }
    host.close().await;
    runner.report.versions = driver.versions();
    Ok(runner.report)
}

impl Runner<'_> {
    async fn row(&mut self, check: &'static Check) -> Row {
        if let Some(finding) = self.obstacle(check) {
            return Row { check, finding, time: Duration::ZERO, transcripts: Vec::new() };
        }
        let (session, started) = (self.session(self.host.closing.child_token()), Instant::now());
        let finding = self.attempt(check, &session).await;
        let time = started.elapsed();
        self.wind_up(&session).await;
        let finding = finding.unwrap_or_else(|failure| Finding::Inconclusive(failure.to_string()));
        Row { check, finding, time, transcripts: self.new_transcripts(check) }
    }

    fn obstacle(&self, check: &Check) -> Option<Finding> {
        let why = match (check.trial, check.needs.filter(|&needed| !self.report.has_held(needed))) {
            (Trial::Never(why), _) => why.to_owned(),
            (Trial::Meter(_), _) if !self.request.may_use_meter => "it needs --meter".to_owned(),
            (trial, _) if trial.disturbs() && !self.request.may_disturb => "it needs --run".to_owned(),
            _ if self.host.closing.is_cancelled() => return Some(Finding::Inconclusive("interrupted".into())),
            (_, Some(needed)) => {
                format!("it needs `{}` to hold", self.report.row_of(needed).map_or("", |row| row.check.name))
            }
            (_, None) => return None,
        };
        Some(Finding::NotChecked(why))
    }

    fn session(&self, cancel: CancellationToken) -> Session {
        Session::new(self.host.clone(), Arc::new(Call::new(CALLER, cancel)))
    }

    async fn attempt(&mut self, check: &Check, session: &Session) -> Tried {
        match check.trial {
            Trial::Listing => return self.list(session).await,
            Trial::Connect => return self.connect(session).await,
            Trial::Meter(trial) => return trials::meter::run(session, self.request.serial.clone(), trial).await,
            _ => self.is_disturbed |= check.trial.disturbs(),
        }
        let mut board = self.board(session, Recovery::None).await?;
        let part = board.part();
        if check.trial != Trial::Reset {
            return trials::run(&mut board, check, Counter::new(&part, self.request.swo_clock_hz)).await;
        }
        Ok(match verify::was_reset(&restart::run(&mut board, &[]).await?, &part) {
            Verdict::Verified(evidence) => Finding::Held(evidence.to_string()),
            // A part that always starts in its boot ROM has no vector to stop at.
            Verdict::Unverified(gap) if part.boot_address().is_none() => Finding::NotChecked(gap.because),
            Verdict::Unverified(gap) => Finding::Inconclusive(gap.because),
            Verdict::Failed(failure) => Finding::Broken(failure.message),
        })
    }

    async fn list(&mut self, session: &Session) -> Tried {
        let listed = self.host.list(&session.call, Freshness::Fresh).await?;
        let serial = self.request.serial.clone().map_or_else(|| listed.sole_probe(), Ok)?;
        self.report.probe = listed.probes.iter().find(|probe| probe.serial == serial).cloned();
        if !self.report.probe.as_ref().is_some_and(ListedProbe::is_readable) {
            return Err(Failure::new(ErrorKind::SerialNotFound, format!("the listing did not open probe {serial}"))
                .next("Check the serial with --check, and that no other program has the probe."));
        }
        let seen = format!("probe {serial} is one of {}", listed.probes.len());
        self.request.serial = Some(serial);
        Ok(Finding::Held(seen))
    }

    async fn connect(&mut self, session: &Session) -> Tried {
        let identity = match self.board(session, Recovery::reset_if(self.request.may_disturb)).await {
            Ok(target) => target.identity.clone(),
            Err(failure) if matches!(failure.kind, ErrorKind::FalseData | ErrorKind::WrongProbe) => {
                return Ok(Finding::Broken(failure.to_string()));
            }
            Err(failure) => return Err(failure),
        };
        let (id, cpu, port) = (identity.part.id, identity.cpu, identity.access_port.value);
        let by_reset = session.call.remark_on(Topic::ResetToGetIn).is_some();
        let how = if by_reset { ", but only under reset" } else { "" };
        self.report.identity = Some(identity);
        Ok(Finding::Held(format!("device {id}, CPUID {} ({}), access port {port}{how}", hex(cpu.cpuid), cpu.name)))
    }

    async fn board(&self, session: &Session, recovery: Recovery) -> Result<Board, Failure> {
        let reach = Reach { interface: Interface::Swd, access_port: self.request.access_port, recovery };
        identify::connect(session.probe(self.request.serial.clone()).await?, reach).await
    }

    /// Gives the board its own program back, even after Ctrl-C.
    async fn reset_at_last(&mut self) -> Verdict {
        let session = self.session(CancellationToken::new());
        let reset = async {
            let mut target = self.board(&session, Recovery::Reset).await?;
            Ok(verify::was_reset(&restart::run(&mut target, &[]).await?, &target.part()))
        };
        let verdict = reset.await.unwrap_or_else(Verdict::Failed);
        self.wind_up(&session).await;
        verdict
    }

    async fn wind_up(&mut self, session: &Session) {
        self.report.changes.extend(session.end().await.effects.changes.iter().map(ToString::to_string));
        self.report.record_note = session.call.remark_on(Topic::NotRecorded).or(self.report.record_note.take());
    }

    fn new_transcripts(&mut self, check: &Check) -> Vec<String> {
        let saved = self.host.settings.record_folder.iter().flat_map(|folder| files::entries(folder));
        let new = saved.filter(|path| self.transcripts.insert(files::name_of(path)));
        let kept = new.filter(|path| !check.trial.is_private() || std::fs::remove_file(path).is_err());
        kept.map(|path| files::name_of(&path)).collect()
    }
}
