//! Using a port that another process of ours has open, and taking it over when that one lets go.

use std::collections::VecDeque;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::select_ok;
use tokio::sync::broadcast::Receiver;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::peers::{self, Message};
use super::port_host::{PortState, ToGuest, ToHost, Welcome};
use super::port_reader::{IDLE_LIMIT, unwritable};
use super::stream::{Event, Sender};
use super::{Line, Ports, Speed, Tuning, serial};
use crate::base::local_socket::Connection;
use crate::base::{ErrorKind, Failure, locked};

/// A host answers at once, unless it has been suspended.
const ANSWER_LIMIT: Duration = Duration::from_secs(5);
const IDLE_CHECK: Duration = Duration::from_secs(10);
/// The sender of all that comes from the host.
const HOST: Sender = Some(u32::MAX);

type Receipt = oneshot::Sender<Result<usize, String>>;

enum Order {
    Write(Vec<u8>, Receipt),
    CatchUp(u64),
}

struct Status {
    port: PortState,
    used: Instant,
    catch_ups: u64,
}

/// A handle on the task that copies the host's stream into ours.
#[derive(Clone)]
pub(super) struct Guest {
    pub path: String,
    status: Arc<Mutex<Status>>,
    orders: mpsc::UnboundedSender<Order>,
    /// Its sender goes when the task has ended.
    caught_up: watch::Receiver<u64>,
    leaving: CancellationToken,
}

struct Visit {
    guest: Guest,
    line: Arc<Line>,
    connection: Connection,
    events: Receiver<(Sender, Event)>,
    orders: mpsc::UnboundedReceiver<Order>,
    caught_up: watch::Sender<u64>,
    receipts: VecDeque<Receipt>,
}

impl Guest {
    /// `None` if no process of ours has the port.
    pub async fn join(
        ports: &Arc<Ports>,
        line: &Arc<Line>,
        path: &str,
        speed: Speed,
        tuning: Tuning,
    ) -> Result<Option<Self>, Failure> {
        let wanted = (!tuning.only_watches).then_some(speed);
        let request = &Message::Join { device: serial::resolved(path), tuning, wanted };
        let ask = |peer: PathBuf| {
            Box::pin(async move { peers::ask::<Welcome>(&peer, request).await.map(|met| (peers::name_of(&peer), met)) })
        };
        let asks: Vec<_> = ports.other_peers().into_iter().map(ask).collect();
        if asks.is_empty() {
            return Ok(None);
        }
        let unavailable = |why| Failure::new(ErrorKind::PortUnavailable, format!("cannot share {path}: {why}"));
        let (host, (welcome, connection)) = match timeout(ANSWER_LIMIT, select_ok(asks)).await {
            Ok(Ok((met, _))) => met,
            Ok(Err(_)) => return Ok(None),
            Err(_) => {
                return Err(unavailable("it is taken, and another stlink-witness does not answer".into())
                    .next("Resume or end that process, or close any other program that has the port."));
            }
        };
        let port = welcome.map_err(|why| unavailable(why).next("Check that it takes this baud rate and framing."))?;
        line.stream.mark(&format!("opened at {}, shared with {host}", port.speed));

        let ((order, orders), (report, caught_up)) = (mpsc::unbounded_channel(), watch::channel(0));
        let status = Arc::new(Mutex::new(Status { port, used: Instant::now(), catch_ups: 0 }));
        let guest = Self { path: path.into(), status, orders: order, caught_up, leaving: CancellationToken::new() };
        let (events, receipts) = (line.stream.events(), VecDeque::new());
        let visit =
            Visit { guest: guest.clone(), line: line.clone(), connection, events, orders, caught_up: report, receipts };
        tokio::spawn(visit.run(ports.clone(), host));
        Ok(Some(guest))
    }

    pub fn state(&self) -> PortState {
        locked(&self.status).port.clone()
    }

    pub fn is_running(&self) -> bool {
        !self.leaving.is_cancelled()
    }

