//! The one place where a verdict becomes a result.

use serde_json::{Map, Value, json};

use crate::base::Failure;
use crate::probe::{Entries, Seen};
use crate::verify::Verdict;

/// Fields that come from the verdict and the journal alone, whatever a tool has noted.
const RESERVED: [&str; 10] = [
    "ok",
    "status",
    "verified_by",
    "unverified_because",
    "error",
    "error_kind",
    "target_was_reset",
    "halted_during_call",
    "target_changes",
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
    is_lost: bool,
}

impl Outcome {
    pub(super) fn new(verdict: Verdict, mut journal: Entries, simulated: bool) -> Self {
        let (status, verified_by, reason, next_step) = match verdict {
            Verdict::Verified(evidence) => (Status::Verified, json!(evidence.text()), Vec::new(), None),
            Verdict::Unverified(gap) => {
                (Status::Unverified, Value::Null, vec![("unverified_because", json!(gap.because))], gap.next_step)
            }
            Verdict::Failed(failure) => {
                journal.fields.extend(failure.details.into_iter().map(|(name, value)| (name.to_owned(), value)));
                let reason = vec![("error", json!(failure.message)), ("error_kind", json!(failure.kind))];
                (Status::Failed, Value::Null, reason, failure.next_step)
            }
        };
        let mut head = vec![
            ("ok", json!(status == Status::Verified)),
            ("status", json!(status.name())),
            ("verified_by", verified_by),
        ];
        head.extend(reason);
        head.extend(next_step.map(|step| ("next_step", step.into())));
        if journal.reached_for_target {
            let known = |seen| if seen == Seen::Unknown { Value::Null } else { json!(seen == Seen::Yes) };
            head.extend([("target_was_reset", known(journal.reset)), ("halted_during_call", known(journal.halted))]);
            head.push(("target_changes", json!(journal.changes)));
        }
        head.extend(journal.simulated.unwrap_or(simulated).then_some(("simulated", true.into())));

        let mut fields: Map<String, Value> = head.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
        for (name, value) in journal.fields.into_iter().filter(|(name, _)| !RESERVED.contains(&name.as_str())) {
            fields.entry(name).or_insert(value);
        }
        Self { status, fields, picture: journal.picture, is_lost: false }
    }

    /// A result as the daemon made it. `None` if it has no status.
    pub(crate) fn relayed(mut fields: Map<String, Value>, picture: Option<Vec<u8>>) -> Option<Self> {
        let status = Status::named(fields.get("status")?.as_str()?)?;
        fields.insert("through_daemon".into(), true.into());
        Some(Self { status, fields, picture, is_lost: false })
    }

    /// For a call that no tool saw.
    pub(crate) fn refused(failure: Failure) -> Self {
        Self::new(failure.into(), Entries::default(), false)
    }

    /// For a call that may have done anything, and whose result never came.
    pub(crate) fn lost(because: String) -> Self {
        let unknown =
            Entries { reached_for_target: true, reset: Seen::Unknown, halted: Seen::Unknown, ..Entries::default() };
        let step = "Call board_state to see how the target was left, and after a flash write verify_firmware.";
        let mut outcome = Self::new(Verdict::unverified(because, step), unknown, false);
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
