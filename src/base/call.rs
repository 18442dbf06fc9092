//! One call in progress: who asked, how long it may take, and whether it is still wanted.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use super::{ErrorKind, Failure, locked};

/// Clients give up after 60 s, and cleaning up takes a little.
const CALL_BUDGET: Duration = Duration::from_secs(45);
const CLEANUP_BUDGET: Duration = Duration::from_secs(3);
const PIECES_QUEUED: usize = 8;
const PROGRESS_INTERVAL: Duration = Duration::from_millis(500);

/// How far a long call has got. `done` only ever grows, and stays below 1.
#[derive(Debug, Clone)]
pub struct Progress {
    pub done: f64,
    pub doing: Cow<'static, str>,
}

/// What a call passes on while it runs, for a terminal.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Printed {
    /// By the program on the target.
    Output(String),
    /// By us.
    Note(String),
}

type ProgressSink = Box<dyn Fn(Progress) + Send + Sync>;

/// What a remark is about. Any layer can leave one for the caller, in a sentence that no code reads.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topic {
    AssumedAccessPort,
    ElfChanged,
    ElfNotKept,
    ElfRecalled,
    HoldEnded,
    NotRecorded,
    ReleasedByAnother,
    ReleasedFirst,
    ResetToGetIn,
    SplitBatches,
    TookOver,
}

pub struct Call {
    /// The client and its request, for people to read.
    pub caller: String,
    /// The same for all calls of one client. Held stops and places in a stream go by it.
    pub client: String,
    /// The caller repeats this call for as long as it runs, as `monitor` does.
    pub follows: bool,
    /// The person asked for it on the page, so their pause does not stop it.
    pub is_from_page: bool,
    remarks: Arc<Mutex<BTreeMap<Topic, String>>>,
    cancel: CancellationToken,
    deadline: Mutex<Instant>,
    progress: Option<ProgressSink>,
    printer: Option<mpsc::Sender<Printed>>,
    done: Mutex<f64>,
}

impl Call {
    pub fn new(caller: impl Into<String>, cancel: CancellationToken) -> Self {
        let caller = caller.into();
        Self {
            client: caller.clone(),
            caller,
            follows: false,
            is_from_page: false,
            remarks: Arc::default(),
            cancel,
            deadline: Mutex::new(Instant::now() + CALL_BUDGET),
            progress: None,
            printer: None,
            done: Mutex::default(),
        }
    }

    #[must_use]
    pub fn of_client(self, client: String) -> Self {
        Self { client, ..self }
    }

    #[must_use]
    pub fn reporting_to(mut self, sink: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        self.progress = Some(Box::new(sink));
        self
    }

    /// The call waits while the receiver is behind, so nothing piles up.
    pub fn printing(self) -> (Self, mpsc::Receiver<Printed>) {
        let (printer, printed) = mpsc::channel(PIECES_QUEUED);
        (Self { printer: Some(printer), ..self }, printed)
    }

    pub async fn print(&self, printed: Printed) {
        let Some(printer) = &self.printer else { return };
        tokio::select! {
            biased;
            _ = printer.send(printed) => {}
            () = self.cancelled() => {}
        }
    }

    #[must_use]
    pub fn following(self, follows: bool) -> Self {
        Self { follows, ..self }
    }

    #[must_use]
    pub fn for_page(self, is_from_page: bool) -> Self {
        Self { is_from_page, ..self }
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

    /// The same call with a little time of its own, which outlasts a cancellation.
    pub fn for_cleanup(&self) -> Self {
        Self {
            client: self.client.clone(),
            follows: self.follows,
            is_from_page: self.is_from_page,
            remarks: self.remarks.clone(),
            deadline: Mutex::new(Instant::now() + CLEANUP_BUDGET),
            ..Self::new(&self.caller, CancellationToken::new())
        }
    }

    pub fn remark(&self, topic: Topic, sentence: impl Into<String>) {
        locked(&self.remarks).insert(topic, sentence.into());
    }

    pub fn withdraw_remark(&self, topic: Topic) {
        locked(&self.remarks).remove(&topic);
    }

    pub fn remark_on(&self, topic: Topic) -> Option<String> {
        locked(&self.remarks).get(&topic).cloned()
    }

    /// Adds time that the caller asked to be spent.
    pub fn allow(&self, more: Duration) {
        *locked(&self.deadline) += more;
    }

    /// Gives the usual time afresh, for work that keeps a limit of its own.
    pub fn renew(&self) {
        self.allow(CALL_BUDGET.saturating_sub(self.time_left()));
    }

    pub fn time_left(&self) -> Duration {
        locked(&self.deadline).saturating_duration_since(Instant::now())
    }

    pub fn check_cancelled(&self) -> Result<(), Failure> {
        if self.cancel.is_cancelled() { Err(Failure::cancelled()) } else { Ok(()) }
    }

    /// Waits for `work`, for at most `limit`. `None` if that or the call's own time ran out.
    pub async fn within<T>(&self, limit: Duration, work: impl Future<Output = T>) -> Result<Option<T>, Failure> {
        let end = Instant::now() + limit.min(self.time_left());
        tokio::select! {
            biased;
            () = self.cancel.cancelled() => Err(Failure::cancelled()),
            outcome = work => Ok(Some(outcome)),
            () = sleep_until(end) => Ok(None),
        }
    }

    /// As [`Self::within`], where running out of time is the fault of the program `tool`.
    pub async fn answer_from<T>(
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

    /// Reports progress towards `until` while `work` runs. The engine gives no figure of its own.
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
