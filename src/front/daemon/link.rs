//! The client's end of the [wire](super::wire).

use std::io;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::time::{sleep, timeout};

use super::Daemon;
use super::wire::{self, Message, Order};
use crate::base::settings::Settings;
use crate::base::{Call, ErrorKind, Failure, Progress};

use crate::tools::Outcome;

const OPENING_LIMIT: Duration = Duration::from_secs(10);
const SILENCE_LIMIT: Duration = Duration::from_secs(30);
/// Longer than a daemon allows itself for winding up.
const ENDING_LIMIT: Duration = Duration::from_secs(20);
const ENDING_POLL: Duration = Duration::from_millis(10);

struct Link {
    lines: Lines<BufReader<OwnedReadHalf>>,
    writer: OwnedWriteHalf,
}

impl Link {
    /// Makes a request, and reads the head of an answer that must have `status`.
    async fn open(daemon: &Daemon, path: &str, status: &str) -> Result<Self, Failure> {
        let (address, token, protocol) = (daemon.record.address, &daemon.record.key, wire::PROTOCOL);
        let opening = async {
            let stream = TcpStream::connect(address).await?;
            stream.set_nodelay(true)?;
            let (reader, writer) = stream.into_split();
            let mut link = Self { lines: BufReader::new(reader).lines(), writer };
            let head = format!(
                "POST {path} HTTP/1.1\r\nHost: {address}\r\nAuthorization: Bearer {token}\r\n\
                 Connection: upgrade\r\nUpgrade: {protocol}\r\nContent-Length: 0\r\n\r\n"
            );
            link.writer.write_all(head.as_bytes()).await?;
            let answer = link.line().await?;
            if answer.split(' ').nth(1) != Some(status) {
                return Err(io::Error::other(format!("it answered {answer:.80}")));
            }
            while !link.line().await?.is_empty() {}
            Ok(link)
        };
        within(OPENING_LIMIT, opening).await.map_err(|error| {
            let pid = daemon.record.pid;
            Failure::new(ErrorKind::NoDaemon, format!("the daemon at {address} cannot be reached: {error}"))
                .next(format!("Nothing was done. Try again; if it lasts, end process {pid}."))
        })
    }

    async fn line(&mut self) -> io::Result<String> {
        self.lines.next_line().await?.ok_or_else(|| io::Error::other("it closed the connection"))
    }

    async fn converse(&mut self, order: &Order, call: &Call) -> io::Result<Outcome> {
        within(SILENCE_LIMIT, wire::send(&mut self.writer, order)).await?;
        let mut is_cancelled = false;
        loop {
            let line = tokio::select! {
                line = within(SILENCE_LIMIT, self.line()) => line?,
                () = call.cancelled(), if !is_cancelled => {
                    is_cancelled = true;
                    // The result may be here already, from a daemon that has closed its end.
                    let _ = self.writer.shutdown().await;
                    continue;
                }
            };
            match serde_json::from_str(&line)? {
                Message::Alive => {}
                Message::Progress { done, doing } => call.report(Progress { done, doing: doing.into() }),
                Message::Printed(printed) => call.print(printed).await,
                Message::Result { fields, png_base64 } => {
                    let picture = png_base64.and_then(|text| BASE64_STANDARD.decode(text).ok());
                    return Outcome::relayed(fields, picture).ok_or_else(|| io::Error::other("it gave no status"));
                }
            }
        }
    }
}

async fn within<T>(limit: Duration, work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    timeout(limit, work).await.unwrap_or_else(|_| Err(io::Error::other(format!("no answer in {} s", limit.as_secs()))))
}

/// A call that was handed over is never made again, here or there: it may have written flash.
pub(super) async fn call(daemon: &Daemon, order: &Order, call: &Call, is_simulated: impl Fn() -> bool) -> Outcome {
    let opened = tokio::select! {
        biased;
        () = call.cancelled() => Err(Failure::cancelled()),
        link = Link::open(daemon, wire::CALL_PATH, "101") => link,
    };
    match opened {
        Ok(mut link) => link.converse(order, call).await.unwrap_or_else(|error| {
            Outcome::lost(
                &order.tool,
                format!("the daemon (process {}) was lost during the call: {error}", daemon.record.pid),
                is_simulated(),
            )
        }),
        Err(failure) => Outcome::refused(failure, is_simulated()),
    }
}

/// What lets one browser into the daemon's page.
pub async fn page_code(daemon: &Daemon) -> Result<String, String> {
    let mut link = Link::open(daemon, wire::PAGE_CODE_PATH, "200").await.map_err(|failure| failure.message)?;
    within(OPENING_LIMIT, link.line()).await.map_err(|error| format!("the daemon gave no link: {error}"))
}

/// Asks the daemon to end, and waits until it has.
pub async fn stop(daemon: &Daemon, settings: &Settings) -> Result<(), String> {
    Link::open(daemon, wire::STOP_PATH, "202").await.map_err(|failure| failure.to_string())?;
    let ended = async {
        while Daemon::find(settings).is_ok_and(|found| found.is_some_and(|found| found.record == daemon.record)) {
            sleep(ENDING_POLL).await;
        }
    };
    let pid = daemon.record.pid;
    timeout(ENDING_LIMIT, ended).await.map_err(|_| format!("the daemon has not ended; end process {pid} yourself"))
}
