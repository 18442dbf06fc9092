//! The page for the person who watches. The daemon serves it, and it shows what every process of the state folder does.

mod actions;
mod gather;
mod keys;
mod scene;
mod source;

pub use keys::CODE_LIFE;

use std::io;
use std::sync::{Arc, Mutex, Once};

use http_body_util::{BodyExt, Full, Limited};
use hyper::body::{Bytes, Incoming};
use hyper::header::{self, HeaderValue};
use hyper::{Method, Request, StatusCode};
use serde_json::{Value, json};
use tokio::sync::watch;

use self::keys::Keys;
use self::scene::Scene;
use crate::base::locked;
use crate::tools::Toolbox;

pub const PATH: &str = "/watch/";
const REQUEST_LIMIT: usize = 64 << 10;

/// The page can load and reach only this server, and no string can become markup or code.
/// Any site may frame it, as editors do: a frame has no key unless it was given a link of its own.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

macro_rules! assets {
    ($($kind:literal: $($name:literal)*;)*) => {
        &[$($(($name, concat!($kind, "; charset=utf-8"), include_str!(concat!("assets/", $name))),)*)*]
    };
}

/// Name, media type and text. They are the same for everyone, and so need no key.
const ASSETS: &[(&str, &str, &str)] = assets! {
    "text/html": "index.html";
    "text/css": "page.css";
    "image/svg+xml": "icon.svg";
    "text/javascript": "main.js" "backups.js" "board.js" "crash.js" "daemon.js" "dom.js" "lines.js" "plots.js"
        "terminal.js" "timeline.js";
};

type Response = hyper::Response<Full<Bytes>>;

pub struct Page {
    toolbox: Toolbox,
    keys: Mutex<Keys>,
    scene: watch::Sender<Scene>,
    /// Nothing is gathered until someone has asked for a link.
    gathering: Once,
}

pub fn has(path: &str) -> bool {
    path.starts_with(PATH)
}

impl Page {
    pub fn new(toolbox: Toolbox) -> Arc<Self> {
        Arc::new(Self { toolbox, keys: Mutex::default(), scene: watch::Sender::default(), gathering: Once::new() })
    }

    /// For a caller that has the daemon's token.
    pub fn new_code(self: &Arc<Self>) -> io::Result<String> {
        self.gathering.call_once(|| drop(tokio::spawn(self.clone().gather())));
        locked(&self.keys).new_code()
    }

    /// `secret` is the request's bearer token.
    pub async fn answer(&self, request: Request<Incoming>, secret: Option<String>) -> Response {
        let (name, secret) = (request.uri().path().trim_start_matches(PATH), secret.unwrap_or_default());
        let name = if name.is_empty() { "index.html" } else { name };
        let answer = match (request.method(), name) {
            (&Method::GET, name) if let Some((_, kind, text)) = ASSETS.iter().find(|asset| asset.0 == name) => {
                return response(StatusCode::OK, kind, *text);
            }
            (&Method::POST, "enter") => {
                locked(&self.keys).enter(&secret).map(|key| json!({"key": key})).ok_or_else(no_key)
            }
            (&Method::POST, "ask") if locked(&self.keys).admits(&secret) => {
                self.read_and_act(request.into_body()).await
            }
            (&Method::POST, "ask") => Err(no_key()),
            _ => Err((StatusCode::NOT_FOUND, "The page has no such part.".into())),
        };
        match answer {
            Ok(answer) => response(StatusCode::OK, "application/json", answer.to_string()),
            Err((status, why)) => response(status, "text/plain; charset=utf-8", why),
        }
    }

    async fn read_and_act(&self, body: Incoming) -> Result<Value, (StatusCode, String)> {
        let too_long = |_| (StatusCode::PAYLOAD_TOO_LARGE, format!("A request may have {REQUEST_LIMIT} bytes."));
        let bytes = Limited::new(body, REQUEST_LIMIT).collect().await.map_err(too_long)?.to_bytes();
        let ask = serde_json::from_slice(&bytes).map_err(|error| (StatusCode::BAD_REQUEST, error.to_string()))?;
        self.act(ask).await.map_err(|why| (StatusCode::CONFLICT, why))
    }
}

fn no_key() -> (StatusCode, String) {
    (StatusCode::UNAUTHORIZED, "Run `stlink-witness watch` for a new link. Each works once.".into())
}

fn response(status: StatusCode, kind: &'static str, body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(Full::new(body.into()));
    *response.status_mut() = status;
    let headers = [
        (header::CONTENT_TYPE, kind),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
