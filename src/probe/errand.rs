//! One call, as the probe layer sees it: who asked, how long it may take, and its journal.

use std::borrow::Cow;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::OwnedMutexGuard;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use super::Journal;
use super::lease::ProbeState;
use crate::base::{ErrorKind, Failure, locked};

/// Clients give up after 60 s, and cleaning up takes a little.
const CALL_BUDGET: Duration = Duration::from_secs(45);
const CLEANUP_BUDGET: Duration = Duration::from_secs(3);
const PROGRESS_INTERVAL: Duration = Duration::from_millis(500);

/// How far a long call has got. `done` only ever grows, and stays below 1.
#[derive(Debug, Clone)]
pub struct Progress {
    pub done: f64,
    pub doing: Cow<'static, str>,
}

type ProgressSink = Box<dyn Fn(Progress) + Send + Sync>;

pub struct Errand {
    pub caller: String,
    pub journal: Arc<Journal>,
    /// The caller repeats this call for as long as it runs, as `monitor` does.
    pub follows: bool,
    /// No transcript is saved of its launches from here on.
    pub(super) is_unrecorded: AtomicBool,
    cancel: CancellationToken,
    deadline: Mutex<Instant>,
    progress: Option<ProgressSink>,
    done: Mutex<f64>,
    /// The probes that the call has finished with, kept from others until they are tidied.
    pub(super) returned: Mutex<Vec<OwnedMutexGuard<ProbeState>>>,
}

impl Errand {
    pub fn new(caller: impl Into<String>, cancel: CancellationToken) -> Self {
        Self {
            caller: caller.into(),
            journal: Arc::default(),
            follows: false,
            is_unrecorded: AtomicBool::new(false),
            cancel,
            deadline: Mutex::new(Instant::now() + CALL_BUDGET),
            progress: None,
            done: Mutex::default(),
            returned: Mutex::default(),
        }
    }

    #[must_use]
    pub fn reporting_to(mut self, sink: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        self.progress = Some(Box::new(sink));
        self
    }

    #[must_use]
    pub fn following(self, follows: bool) -> Self {
        Self { follows, ..self }
    }

    pub fn cancel(&self) {
        self.cancel.cancel();
    }

    pub async fn cancelled(&self) {
        self.cancel.cancelled().await;
    }

    /// Passes on the progress of a call that runs elsewhere.
    pub fn report(&self, progress: Progress) {
        if let Some(sink) = &self.progress {
            sink(progress);
        }
    }

    /// Shares the journal, but outlasts a cancellation.
    pub(super) fn for_cleanup(&self) -> Self {
        let errand = Self {
            journal: self.journal.clone(),
            follows: self.follows,
            ..Self::new(&self.caller, CancellationToken::new())
        };
        *locked(&errand.deadline) = Instant::now() + CLEANUP_BUDGET;
        errand
    }

    /// Adds time that the caller asked to be spent.
    pub fn allow(&self, more: Duration) {
        *locked(&self.deadline) += more;
    }

    pub(super) fn time_left(&self) -> Duration {
        locked(&self.deadline).saturating_duration_since(Instant::now())
    }

    pub fn check_cancelled(&self) -> Result<(), Failure> {
        if self.cancel.is_cancelled() { Err(Failure::cancelled()) } else { Ok(()) }
    }

    /// Waits for `work`, for at most `limit`. `None` if that or the call's own time ran out.
    pub(super) async fn within<T>(&self, limit: Duration, work: impl Future<Output = T>) -> Result<Option<T>, Failure> {
        let end = Instant::now() + limit.min(self.time_left());
        tokio::select! {
            biased;
            () = self.cancel.cancelled() => Err(Failure::cancelled()),
            outcome = work => Ok(Some(outcome)),
            () = sleep_until(end) => Ok(None),
        }
    }

    /// As [`Self::within`], where running out of time is the fault of the program `tool`.
    pub(super) async fn answer_from<T>(
        &self,
        tool: &str,
        limit: Duration,
        work: impl Future<Output = T>,
    ) -> Result<T, Failure> {
        let started = Instant::now();
        self.within(limit, work).await?.ok_or_else(|| {
            Failure::new(
                ErrorKind::Timeout,
                format!("{tool} gave no answer in {:.0} s", started.elapsed().as_secs_f64()),
            )
            .next("Call again. If it lasts, replug the probe.")
        })
    }

    pub async fn pause(&self, length: Duration) -> Result<(), Failure> {
        self.within(length, std::future::pending::<()>()).await.map(drop)
    }

    /// Reports progress towards `until` while `work` runs. ST's tools give no figure of their own.
    pub async fn stage<T>(&self, doing: &'static str, until: f64, work: impl Future<Output = T>) -> T {
        let Some(sink) = &self.progress else { return work.await };
        let tick = async {
            loop {
                let done = {
                    let mut done = locked(&self.done);
                    *done += (until - *done).max(0.0) / 16.0;
                    *done
                };
                sink(Progress { done, doing: doing.into() });
                sleep(PROGRESS_INTERVAL).await;
            }
        };
        let outcome = tokio::select! {
            biased;
            never = tick => never,
            outcome = work => outcome,
        };
        *locked(&self.done) = until;
        outcome
    }
}
