//! Noticing that an HTTP client has died, so that its call ends and no core stays held for it.

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use crate::base::locked;
use crate::session::{Host, release};

/// How long a client has to open its stream of events again, or to end its session in good order.
const RETURN_WAIT: Duration = Duration::from_secs(5);

/// A session, or a request that has none.
#[derive(Default)]
pub struct Visitor {
    /// Those of its calls that may be holding a probe.
    callers: Mutex<BTreeSet<String>>,
    open_requests: AtomicUsize,
}

impl Visitor {
    pub fn note_call(&self, host: &Host, caller: &str) {
        let holders: Vec<String> = host.known_probes().iter().filter_map(|serial| host.held_by(serial)).collect();
        let mut callers = locked(&self.callers);
        callers.insert(caller.to_owned());
        callers.retain(|caller| holders.contains(caller));
    }

    /// Ends its holds, unless another request shows that it is alive and gave up on only one call.
    pub async fn end_holds_if_gone(self: Arc<Self>, host: Arc<Host>) {
        if self.open_requests.load(Ordering::Relaxed) == 0 {
            let callers = std::mem::take(&mut *locked(&self.callers));
            release::end_holds_of(&host, |holder| callers.contains(holder)).await;
        }
    }
}

/// By session.
#[derive(Default)]
pub struct Visitors(Mutex<HashMap<String, Arc<Visitor>>>);

impl Visitors {
    pub fn of(&self, session: Option<&str>) -> Arc<Visitor> {
        let mut all = locked(&self.0);
        all.retain(|_, visitor| Arc::strong_count(visitor) > 1 || !locked(&visitor.callers).is_empty());
        session.map(|session| all.entry(session.to_owned()).or_default().clone()).unwrap_or_default()
    }

    /// A client that says goodbye leaves its holds on purpose, as a command does.
    pub fn dismiss(&self, session: Option<&str>) {
        locked(&self.of(session).callers).clear();
    }
}

/// Goes with a request to its handler.
#[derive(Clone)]
pub struct Visit {
    pub visitor: Arc<Visitor>,
    /// Cancelled when nobody reads the answer any more.
    pub abandoned: CancellationToken,
}

/// Lives as long as the answer is wanted: the server drops it when the connection closes.
pub struct Presence {
    visit: Visit,
    /// Set for a session's stream of events, which a live client keeps open.
    watched_for: Option<Arc<Host>>,
}

impl Presence {
    pub fn new(visitor: Arc<Visitor>, watched_for: Option<Arc<Host>>) -> (Self, Visit) {
        visitor.open_requests.fetch_add(1, Ordering::Relaxed);
        let visit = Visit { visitor, abandoned: CancellationToken::new() };
        (Self { visit: visit.clone(), watched_for }, visit)
    }

    /// For a request that was refused, and so says nothing of the client's life.
    pub fn unwatch(&mut self) {
        self.watched_for = None;
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        let visitor = self.visit.visitor.clone();
        self.visit.abandoned.cancel();
        visitor.open_requests.fetch_sub(1, Ordering::Relaxed);
        if let Some((host, runtime)) = self.watched_for.take().zip(tokio::runtime::Handle::try_current().ok()) {
            runtime.spawn(async move {
                tokio::time::sleep(RETURN_WAIT).await;
                visitor.end_holds_if_gone(host).await;
            });
        }
    }
}
