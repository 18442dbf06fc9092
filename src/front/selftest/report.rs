//! What a self-test found: as JSON, as a page for a bug tracker, and as a board entry.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::{Machine, Request};
use crate::base::{VERSION, files, hex, pattern, printable};
use crate::engine::{Check, Driver, Finding, ListedProbe, Trial};
use crate::session::trials::Counter;
use crate::session::{Identity, Install};
use crate::verify::Verdict;

pub const REPORT: &str = "report.md";
/// The folder for transcripts, inside that of the report.
pub const TRANSCRIPTS: &str = "transcripts";
const OUTCOMES: [&str; 5] = ["held", "broken", "answered", "inconclusive", "not checked"];

/// The last thing that the command says.
pub fn where_to_send() -> String {
    let tracker = match env!("CARGO_PKG_REPOSITORY") {
        "" => "in the repository that you got stlink-witness from".to_owned(),
        repository => format!("at {repository}/issues"),
    };
    format!("Paste it as it is into a new issue {tracker}. It has no serial, unique ID, path, or user or host name.")
}

pub struct Row {
    pub check: &'static Check,
    pub finding: Finding,
    pub time: Duration,
    pub transcripts: Vec<String>,
}

impl Row {
    /// The outcome's name, and what was seen.
    pub fn outcome(&self) -> (&'static str, &str) {
        let [held, broken, answered, inconclusive, not_checked] = OUTCOMES;
        match &self.finding {
            Finding::Held(seen) => (held, seen),
            Finding::Broken(seen) => (broken, seen),
            Finding::Answered(seen) => (answered, seen),
            Finding::Inconclusive(why) => (inconclusive, why),
            Finding::NotChecked(why) => (not_checked, why),
        }
    }
}

pub struct Report {
    package: &'static str,
    simulated: bool,
    machine: Machine,
    /// As it was given, but for the probe's serial and the folder.
    command: String,
    pub(super) versions: Vec<String>,
    pub(super) probe: Option<ListedProbe>,
    pub(super) rows: Vec<Row>,
    pub(super) identity: Option<Arc<Identity>>,
    pub(super) changes: BTreeSet<String>,
    pub(super) last_reset: Option<Verdict>,
    pub(super) record_note: Option<String>,
}

impl Report {
    pub(super) fn new(install: &Install, driver: &dyn Driver, machine: Machine, request: &Request) -> Self {
        let options = [
            request.may_disturb.then(|| " --run".to_owned()),
            request.may_use_meter.then(|| " --meter".to_owned()),
            request.access_port.map(|port| format!(" --access-port {port}")),
            request.swo_clock_hz.map(|hz| format!(" --swo-clock-hz {hz}")),
        ];
        Self {
            package: driver.toolset().package,
            simulated: install.toolset().simulated,
            machine,
            command: format!("selftest{}", options.into_iter().flatten().collect::<String>()),
            versions: Vec::new(),
            probe: None,
            rows: Vec::new(),
            identity: None,
            changes: BTreeSet::new(),
            last_reset: None,
            record_note: None,
        }
    }

    pub(super) fn row_of(&self, trial: Trial) -> Option<&Row> {
        self.rows.iter().find(|row| row.check.trial == trial)
    }

    pub(super) fn has_held(&self, trial: Trial) -> bool {
        self.row_of(trial).is_some_and(|row| matches!(row.finding, Finding::Held(_)))
    }

    pub fn has_broken(&self) -> bool {
        self.rows.iter().any(|row| matches!(row.finding, Finding::Broken(_)))
    }

    /// Whether something that was tried came to no result.
    pub fn is_unfinished(&self) -> bool {
        self.rows.iter().any(|row| matches!(row.finding, Finding::Inconclusive(_)))
            || matches!(self.last_reset, Some(Verdict::Failed(_)))
            || self.record_note.is_some()
    }

    /// The counts, and how the board was left.
    pub fn summary(&self) -> Vec<String> {
        let count = |name| format!("{} {name}", self.rows.iter().filter(|row| row.outcome().0 == name).count());
        let mut lines = vec![format!("{}.", OUTCOMES.map(count).join(", "))];
        lines.extend(self.simulated.then(|| "This was a virtual board: it says nothing about silicon.".to_owned()));
        lines.extend(self.last_reset.as_ref().map(|verdict| match verdict {
            Verdict::Verified(_) => "The board was reset at the end, to start its own program.".to_owned(),
            Verdict::Unverified(gap) => format!("A reset at the end could not be confirmed: {}.", gap.because),
            Verdict::Failed(failure) => format!("The reset at the end failed, so power-cycle the board: {failure}"),
        }));
        lines.extend(self.changes.iter().map(|change| format!("Changed: {change}.")));
        lines.extend(self.record_note.clone());
        lines
    }

    pub fn json(&self) -> Value {
        let check = |row: &Row| {
            let (outcome, seen) = row.outcome();
            json!({
                "name": row.check.name,
                "claim": row.check.claim,
                "outcome": outcome,
                "seen": seen,
                "ms": row.time.as_millis() as u64,
                "transcripts": row.transcripts,
            })
        };
        json!({
            "ok": !self.has_broken() && !self.is_unfinished(),
            "simulated": self.simulated,
            "summary": self.summary(),
            "checks": self.rows.iter().map(check).collect::<Value>(),
        })
    }

