//! Whether a kernel still schedules: its tick may have stopped, or an interrupt may never end.

use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::Source;
use crate::base::{Failure, Span};
use crate::cortexm::{CoreState, Exception};
use crate::program::rtos::Kernel;
use crate::session::Readout;
use crate::verify::Verdict;

/// Over a tick at 100 Hz, so that most kernels show progress between two readings.
const BETWEEN_READINGS: Duration = Duration::from_millis(15);
/// How long nothing has to change before that is reported.
const WATCH: Duration = Duration::from_millis(500);
const LEAST_READINGS: usize = 4;

/// What held at every reading for half a second or more. One of the first two is set.
#[derive(Debug, Clone, Copy)]
pub struct Stall {
    /// The core was in this handler.
    pub handler: Option<Exception>,
    pub tick_stopped: bool,
    /// SysTick was pending, so something keeps it out.
    pub tick_held_back: bool,
    pub watched: Duration,
}

/// What all readings so far have in common.
pub(super) struct Watch {
    counter: Option<Span>,
    is_tickless: bool,
    /// The count at the first reading, until it is seen to change.
    tick: Option<Vec<u8>>,
    handler: Option<Exception>,
    tick_held_back: bool,
    readings: usize,
    first: Instant,
    latest: Instant,
}

impl Watch {
    pub fn begin(kernel: &dyn Kernel, inspector: &Source, readout: &Readout) -> Self {
        let (counter, now) = (kernel.tick(), Instant::now());
        let mut watch = Self {
            counter,
            is_tickless: kernel.is_tickless(),
            tick: counter.and_then(|span| readout.bytes(span)).map(<[u8]>::to_vec),
            handler: readout.look.constant_handler().filter(|&handler| Some(handler) != kernel.idles_in()),
            tick_held_back: true,
            readings: 0,
            first: now,
            latest: now,
        };
        watch.add(inspector, readout);
        watch
    }

    pub fn add(&mut self, inspector: &Source, readout: &Readout) {
        let look = &readout.look;
        // A halt stops the tick too, and a sleeping core can give zeros for the count.
        let runs = !look.was_ever(CoreState::Halted) && !look.was_ever(CoreState::LockedUp);
        let counter = self.counter.filter(|&span| runs && inspector.believes(readout, &[span]).is_verified());
        self.tick.take_if(|tick| counter.and_then(|span| readout.bytes(span)) != Some(tick));
        self.handler.take_if(|handler| !runs || look.constant_handler() != Some(*handler));
        self.tick_held_back &= look.held_back == Some(Exception::SYSTICK);
        (self.readings, self.latest) = (self.readings + 1, Instant::now());
    }

    /// Waits until another reading can show progress, if none has yet.
    pub async fn pause(&self) {
        if self.suspected().is_some() {
            sleep_until(self.latest + BETWEEN_READINGS * self.readings.min(8) as u32).await;
        }
    }

    /// Reads on for as long as there is no sign of progress. The verdict is that on the last reading.
    pub async fn conclude(mut self, inspector: &mut Source) -> Result<Option<(Stall, Verdict)>, Failure> {
        let spans: Vec<Span> = self.counter.into_iter().collect();
        while self.suspected().is_some() {
            self.pause().await;
            let is_last = self.first.elapsed() >= WATCH && self.readings >= LEAST_READINGS;
            let readout = inspector.read(&spans).await?;
            self.add(inspector, &readout);
            if is_last {
                return Ok(self.suspected().map(|stall| (stall, inspector.believes(&readout, &spans))));
            }
        }
        Ok(None)
    }

    fn suspected(&self) -> Option<Stall> {
        let (handler, tick_held_back) = (self.handler, self.tick_held_back);
        let tick_stopped = self.tick.is_some() && (!self.is_tickless || tick_held_back);
        let stall = Stall { handler, tick_stopped, tick_held_back, watched: self.latest - self.first };
        (handler.is_some() || tick_stopped).then_some(stall)
    }
}

impl Stall {
    /// `handler` is the name of [`Self::handler`].
    pub(super) fn describe(&self, handler: Option<String>) -> String {
        let seconds = self.watched.as_secs_f64();
        match handler {
            Some(handler) => format!(
                "The core is stuck in an interrupt: it was in the {handler} handler at every reading for \
                 {seconds:.1} s{}. core_registers says where.",
                if self.tick_stopped { ", and the tick has stopped" } else { "" }
            ),
            None => format!(
                "The tick has stopped: it stood still for {seconds:.1} s. {}",
                match self.tick_held_back {
                    true => "SysTick is pending and is not taken, so interrupts are likely masked.",
                    false => "Its timer may be off, its handler may not call the kernel, or the scheduler is locked.",
                }
            ),
        }
    }
}
