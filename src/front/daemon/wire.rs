//! What this program's own clients and its daemon say to each other.
//!
//! An HTTP request is upgraded to lines of JSON: one [`Order`], then [`Message`]s. The client cancels by closing its
//! half, or by dying. Unlike in MCP, a cancelled call still answers, and so says how it left the target.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub use crate::base::local_socket::send_line as send;

pub const CALL_PATH: &str = "/call";
pub const STOP_PATH: &str = "/stop";
/// Answers with one line, the code for a link to the page.
pub const PAGE_CODE_PATH: &str = "/page-code";
pub const PROTOCOL: &str = "stlink-witness";
pub const HEARTBEAT: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
pub struct Order {
    pub caller: String,
    pub client: String,
    pub tool: String,
    pub arguments: Map<String, Value>,
    /// One of the many reads that follow a stream, which would drown the call log.
    pub is_poll: bool,
    /// As in [`Call::follows`](crate::base::Call::follows).
    pub follows: bool,
}

#[derive(Serialize, Deserialize)]
pub enum Message {
    Alive,
    Progress { done: f64, doing: String },
    Printed(crate::base::Printed),
    Result { fields: Map<String, Value>, png_base64: Option<String> },
}
