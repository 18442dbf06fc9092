//! Test plans: named cases of tool calls, and what each result must say. `docs/plans.md` has the format.

mod check;
mod crashes;
mod junit;
mod read;
mod run;

pub use junit::{is_report_of, refusal_xml, report_xml};
pub use run::{Ending, Record, Runner};

use serde_json::{Map, Value};

use self::check::Expectation;
use crate::base::ProbeSerial;
use crate::tools::{Tool, Typed};

pub struct Plan {
    /// At least one, each with at least one case.
    pub boards: Vec<Board>,
}

pub struct Board {
    pub name: String,
    /// `None` for the only probe attached.
    pub serial: Option<ProbeSerial>,
    /// The virtual board that stands in for it.
    pub model: String,
    cases: Vec<Case>,
}

struct Case {
    name: String,
    steps: Vec<Step>,
}

struct Step {
    tool: &'static Tool,
    /// Paths are absolute.
    arguments: Map<String, Value>,
    expectation: Expectation,
}

impl Plan {
    fn steps(&self) -> impl Iterator<Item = &Step> {
        self.boards.iter().flat_map(|board| &board.cases).flat_map(|case| &case.steps)
    }

    pub fn tools(&self) -> impl Iterator<Item = &'static Tool> + '_ {
        self.steps().map(|step| step.tool)
    }

    pub fn typed(&self) -> Typed {
        self.steps().map(|step| Typed::in_call(step.tool.name, &step.arguments)).collect()
    }

    /// Applies `NAME=SERIAL`, or for a plan of one board a bare serial.
    pub fn assign(&mut self, given: &str) -> Result<(), String> {
        let names = self.boards.iter().map(|board| board.name.as_str()).collect::<Vec<_>>().join(", ");
        let (board, serial) = match (given.split_once('='), self.boards.as_mut_slice()) {
            (Some((name, serial)), boards) => (boards.iter_mut().find(|board| board.name == name), serial),
            (None, [only]) => (Some(only), given),
            (None, _) => (None, given),
        };
        let board = board.ok_or_else(|| format!("--board {given}: give NAME=SERIAL, where NAME is one of {names}"))?;
        let serial =
            ProbeSerial::parse(serial).ok_or_else(|| format!("--board {given}: a serial is 8 to 64 hex digits"));
        board.serial = Some(serial?);
        Ok(())
    }

    /// Two boards on one probe would pass on the evidence of one.
    pub fn check_probes(&self) -> Result<(), String> {
        for (index, Board { name, serial, .. }) in self.boards.iter().enumerate() {
            if serial.is_none() && self.boards.len() > 1 {
                return Err(format!(
                    "board {name} has no probe: give it `probe_serial`, or pass --board {name}=SERIAL"
                ));
            }
            if let Some(other) = self.boards[..index].iter().find(|other| other.serial == *serial) {
                return Err(format!("boards {} and {name} have the same probe", other.name));
            }
        }
        Ok(())
    }
}

impl Step {
    /// False for a call that has no probe, or that reads a file or a named port in its place.
    fn uses_probe(&self) -> bool {
        let reads_dump = self.arguments.contains_key("dump_path") && self.tool.name != "save_dump";
        let takes_probe = self.tool.param("probe_serial").is_some();
        takes_probe && !reads_dump && !self.arguments.contains_key("port")
    }
}