    pub fn touch(&self) {
        locked(&self.status).used = Instant::now();
    }

    pub async fn close(mut self) {
        self.leaving.cancel();
        let _ = self.caught_up.wait_for(|_| false).await;
    }

    /// False if the visit ended first.
    pub async fn catch_up(mut self) -> bool {
        let number = {
            let mut status = locked(&self.status);
            status.catch_ups += 1;
            status.catch_ups
        };
        let _ = self.orders.send(Order::CatchUp(number));
        self.caught_up.wait_for(|&done| done >= number).await.is_ok()
    }

    pub async fn write(&self, bytes: Vec<u8>) -> Result<usize, Failure> {
        let (receipt, written) = oneshot::channel();
        let _ = self.orders.send(Order::Write(bytes, receipt));
        match timeout(ANSWER_LIMIT, written).await {
            Ok(Ok(written)) => written.map_err(|why| unwritable(&why)),
            _ => Err(unwritable("the process that shares it did not say whether it sent the bytes")),
        }
    }
}

impl Visit {
    // Boxed, as taking over can mean joining another host, which starts this anew.
    fn run(mut self, ports: Arc<Ports>, host: String) -> std::pin::Pin<Box<dyn Future<Output = ()> + Send>> {
        Box::pin(async move {
            let (leaving, stream) = (self.guest.leaving.clone(), self.line.stream.clone());
            let mut why = "it was closed".to_owned();
            if let Some(Err(_)) = leaving.run_until_cancelled(self.copy()).await {
                stream.mark(&format!("gap: {host} stopped sharing the port"));
                let taken = ports.take_over_port(&self.line, &self.guest.path, self.guest.state().speed);
                match leaving.run_until_cancelled(taken).await {
                    Some(Ok(())) => return,
                    Some(Err(failure)) => why = failure.message,
                    None => {}
                }
            }
            // A command may end just after its reset, which the host must still hear of.
            let _ = timeout(ANSWER_LIMIT, self.pass_on_events()).await;
            leaving.cancel();
            locked(&self.guest.status).port.away = Some(why);
            stream.mark("gap: the port was closed");
        })
    }

    /// Until it is idle, or with an error when the host has gone.
    async fn copy(&mut self) -> io::Result<()> {
        while locked(&self.guest.status).used.elapsed() < IDLE_LIMIT || self.line.stream.is_saving() {
            tokio::select! {
                event = self.events.recv() => self.pass_on(event.ok()).await?,
                Some(order) = self.orders.recv() => {
                    // What is typed is announced before it is written.
                    self.pass_on_events().await?;
                    let request = match order {
                        Order::CatchUp(number) => ToHost::CatchUp(number),
                        Order::Write(bytes, receipt) => {
                            self.receipts.push_back(receipt);
                            ToHost::Write(bytes)
                        }
                    };
                    self.connection.send(&request).await?;
                }
                message = self.connection.receive() => match message? {
                    ToGuest::Event(event) => self.line.stream.apply(HOST, event),
                    ToGuest::State(port) => locked(&self.guest.status).port = port,
                    ToGuest::CaughtUp(number) => drop(self.caught_up.send_replace(number)),
                    ToGuest::Written(written) => drop(self.receipts.pop_front().map(|receipt| receipt.send(written))),
                },
                () = tokio::time::sleep(IDLE_CHECK) => {}
            }
        }
        Ok(())
    }

    async fn pass_on(&mut self, event: Option<(Sender, Event)>) -> io::Result<()> {
        match event {
            Some((None, event @ (Event::Start(_) | Event::Typed(_)))) => {
                self.connection.send(&ToHost::Event(event)).await
            }
            _ => Ok(()),
        }
    }

    async fn pass_on_events(&mut self) -> io::Result<()> {
        for _ in 0..self.events.len() {
            let event = self.events.try_recv().ok();
            self.pass_on(event).await?;
        }
        Ok(())
    }
}
