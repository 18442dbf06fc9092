//! The daemon's end of the [wire](crate::front::daemon::wire): one call for `call`, `monitor` or a stdio server.

use std::io;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, BufReader};
use tokio::time::sleep;

use super::call_log::{Entry, one_line};
use crate::front::daemon::wire::{self, HEARTBEAT, Message, Order};
use crate::tools::{Effect, Toolbox};

/// As for a line on standard input.
const ORDER_LIMIT: u64 = 16 << 20;

pub async fn serve(toolbox: &Toolbox, connection: impl AsyncRead + AsyncWrite) -> io::Result<()> {
    let (reader, mut writer) = tokio::io::split(connection);
    let mut lines = BufReader::new(reader.take(ORDER_LIMIT)).lines();
    let order: Order = serde_json::from_str(&lines.next_line().await?.unwrap_or_default())?;
    let tool = toolbox.find_for_command(&order.tool).map_err(io::Error::other)?;
    let caller = one_line(&order.caller, 200);
    let entry = (!order.is_poll || tool.effect == Effect::Destructive)
        .then(|| Entry::new(&caller, tool.name, &order.arguments));

    let (reports, mut progress) = tokio::sync::mpsc::unbounded_channel();
    let (call, mut printed) = toolbox
        .new_call(&caller)
        .of_client(one_line(&order.client, 200))
        .following(order.follows)
        .reporting_to(move |report| reports.send(report).unwrap_or_default())
        .printing();
    let call = Arc::new(call);
    let mut work = std::pin::pin!(toolbox.call(tool, order.arguments, call.clone()));
    let mut is_cancelled = false;
    let outcome = loop {
        let message = tokio::select! {
            biased;
            Some(report) = progress.recv() => Message::Progress { done: report.done, doing: report.doing.into() },
            Some(piece) = printed.recv() => Message::Printed(piece),
            outcome = &mut work => break outcome,
            _ = lines.next_line(), if !is_cancelled => {
                is_cancelled = true;
                call.cancel();
                continue;
            }
            () = sleep(HEARTBEAT) => Message::Alive,
        };
        // A client that has gone is noticed by the read, and its call is still logged.
        let _ = wire::send(&mut writer, &message).await;
    };
    entry.iter().for_each(|entry| entry.write(outcome.status()));
    let png_base64 = outcome.picture().map(|png| BASE64_STANDARD.encode(png));
    wire::send(&mut writer, &Message::Result { fields: outcome.into_fields(), png_base64 }).await
}
