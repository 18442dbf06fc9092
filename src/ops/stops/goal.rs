//! What a run is to stop at, and the way there.

use std::sync::Arc;

use tokio::time::Instant;

use super::{Ending, Runner, Step, Test};
use crate::base::{ErrorKind, Failure, check_unambiguous, hex};
use crate::engine::Point;
use crate::ops::inspect::{Inspector, Item, Program, in_background};
use crate::program::code::{Lines, Site};
use crate::program::variables::Value;
use crate::session::Readable;

pub enum Goal {
    Now,
    Fault,
    /// Each location as it was given, with where it stops the core.
    Places(Vec<(String, Vec<Site>)>),
    Watch(String),
    Steps {
        step: Step,
        count: u32,
        lines: Lines,
    },
}

/// How far a run has got.
#[derive(Default)]
pub struct RunProgress {
    pub steps_done: Option<u32>,
    /// The breakpoint that was hit, or else the first that was set.
    pub point: Option<Point>,
    /// What is watched, with its value before the run.
    pub watched: Option<(Item, Value)>,
}

impl Goal {
    pub async fn places(program: Arc<Program>, names: Vec<String>) -> Result<Self, Failure> {
        names.iter().try_for_each(|name| check_unambiguous(name))?;
        in_background(move || {
            let lines = program.lines()?;
            let place = |name: String| program.locator(&lines)?.sites(&name).map(|sites| (name, sites));
            names.into_iter().map(place).collect::<Result<_, _>>().map(Self::Places)
        })
        .await
    }

    pub async fn steps(program: Arc<Program>, step: Step, count: u32) -> Result<Self, Failure> {
        let lines = match step {
            Step::Instruction => Lines::default(),
            Step::Line | Step::Over | Step::Out => in_background(move || program.lines()).await?,
        };
        Ok(Self::Steps { step, count, lines })
    }

    fn sites(&self) -> Vec<Site> {
        let Self::Places(places) = self else { return Vec::new() };
        places.iter().flat_map(|(_, sites)| sites).copied().collect()
    }

    pub fn addresses(&self) -> Vec<u32> {
        self.sites().iter().map(|site| site.address).collect()
    }
}

/// A GDB server accepts any other watch too, which then covers one byte or never fires.
pub async fn watchable(
    inspector: &mut Inspector<impl Readable>,
    text: &str,
    has_condition: bool,
) -> Result<Item, Failure> {
    let item = inspector.item(text).await?;
    let span = item.span();
    if !matches!(span.len, 1 | 2 | 4) || span.start % span.len != 0 {
        let (len, address) = (span.len, hex(span.start));
        let message = format!("a watch covers 1, 2 or 4 bytes aligned to their size, not {len} at {address}");
        return Err(Failure::new(ErrorKind::BreakpointRefused, message)
            .next("Watch one member or element, or the address of a word."));
    }
    let is_bits = match &item {
        Item::Variable(variable) => variable.is_bitfield(),
        Item::Register(_, field) => field.is_some(),
        Item::Word(_) => false,
    };
    if is_bits && !has_condition {
        let message = format!("`{text}` is a bitfield, so a write to its neighbours would stop the core too");
        return Err(
            Failure::new(ErrorKind::BreakpointRefused, message).next(format!("Add the condition `{text} changes`."))
        );
    }
    match inspector.clear(&[span]).await {
        Err(failure) if failure.kind == ErrorKind::ReadRefused => {
            Err(failure.next("Watching it would read it. Stop at the line that writes it instead."))
        }
        cleared => cleared.map(|_| item),
    }
}

pub async fn value_of(runner: &mut Runner, item: &Item) -> Result<Value, Failure> {
    let readout = runner.inspector.read(&[item.span()]).await?;
    Ok(item.decode(readout.bytes(item.span()).unwrap_or_default()))
}

/// `points` are the breakpoints of `goal`.
pub async fn run_to_goal(
    runner: &mut Runner,
    goal: &Goal,
    mut points: Vec<Point>,
    mut test: Option<&mut Test>,
    end: Instant,
    progress: &mut RunProgress,
) -> Result<Ending, Failure> {
    if matches!(goal, Goal::Now) || runner.stop.reset.is_some() || runner.stop.fault.is_some() {
        return Ok(Ending::Diverted);
    }
    if let Goal::Watch(text) = goal {
        let item = watchable(&mut runner.inspector, text, test.is_some()).await?;
        points.push(runner.watch(item.span())?);
        let before = value_of(runner, &item).await?;
        test.iter_mut().for_each(|test| test.start_from(text, &before));
        progress.watched = Some((item, before));
    }
    runner.sites = goal.sites();
    runner.set_off(end).await?;
    if let Goal::Steps { step, count, lines } = goal {
        let done = progress.steps_done.insert(0);
        while *done < *count {
            match runner.step(*step, lines).await? {
                Ending::Arrived => *done += 1,
                ending => return Ok(ending),
            }
        }
        return Ok(Ending::Arrived);
    }
    let ending = runner.run_to(&points, test).await?;
    progress.point = points.iter().find(|point| point.code() == Some(runner.stop.pc())).or(points.first()).copied();
    Ok(ending)
}