    /// Writes the report, and `board.toml` if a part was identified.
    pub fn save(&self, folder: &Path) -> io::Result<()> {
        let entry = self.identity.as_deref().map(|identity| self.board_entry(identity));
        files::write_ordinary(&folder.join(REPORT), self.page(entry.as_deref()).as_bytes())?;
        entry.map_or(Ok(()), |entry| files::write_ordinary(&folder.join("board.toml"), entry.as_bytes()))
    }

    /// It stands alone. All that a program, a device or the system wrote passes [`Self::quoted`] or [`plain`].
    fn page(&self, board_entry: Option<&str>) -> String {
        let mut lines = vec![format!("# stlink-witness {VERSION} {}\n", self.command)];
        lines.extend(self.setting().into_iter().map(|(name, text)| format!("- {name}: {text}")));
        lines.extend(self.summary().iter().map(|line| format!("- {}", self.quoted(line))));
        lines.push("\n| Check | Claim | Outcome | Seen | Time |\n|---|---|---|---|---|".into());
        for row in &self.rows {
            let (Check { name, claim, .. }, (outcome, seen), ms) = (row.check, row.outcome(), row.time.as_millis());
            let time = if row.time.is_zero() { String::new() } else { format!("{ms} ms") };
            lines.push(format!("| {name} | {claim} | {outcome} | {} | {time} |", self.quoted(seen)));
        }
        for row in self.rows.iter().filter(|row| matches!(row.finding, Finding::Broken(_) | Finding::Inconclusive(_))) {
            let files = Some(row.transcripts.join(", ")).filter(|files| !files.is_empty());
            lines.extend(files.map(|files| format!("\nThe sender has transcripts of `{}`: {files}.", row.check.name)));
        }
        lines.push(match board_entry {
            Some(entry) => format!("\n## Proposed board file\n\n```toml\n{entry}```"),
            None => "\nNo part was identified, so no board file is proposed.".into(),
        });
        lines.join("\n") + "\n"
    }

    /// What the checks ran on.
    fn setting(&self) -> [(&'static str, String); 5] {
        let list = |facts: Vec<String>| if facts.is_empty() { "not known".into() } else { facts.join(", ") };
        let version = |text: &String| plain(&self.machine.without_names(text));
        let (mut probe, mut part) = (Vec::new(), Vec::new());
        if let Some(listed) = &self.probe {
            probe.extend(listed.adapter.map(str::to_owned).into_iter().chain(listed.board.clone()));
        }
        let connection = self.identity.as_deref().map(|identity| &identity.connection);
        let firmware = connection.and_then(|it| it.probe_firmware.as_ref());
        let firmware = firmware.or(self.probe.as_ref().and_then(|listed| listed.firmware.as_ref()));
        probe.extend(firmware.map(|firmware| format!("firmware {firmware}")));
        if let Some(Identity { connection, cpu, part: known, access_port, .. }) = self.identity.as_deref() {
            probe.extend(connection.clock_khz.map(|khz| format!("{khz} kHz")));
            probe.extend(connection.voltage.map(|volts| format!("target at {volts:.2} V")));
            part.extend(connection.device_name.clone().into_iter().chain([format!("device {}", known.id)]));
            part.extend(connection.revision.as_ref().map(|revision| format!("revision ID {revision}")));
            part.push(format!(
                "{} on access port {} ({})",
                cpu.name,
                access_port.value,
                access_port.provenance.label()
            ));
        }
        [
            ("System", version(&self.machine.system)),
            ("Engine", self.package.to_owned()),
            ("Programs", list(self.versions.iter().chain(&self.machine.gdb).map(version).collect())),
            ("Probe", self.quoted(&list(probe))),
            ("Part", self.quoted(&list(part))),
        ]
    }

    fn quoted(&self, text: &str) -> String {
        plain(&self.machine.anonymous(text))
    }

    /// Only what this run saw to work.
    fn board_entry(&self, identity: &Identity) -> String {
        let (part, text) = (&identity.part, |text: &str| toml::Value::from(text).to_string());
        // The name in the user's own board file may be a product's.
        let name = identity.connection.device_name.as_deref().unwrap_or("generic");
        let mut keys = vec![
            ("name", text(&printable(&self.machine.anonymous(name)))),
            ("access_port", identity.access_port.value.to_string()),
        ];
        if self.has_held(Trial::RamStart) {
            let address = Counter::new(part, None).address.value;
            let is_base = part.ram_load_base.is_none_or(|base| base.value == address);
            keys.extend(is_base.then(|| ("ram_load_base", hex(address))));
            keys.push(("vector_table_addr", hex(address)));
        }
        // A board file may have put `flash_base` above a bootloader, or in external flash.
        let boot = part.boot_address().filter(|&boot| part.flash_base.is_none_or(|base| base.value == boot));
        keys.extend(boot.filter(|_| self.has_held(Trial::Reset)).map(|boot| ("flash_base", hex(boot))));
        let place = if self.simulated { "a virtual board, which is no measurement" } else { "a real board" };
        keys.push(("notes", text(&format!("Seen by {} on {place}.", self.command))));
        keys.iter().fold(format!("[\"{}\"]\n", part.id), |entry, (key, value)| format!("{entry}{key} = {value}\n"))
    }
}

/// One line that Markdown shows as it is, but for code spans.
fn plain(text: &str) -> String {
    pattern!(r"[\\|<>\[\]*&~]").replace_all(&printable(text), r"\$0").into_owned()
}
