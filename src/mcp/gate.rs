//! Which HTTP requests are let in.

use std::net::IpAddr;

use hyper::header::{AUTHORIZATION, HOST, HeaderName, ORIGIN};
use hyper::http::uri::Authority;
use hyper::{HeaderMap, StatusCode};
use sha2::{Digest, Sha256};

pub struct Gate {
    pub token: String,
    /// Any IP address may stand in `Host`, not only a loopback one.
    pub is_remote: bool,
    /// The names besides `localhost` that may.
    pub names: Vec<String>,
}

impl Gate {
    pub(super) fn check(&self, headers: &HeaderMap) -> Result<(), (StatusCode, &'static str)> {
        // A web page can point a name of its own at this machine.
        let Some(host) = sole(headers, HOST).filter(|host| self.is_ours(host)) else {
            return Err((StatusCode::FORBIDDEN, "Host is not a name of this server; see --allow-host."));
        };
        let is_own = |origin: &str| origin.eq_ignore_ascii_case(&format!("http://{host}"));
        if headers.contains_key(ORIGIN) && !sole(headers, ORIGIN).is_some_and(is_own) {
            return Err((StatusCode::FORBIDDEN, "Requests from another Origin are refused."));
        }
        match sole(headers, AUTHORIZATION).and_then(|value| value.split_once(' ')) {
            // Comparing digests takes a time that says nothing of the token.
            Some((scheme, token))
                if scheme.eq_ignore_ascii_case("bearer")
                    && Sha256::digest(token.trim()) == Sha256::digest(&self.token) =>
            {
                Ok(())
            }
            _ => Err((StatusCode::UNAUTHORIZED, "Send `Authorization: Bearer` with the text of the token file.")),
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

fn sole(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    let mut values = headers.get_all(name).into_iter();
    values.next().filter(|_| values.next().is_none())?.to_str().ok()
}
