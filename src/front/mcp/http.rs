//! Serving many clients over HTTP: MCP at `/mcp`, and this program's own commands and its page beside it.

use std::convert::Infallible;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, LazyLock};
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
use super::visitor::{Presence, Visitors};
use super::{Gate, LAST_REPLIES_WAIT, gate, owner_of, relay};
use crate::front::daemon::{Backend, wire};
use crate::front::page::{self, Page};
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
    page: Arc<Page>,
    visitors: Visitors,
    mcp: StreamableHttpService<Handler, LocalSessionManager>,
}

/// Serves until the host closes, then lets go of every probe.
pub async fn serve_http(toolbox: Toolbox, listener: TcpListener, gate: Gate) {
    let (backend, connections) = (Backend::alone(toolbox.clone()), AtomicU32::new(1));
    let handler =
        move || Ok(Handler { backend: backend.clone(), connection: connections.fetch_add(1, Ordering::Relaxed) });
    let mut sessions = LocalSessionManager::default();
    sessions.session_config.keep_alive = Some(IDLE_SESSION_LIMIT);
    // The gate checks Host, for every path.
    let config = StreamableHttpServerConfig::default().disable_allowed_hosts();
    let mcp = StreamableHttpService::new(handler, Arc::new(sessions), config);
    let page = Page::new(toolbox.clone());
    let server = Arc::new(Server { toolbox: toolbox.clone(), gate, page, visitors: Visitors::default(), mcp });

    while let Some(accepted) = toolbox.host().closing.run_until_cancelled(listener.accept()).await {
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
        let (Ok(theirs), Ok(ours)) = (stream.peer_addr(), stream.local_addr()) else { return };
        // Looked up once, and only for a token that needs it.
        let user = Arc::new(LazyLock::new(move || owner_of(theirs, Some(ours))));
        let service = service_fn(move |request| {
            let (server, user) = (self.clone(), user.clone());
            async move { Ok::<_, Infallible>(server.answer(request, move || **user).await) }
        });
        // With a timer, a connection that sends no request is dropped.
        let connection = http1::Builder::new().timer(TokioTimer::new()).serve_connection(TokioIo::new(stream), service);
        let _ = connection.with_upgrades().await;
    }

    async fn answer(&self, request: Request<Incoming>, user: impl FnOnce() -> Option<u32>) -> Response {
        if let Err(refusal) = self.gate.check_site(request.headers()) {
            return refused(refusal);
        }
        // The page has keys of its own, which open nothing else.
        if page::has(request.uri().path()) {
            let key = gate::bearer(request.headers()).map(str::to_owned);
            return self.page.answer(request, key).await.map(BodyExt::boxed);
        }
        if let Err(refusal) = self.gate.check_token(request.headers(), user) {
            return refused(refusal);
        }
        match (request.method(), request.uri().path()) {
            (_, MCP_PATH) => self.answer_mcp(request).await,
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
            (&Method::POST, wire::PAGE_CODE_PATH) => match self.page.new_code() {
                Ok(code) => plain(StatusCode::OK, code + "\n"),
                Err(error) => plain(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()),
            },
            (&Method::POST, wire::STOP_PATH) => {
                self.toolbox.host().closing.cancel();
                plain(StatusCode::ACCEPTED, "")
            }
            _ => plain(StatusCode::NOT_FOUND, "MCP is served at /mcp."),
        }
    }

    async fn answer_mcp(&self, mut request: Request<Incoming>) -> Response {
        let session = request.headers().get("mcp-session-id").and_then(|id| id.to_str().ok());
        if request.method() == Method::DELETE {
            self.visitors.dismiss(session);
        }
        let watched_for = (request.method() == Method::GET).then(|| self.toolbox.host().clone());
        let (mut presence, visit) = Presence::new(self.visitors.of(session), watched_for);
        request.extensions_mut().insert(visit);
        let response = self.mcp.handle(request).await;
        if !response.status().is_success() {
            presence.unwatch();
        }
        // The body owns the presence from here on.
        let attended = move |frame| {
            let _kept = &presence;
            frame
        };
        response.map(|body| body.map_frame(attended).boxed())
    }
}

fn refused((status, why): gate::Refusal) -> Response {
    let mut refusal = plain(status, why);
    if status == StatusCode::UNAUTHORIZED {
        refusal.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    refusal
}

fn plain(status: StatusCode, text: impl Into<Bytes>) -> Response {
    let mut response = Response::new(Full::new(text.into()).boxed());
    *response.status_mut() = status;
    response
}
