//! Serving many clients over HTTP: MCP at `/mcp`, and this program's own commands beside it.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::header::{CONNECTION, HeaderValue, UPGRADE, WWW_AUTHENTICATE};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::sleep;

use super::handler::Handler;
use super::{Gate, LAST_REPLIES_WAIT, relay};
use crate::sharing::{Backend, wire};
use crate::tools::Toolbox;

pub const MCP_PATH: &str = "/mcp";
/// An agent may rest overnight, and not every client opens a new session when its own has gone.
const IDLE_SESSION_LIMIT: Duration = Duration::from_secs(24 * 3600);
/// For a lack of file handles to pass.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

type Response = hyper::Response<BoxBody<Bytes, Infallible>>;

struct Server {
    toolbox: Toolbox,
    gate: Gate,
    mcp: StreamableHttpService<Handler, LocalSessionManager>,
}

/// Serves until the station closes, then lets go of every probe.
pub async fn serve_http(toolbox: Toolbox, listener: TcpListener, gate: Gate) {
    let (backend, connections) = (Backend::alone(toolbox.clone()), AtomicU32::new(1));
    let handler =
        move || Ok(Handler { backend: backend.clone(), connection: connections.fetch_add(1, Ordering::Relaxed) });
    let mut sessions = LocalSessionManager::default();
    sessions.session_config.keep_alive = Some(IDLE_SESSION_LIMIT);
    // The gate checks Host, for every path.
    let config = StreamableHttpServerConfig::default().disable_allowed_hosts();
    let mcp = StreamableHttpService::new(handler, Arc::new(sessions), config);
    let server = Arc::new(Server { toolbox: toolbox.clone(), gate, mcp });

    while let Some(accepted) = toolbox.station().closing.run_until_cancelled(listener.accept()).await {
        match accepted {
            Ok((stream, _)) => drop(tokio::spawn(server.clone().attend(stream))),
            Err(_) => sleep(ACCEPT_PAUSE).await,
        }
    }
    toolbox.close().await;
    sleep(LAST_REPLIES_WAIT).await;
}

impl Server {
    async fn attend(self: Arc<Self>, stream: TcpStream) {
        let _ = stream.set_nodelay(true);
        let service = service_fn(move |request| {
            let server = self.clone();
            async move { Ok::<_, Infallible>(server.answer(request).await) }
        });
        // With a timer, a connection that sends no request is dropped.
        let connection = http1::Builder::new().timer(TokioTimer::new()).serve_connection(TokioIo::new(stream), service);
        let _ = connection.with_upgrades().await;
    }

    async fn answer(&self, request: Request<Incoming>) -> Response {
        if let Err((status, why)) = self.gate.check(request.headers()) {
            let mut refusal = plain(status, why);
            if status == StatusCode::UNAUTHORIZED {
                refusal.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
            }
            return refusal;
        }
        match (request.method(), request.uri().path()) {
            (_, MCP_PATH) => self.mcp.handle(request).await,
            (&Method::POST, wire::CALL_PATH)
                if request.headers().get(UPGRADE).is_some_and(|to| to == wire::PROTOCOL) =>
            {
                let toolbox = self.toolbox.clone();
                tokio::spawn(async move {
                    if let Ok(upgraded) = hyper::upgrade::on(request).await {
                        let _ = relay::serve(&toolbox, TokioIo::new(upgraded)).await;
                    }
                });
                let mut consent = plain(StatusCode::SWITCHING_PROTOCOLS, "");
                consent.headers_mut().insert(CONNECTION, HeaderValue::from_static("upgrade"));
                consent.headers_mut().insert(UPGRADE, HeaderValue::from_static(wire::PROTOCOL));
                consent
            }
            (&Method::POST, wire::STOP_PATH) => {
                self.toolbox.station().closing.cancel();
                plain(StatusCode::ACCEPTED, "")
            }
            _ => plain(StatusCode::NOT_FOUND, "MCP is served at /mcp."),
        }
    }
}

fn plain(status: StatusCode, text: &'static str) -> Response {
    let mut response = Response::new(Full::from(text).boxed());
    *response.status_mut() = status;
    response
}
