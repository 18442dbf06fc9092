//! What a self-test found: as JSON, as a page for a pull request, and as a board entry.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use crate::base::{Mask, VERSION, files, hex, printable};
use crate::engine::{Check, Driver, Finding, Trial};
use crate::session::trials::Counter;
use crate::session::{Identity, Install};
use crate::verify::Verdict;

/// The folder for transcripts, inside that of the report.
pub const TRANSCRIPTS: &str = "transcripts";
const OUTCOMES: [&str; 5] = ["held", "broken", "answered", "inconclusive", "not checked"];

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
    tools: String,
    simulated: bool,
    may_disturb: bool,
    pub(super) rows: Vec<Row>,
    pub(super) identity: Option<Arc<Identity>>,
    pub(super) changes: BTreeSet<String>,
    pub(super) last_reset: Option<Verdict>,
    pub(super) record_note: Option<String>,
}

impl Report {
    pub(super) fn new(install: &Install, driver: &dyn Driver, may_disturb: bool) -> Self {
        Self {
            tools: format!("{} ({})", driver.toolset().package, files::name_of(&driver.toolset().root)),
            simulated: install.toolset().simulated,
            may_disturb,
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

    /// Writes `report.md`, and `board.toml` if a part was identified.
    pub fn save(&self, folder: &Path) -> io::Result<()> {
        let mut mask = Mask::default();
        files::write_ordinary(&folder.join("report.md"), mask.apply(&self.page()).as_bytes())?;
        let Some(identity) = &self.identity else { return Ok(()) };
        files::write_ordinary(&folder.join("board.toml"), mask.apply(&self.board_entry(identity)).as_bytes())
    }

    fn page(&self) -> String {
        let cell = |text: &str| printable(text).replace('|', "\\|");
        let mut lines = vec![
            format!("# stlink-witness {VERSION} selftest{}\n", self.flag()),
            format!("- Host: {} on {}", std::env::consts::OS, std::env::consts::ARCH),
            format!("- Tools: {}", self.tools),
        ];
        if let Some(Identity { connection, .. }) = self.identity.as_deref() {
            let fields = [
                ("Probe firmware", &connection.probe_firmware),
                ("Board", &connection.board),
                ("Device", &connection.device_name),
                ("Revision", &connection.revision),
            ];
            lines.extend(fields.iter().filter_map(|(name, text)| Some(format!("- {name}: {}", cell(text.as_ref()?)))));
        }
        lines.extend(self.summary().iter().map(|line| format!("- {line}")));
        lines.push("\n| Check | Claim | Outcome | Seen | Time | Transcripts |\n|---|---|---|---|---|---|".into());
        for row in &self.rows {
            let (Check { name, claim, .. }, (outcome, seen), ms) = (row.check, row.outcome(), row.time.as_millis());
            let link = |(number, file): (u32, &String)| format!("[{number}]({TRANSCRIPTS}/{file})");
            let links = (1..).zip(&row.transcripts).map(link).collect::<Vec<_>>().join(" ");
            let time = if row.time.is_zero() { String::new() } else { format!("{ms} ms") };
            lines.push(format!("| {name} | {claim} | {outcome} | {} | {time} | {links} |", cell(seen)));
        }
        lines.join("\n") + "\n"
    }

    /// Only what this run saw to work.
    fn board_entry(&self, identity: &Identity) -> String {
        let (part, text) = (&identity.part, |text: &str| toml::Value::from(text).to_string());
        let mut keys = vec![
            ("name", text(identity.connection.device_name.as_deref().unwrap_or(&part.name))),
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
        keys.push(("notes", text(&format!("Seen by selftest{} on {place}.", self.flag()))));
        keys.iter().fold(format!("[\"{}\"]\n", part.id), |entry, (key, value)| format!("{entry}{key} = {value}\n"))
    }

    fn flag(&self) -> &'static str {
        if self.may_disturb { " --run" } else { "" }
    }
}
