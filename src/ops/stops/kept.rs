//! Breakpoints that are kept by name, and looked up afresh in the ELF of each run.

use std::sync::Arc;

use super::Goal;
use crate::base::{ErrorKind, Failure, parse_address};
use crate::ops::inspect::{Program, in_background};
use crate::session::Probe;
use crate::session::breakpoints::{self, Kept};

/// Twice the comparators of any core, as code in RAM needs none.
const LIMIT: usize = 16;

pub struct Listed {
    /// The list with what is to be added, which is not stored yet.
    pub names: Vec<String>,
    /// Why each name that this build lacks has no place.
    pub not_set: Vec<String>,
    pub goal: Goal,
}

pub fn check_keepable(names: &[String]) -> Result<(), Failure> {
    names.iter().find(|name| parse_address(name.trim().trim_start_matches('*')).is_some()).map_or(Ok(()), |address| {
        let message = format!("`{address:.40}` cannot be kept, as another build has other code there");
        Err(Failure::new(ErrorKind::InvalidArgument, message).next("Give a function or file.c:line."))
    })
}

/// The places of the probe's list and of `added`.
pub async fn resolve(probe: &Probe, program: Arc<Program>, added: &[String]) -> Result<Listed, Failure> {
    let mut names = breakpoints::read(probe)?.names;
    for name in added.iter().map(|name| name.trim().to_owned()) {
        names.extend((!names.contains(&name)).then_some(name));
    }
    if names.len() > LIMIT {
        return Err(Failure::new(ErrorKind::BreakpointRefused, format!("at most {LIMIT} breakpoints are kept"))
            .next("Take some out with breakpoints \"clear\"."));
    }
    in_background(move || {
        let lines = program.lines()?;
        let locator = program.locator(&lines)?;
        let (mut places, mut not_set) = (Vec::new(), Vec::new());
        for name in &names {
            match locator.sites(name) {
                Ok(sites) => places.push((name.clone(), sites)),
                Err(failure) => not_set.push(format!("{name:.80}: {}", failure.message)),
            }
        }
        if places.is_empty() {
            let failure = match not_set.first() {
                Some(why) => {
                    Failure::new(ErrorKind::UnknownSymbol, format!("no kept breakpoint is in this ELF ({why})"))
                }
                None => Failure::new(ErrorKind::InvalidArgument, "no breakpoint is kept for this probe"),
            };
            return Err(failure.next("Give a location, with breakpoints \"add\"."));
        }
        Ok(Listed { names, not_set, goal: Goal::Places(places) })
    })
    .await
}

/// Takes out `names`, or all if there are none.
pub fn clear(probe: &Probe, names: &[String]) -> Result<Kept, Failure> {
    let mut left = if names.is_empty() { Vec::new() } else { breakpoints::read(probe)?.names };
    if let Some(name) = names.iter().find(|name| !left.iter().any(|kept| kept == name.trim())) {
        return Err(Failure::new(ErrorKind::InvalidArgument, format!("`{name:.80}` is not a kept breakpoint"))
            .next("Give it as breakpoints \"show\" lists it."));
    }
    left.retain(|kept| names.iter().all(|name| name.trim() != kept));
    breakpoints::store(probe, &left)
}
