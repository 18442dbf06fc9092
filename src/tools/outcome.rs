//! The one place where a verdict becomes a result.

use serde_json::{Map, Value, json};

use crate::base::{Advice, Failure, When};
use crate::reports::{Field, Sheet};
use crate::session::ledger::{Effects, Seen};
use crate::verify::{self, Sealed, Verdict};

/// Fields that come from the verdict and the ledger alone, whatever a report has.
const RESERVED: [&str; 9] = [
    "ok",
    "status",
    "verified_by",
    "unverified_because",
    "error",
    "error_kind",
    "target_was_reset",
    "halted_during_call",
    "simulated",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Status {
    Verified,
    Unverified,
    Failed,
}

impl Status {
    pub fn named(name: &str) -> Option<Self> {
        [Self::Verified, Self::Unverified, Self::Failed].into_iter().find(|status| status.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Verified => "verified",
            Self::Unverified => "unverified",
            Self::Failed => "failed",
        }
    }
}

#[derive(Debug, Clone)]
pub struct Outcome {
    status: Status,
    fields: Map<String, Value>,
    picture: Option<Vec<u8>>,
    asides: Map<String, Value>,
    is_lost: bool,
}

impl Outcome {
    pub(super) fn new(
        verdict: Sealed,
        effects: &Effects,
        simulated: bool,
        reports: &[&dyn Field],
        is_so: &dyn Fn(When) -> bool,
    ) -> Self {
        let (status, reason, next_step, details) = match verdict.into_verdict() {
            Verdict::Verified(evidence) => {
                (Status::Verified, vec![("verified_by", json!(evidence.to_string()))], None, Vec::new())
            }
            Verdict::Unverified(gap) => {
                (Status::Unverified, vec![("unverified_because", json!(gap.because))], gap.next_step, gap.details)
            }
            Verdict::Failed(failure) => {
                let reason = vec![("error", json!(failure.message)), ("error_kind", json!(failure.kind))];
                (Status::Failed, reason, failure.next_step, failure.details)
            }
        };
        let known = |seen| if seen == Seen::Unknown { Value::Null } else { json!(seen == Seen::Yes) };
        let mut head = vec![("ok", json!(status == Status::Verified)), ("status", json!(status.name()))];
        head.extend(
            reason.into_iter().chain(
                next_step
                    .map(|step| step.fitted(is_so))
                    .filter(|step| !step.is_empty())
                    .map(|step| ("next_step", step.into())),
            ),
        );
        head.extend([
            ("target_was_reset", known(effects.reset)),
            ("halted_during_call", known(effects.halted)),
            ("simulated", simulated.into()),
        ]);

        let mut sheet = Sheet { is_verified: status == Status::Verified, ..Sheet::default() };
        for detail in details {
            let Value::Object(fields) = json!(detail) else { continue };
            let says_something = |value: &Value| ![json!(""), json!([]), json!({})].contains(value);
            fields
                .into_iter()
                .filter(|(_, value)| says_something(value))
                .for_each(|(name, value)| sheet.put(&name, value));
        }
        reports.iter().for_each(|report| report.write("", &mut sheet));
        let mut fields: Map<String, Value> = head.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
        for (name, value) in sheet.fields.into_iter().filter(|(name, _)| !RESERVED.contains(&name.as_str())) {
            fields.entry(name).or_insert(value);
        }
        Self { status, fields, picture: sheet.picture, asides: sheet.asides, is_lost: false }
    }

    /// A result as the daemon made it. `None` if it has no status.
    pub(crate) fn relayed(mut fields: Map<String, Value>, picture: Option<Vec<u8>>) -> Option<Self> {
        let status = Status::named(fields.get("status")?.as_str()?)?;
        fields.insert("through_daemon".into(), true.into());
        Some(Self { status, fields, picture, asides: Map::new(), is_lost: false })
    }

    /// For a call that no tool saw.
    pub(crate) fn refused(failure: Failure, simulated: bool) -> Self {
        Self::new(verify::seal(failure.into(), None, None), &Effects::default(), simulated, &[], &|_| false)
    }

    /// For a call that may have done anything, and whose result never came.
    pub(crate) fn lost(tool: &str, because: String, simulated: bool) -> Self {
        let unknown = Effects { reset: Seen::Unknown, halted: Seen::Unknown, changes: Vec::new() };
        let step = "Call board_state to see how the target was left, and after a flash write verify_firmware.";
        let verdict = verify::seal(Verdict::unverified(because, Advice::to_ask_the_board(step)), None, None);
        let is_so = |condition| matches!(condition, When::In(name) if name == tool);
        let mut outcome = Self::new(verdict, &unknown, simulated, &[], &is_so);
        outcome.fields.insert("target_changes".into(), json!(["unknown"]));
        Self { is_lost: true, ..outcome }
    }

    /// Whether its `unverified` stands for a result that never came.
    pub(crate) fn is_lost(&self) -> bool {
        self.is_lost
    }

    pub fn status(&self) -> Status {
        self.status
    }

    /// A PNG. Some clients drop it, so the fields also name a file that holds it.
    pub fn picture(&self) -> Option<&[u8]> {
        self.picture.as_deref()
    }

    /// What only the page is to have.
    pub(super) fn asides(&self) -> &Map<String, Value> {
        &self.asides
    }

    pub(crate) fn into_fields(self) -> Map<String, Value> {
        self.fields
    }

    pub fn into_json(self) -> Value {
        self.fields.into()
    }
}

/// Why a result has its status.
pub fn reason(result: &Value) -> &str {
    ["verified_by", "error", "unverified_because"]
        .into_iter()
        .find_map(|field| result[field].as_str())
        .unwrap_or_default()
}
