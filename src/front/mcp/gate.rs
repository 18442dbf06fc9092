//! Which HTTP requests are let in.

use std::net::IpAddr;

use hyper::header::{AUTHORIZATION, HOST, HeaderName, ORIGIN};
use hyper::http::uri::Authority;
use hyper::{HeaderMap, StatusCode};
use sha2::{Digest, Sha256};

pub(super) type Refusal = (StatusCode, &'static str);

pub struct Gate {
    /// For HTTP clients.
    pub token: String,
    /// The only user whose connections `token` lets in. Without one, the token must end with this daemon.
    pub owner: Option<u32>,
    /// For this program's own clients. It ends with this daemon.
    pub key: String,
    /// Any IP address may stand in `Host`, not only a loopback one.
    pub is_remote: bool,
    /// The names besides `localhost` that may.
    pub names: Vec<String>,
}

impl Gate {
    /// Keeps other web sites out.
    pub(super) fn check_site(&self, headers: &HeaderMap) -> Result<(), Refusal> {
        // A web page can point a name of its own at this machine.
        let Some(host) = sole(headers, HOST).filter(|host| self.is_ours(host)) else {
            return Err((StatusCode::FORBIDDEN, "Host is not a name of this server; see --allow-host."));
        };
        let is_own = |origin: &str| origin.eq_ignore_ascii_case(&format!("http://{host}"));
        if headers.contains_key(ORIGIN) && !sole(headers, ORIGIN).is_some_and(is_own) {
            return Err((StatusCode::FORBIDDEN, "Requests from another Origin are refused."));
        }
        Ok(())
    }

    /// `user` tells whose connection it is.
    pub(super) fn check_token(&self, headers: &HeaderMap, user: impl FnOnce() -> Option<u32>) -> Result<(), Refusal> {
        let given = bearer(headers);
        // Comparing digests takes a time that says nothing of the secret.
        let is = |secret: &str| given.is_some_and(|given| Sha256::digest(given) == Sha256::digest(secret));
        if is(&self.key) {
            Ok(())
        } else if !is(&self.token) {
            Err((StatusCode::UNAUTHORIZED, "Send `Authorization: Bearer` with the text of the token file."))
        } else if self.owner.is_some_and(|owner| user() != Some(owner)) {
            Err((
                StatusCode::FORBIDDEN,
                "The token is good only for the user who runs this daemon; see --allow-remote.",
            ))
        } else {
            Ok(())
        }
    }

    fn is_ours(&self, host: &str) -> bool {
        let Ok(authority) = host.parse::<Authority>() else { return false };
        let name = authority.host();
        match name.trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(address) => self.is_remote || address.to_canonical().is_loopback(),
            Err(_) => {
                self.names.iter().map(String::as_str).chain(["localhost"]).any(|ours| ours.eq_ignore_ascii_case(name))
            }
        }
    }
}

pub(super) fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = sole(headers, AUTHORIZATION)?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

fn sole(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    let mut values = headers.get_all(name).into_iter();
    values.next().filter(|_| values.next().is_none())?.to_str().ok()
}
