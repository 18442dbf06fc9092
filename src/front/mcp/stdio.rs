//! Serving one client on standard input and output.

use std::pin::Pin;
use std::task::{Context, Poll};

use rmcp::ServiceExt;
use tokio::io::{AsyncRead, ReadBuf, Stdin};
use tokio_util::sync::CancellationToken;

use super::LAST_REPLIES_WAIT;
use super::handler::Handler;
use crate::front::daemon::Backend;
use crate::tools::Toolbox;

/// Serves until standard input ends or the host closes, then lets go of every probe.
pub async fn serve_stdio(toolbox: Toolbox) {
    let closing = toolbox.host().closing.clone();
    let input = ClosingInput { stdin: tokio::io::stdin(), closing: closing.clone() };
    let handler = Handler { backend: Backend::following(toolbox.clone()), connection: 1 };
    let mut serving = tokio::spawn(async move {
        if let Ok(service) = handler.serve((input, tokio::io::stdout())).await {
            let _ = service.waiting().await;
        }
    });
    let ended = tokio::select! {
        _ = &mut serving => true,
        () = closing.cancelled() => false,
    };
    toolbox.close().await;
    if !ended {
        let _ = tokio::time::timeout(LAST_REPLIES_WAIT, serving).await;
    }
}

/// rmcp lets calls run on after the input ends, but clients kill us within four seconds of that.
struct ClosingInput {
    stdin: Stdin,
    closing: CancellationToken,
}

impl AsyncRead for ClosingInput {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<std::io::Result<()>> {
        let room = buffer.remaining();
        let outcome = Pin::new(&mut self.stdin).poll_read(context, buffer);
        if outcome.is_ready() && room > 0 && buffer.remaining() == room {
            self.closing.cancel();
        }
        outcome
    }
}
