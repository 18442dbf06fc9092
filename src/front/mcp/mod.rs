//! The Model Context Protocol. No other module names rmcp.

mod call_log;
mod gate;
mod handler;
mod http;
mod relay;
mod socket_owner;
mod stdio;
mod visitor;

pub use gate::Gate;
pub use http::{MCP_PATH, serve_http};
pub use socket_owner::owner_of;
pub use stdio::serve_stdio;

const LAST_REPLIES_WAIT: std::time::Duration = std::time::Duration::from_millis(200);

/// What every client is told when it connects. Some cut it at 2,048 characters.
pub const GUIDE: &str = include_str!("guide.md");

/// Clients and scripts written for stlink-mcp know the server by this name.
pub const SERVER_NAME: &str = "stlink-mcp";
