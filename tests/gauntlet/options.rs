//! The gauntlet's command line.

use clap::Parser;
use clap::builder::{PossibleValuesParser, TypedValueParser};

use crate::calls::TOOLS;
use crate::faults::SUBTLE_QUIRKS;
use crate::shelves;
use crate::support::rig::engine;
use crate::sweep::{Blow, Opening};

/// With no arguments, runs the short slice that is part of the test suite. STLINK_MCP_TEST_ENGINE chooses the engine.
#[derive(Parser)]
pub struct Options {
    #[arg(long, default_value_t = 1)]
    pub seed: u64,
    #[arg(long, default_value_t = 200)]
    pub calls: u64,
    /// Run only this episode of the seed, and print every call
    #[arg(long)]
    pub episode: Option<u64>,
    /// Give every episode this quirk, and no other
    #[arg(long, value_parser = one_of(SUBTLE_QUIRKS))]
    pub quirk: Option<&'static str>,
    /// Give every episode two of the quirks that mislead most
    #[arg(long, conflicts_with_all = ["quirk", "sweep"])]
    pub harsh: bool,
    /// Make half of the calls with this tool, or sweep only this tool
    #[arg(long, value_parser = one_of(TOOLS.map(|tool| tool.name)))]
    pub tool: Option<&'static str>,
    /// Use only this kind of board and program
    #[arg(long, value_parser = shelves::NAMES)]
    pub shelf: Option<String>,
    /// Put these faults, or all of them, at every step of each tool in turn
    #[arg(long, num_args = 0..)]
    pub sweep: Option<Vec<Blow>>,
    /// How each call of a sweep finds the board
    #[arg(long, default_value = "free", requires = "sweep")]
    pub opening: Opening,
    /// Run each episode twice, and count those that go the same way
    #[arg(long)]
    pub twice: bool,
    /// Show that these findings, or all, are made once a check is taken out of the product
    #[arg(long, num_args = 0.., value_name = "FINDING")]
    pub remove_checks: Option<Vec<String>>,
    /// Stop at a finding of this name, or at any
    #[arg(long, num_args = 0..=1, default_missing_value = "", value_name = "FINDING")]
    pub until: Option<String>,
    /// How many episodes run side by side
    #[arg(long, default_value_t = 10)]
    pub jobs: usize,
    /// Start no episode after this many seconds
    #[arg(long, default_value_t = u64::MAX, hide_default_value = true)]
    pub seconds: u64,
    /// A test filter, as `cargo test` gives to every target
    #[arg(hide = true)]
    pub filter: Vec<String>,
    #[arg(long, hide = true)]
    nocapture: bool,
    #[arg(short, long, hide = true)]
    quiet: bool,
    #[arg(long, hide = true)]
    test_threads: Option<usize>,
}

fn one_of<const N: usize>(names: [&'static str; N]) -> impl TypedValueParser<Value = &'static str> {
    PossibleValuesParser::new(names).map(move |given| names.into_iter().find(|name| *name == given).unwrap())
}

impl Options {
    /// Whether the calls are the usual mixture, of which certain shares can be asked.
    pub fn is_unfocused(&self) -> bool {
        self.sweep.is_none() && self.tool.is_none() && self.shelf.is_none() && self.quirk.is_none() && !self.harsh
    }

    /// The engine, and the options that decide what an episode is.
    pub fn for_replay(&self) -> String {
        let mut words = format!("on {}, --seed {}", engine(), self.seed);
        words.extend(self.quirk.map(|quirk| format!(" --quirk {quirk}")));
        words.extend(self.harsh.then_some(" --harsh"));
        if self.sweep.is_none() {
            words.extend(self.tool.map(|tool| format!(" --tool {tool}")));
            words.extend(self.shelf.as_ref().map(|shelf| format!(" --shelf {shelf}")));
        }
        words
    }
}
