//! `selftest`: whether ST's tools behave on this board as we assume.

mod checks;
mod report;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

pub use self::checks::Check;
use self::checks::{CHECKS, Method};
pub use self::report::{Report, Row, TRANSCRIPTS};
use crate::base::{ErrorKind, Failure, Interface, ProbeSerial, files, hex};
use crate::probe::{Counter, Errand, Finding, Listed, Reach, Station, Target, Tried};
use crate::verify::{self, Verdict};

const CALLER: &str = "selftest";

#[derive(Debug, Clone)]
pub struct Request {
    pub serial: Option<ProbeSerial>,
    pub access_port: Option<u8>,
    /// Whether the board may be reset, and its RAM overwritten.
    pub may_disturb: bool,
    pub swo_clock_hz: Option<u32>,
}

struct Runner<'a> {
    station: &'a Arc<Station>,
    request: Request,
    listed: Option<Listed>,
    is_disturbed: bool,
    transcripts: BTreeSet<String>,
    report: Report,
}

/// Runs every check, and shows each to `on_row` as it ends.
pub async fn run(station: &Arc<Station>, request: Request, on_row: impl Fn(&Row)) -> Result<Report, Failure> {
    let report = Report::new(&*station.install()?, request.may_disturb);
    let mut runner =
        Runner { station, request, listed: None, is_disturbed: false, transcripts: BTreeSet::new(), report };
    for check in CHECKS {
        let row = runner.row(check).await;
        on_row(&row);
        runner.report.rows.push(row);
    }
    if runner.is_disturbed {
        runner.report.last_reset = Some(runner.reset_at_last().await);
    }
    station.close().await;
    Ok(runner.report)
}

impl Runner<'_> {
    async fn row(&mut self, check: &'static Check) -> Row {
        if let Some(finding) = self.obstacle(check) {
            return Row { check, finding, time: Duration::ZERO, transcripts: Vec::new() };
        }
        let (errand, started) = (Arc::new(Errand::new(CALLER, self.station.closing.child_token())), Instant::now());
        let finding = self.attempt(check.method, &errand).await;
        let time = started.elapsed();
        self.wind_up(&errand).await;
        let finding = finding.unwrap_or_else(|failure| Finding::Inconclusive(failure.to_string()));
        Row { check, finding, time, transcripts: self.new_transcripts() }
    }

    fn obstacle(&self, check: &Check) -> Option<Finding> {
        let why = match (check.method, check.needs.filter(|&needed| !self.report.has_held(needed))) {
            (Method::Never(why), _) => why.to_owned(),
            (Method::Disturbs(_), _) if !self.request.may_disturb => "it needs --run".to_owned(),
            _ if self.station.closing.is_cancelled() => return Some(Finding::Inconclusive("interrupted".into())),
            (_, Some(needed)) => format!("it needs `{needed}` to hold"),
            (_, None) => return None,
        };
        Some(Finding::NotChecked(why))
    }

    async fn attempt(&mut self, method: Method, errand: &Arc<Errand>) -> Tried {
        match method {
            Method::Never(why) => Ok(Finding::NotChecked(why.into())),
            Method::Listing => {
                let (listed, serial) = self.station.try_listing(errand, self.request.serial.as_ref()).await?;
                let seen = format!("probe {serial} is one of {}", listed.probes.len());
                (self.listed, self.request.serial) = (Some(listed), Some(serial));
                Ok(Finding::Held(seen))
            }
            Method::UsbSerial => Ok(self.station.try_usb_serial(self.listed.as_ref())),
            Method::Connect => self.connect(errand).await,
            Method::Reads(trial) | Method::Disturbs(trial) => {
                self.is_disturbed |= matches!(method, Method::Disturbs(_));
                let mut target = self.target(errand, false).await?;
                let program = Counter::new(&target.part(), self.request.swo_clock_hz);
                trial(&mut target, program).await
            }
        }
    }

    async fn connect(&mut self, errand: &Arc<Errand>) -> Tried {
        let identity = match self.target(errand, self.request.may_disturb).await {
            Ok(target) => target.identity.clone(),
            Err(failure) if matches!(failure.kind, ErrorKind::FalseData | ErrorKind::WrongProbe) => {
                return Ok(Finding::Broken(failure.to_string()));
            }
            Err(failure) => return Err(failure),
        };
        let (id, cpu, port) = (identity.part.id, identity.cpu, identity.access_port.value);
        let by_reset = errand.journal.entries().fields.contains_key("recovery_note");
        let how = if by_reset { ", but only under reset" } else { "" };
        self.report.identity = Some(identity);
        Ok(Finding::Held(format!("device {id}, CPUID {} ({}), access port {port}{how}", hex(cpu.cpuid), cpu.name)))
    }

    async fn target(&self, errand: &Arc<Errand>, may_reset: bool) -> Result<Target, Failure> {
        let reach =
            Reach { interface: Interface::Swd, access_port: self.request.access_port, may_reset, afresh: false };
        self.station.lease(errand, self.request.serial.clone()).await?.reach(reach).await
    }

    /// Gives the board its own program back, even after Ctrl-C.
    async fn reset_at_last(&mut self) -> Verdict {
        let errand = Arc::new(Errand::new(CALLER, CancellationToken::new()));
        let reset = async {
            let mut target = self.target(&errand, true).await?;
            Ok(verify::was_reset(&target.restart().await?, &target.part()))
        };
        let verdict = reset.await.unwrap_or_else(Verdict::Failed);
        self.wind_up(&errand).await;
        verdict
    }

    async fn wind_up(&mut self, errand: &Errand) {
        self.station.tidy(errand).await;
        let entries = errand.journal.entries();
        self.report.changes.extend(entries.changes);
        if let Some(note) = entries.fields.get("record_note").and_then(|note| note.as_str()) {
            self.report.record_note = Some(note.to_owned());
        }
    }

    fn new_transcripts(&mut self) -> Vec<String> {
        let saved = self.station.settings.record_folder.iter().flat_map(|folder| files::entries(folder));
        saved.map(|path| files::name_of(&path)).filter(|name| self.transcripts.insert(name.clone())).collect()
    }
}
