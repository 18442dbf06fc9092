//! The Model Context Protocol. No other module names rmcp.

mod handler;
mod stdio;

pub use stdio::serve_stdio;

/// What every client is told when it connects. Some cut it at 2,048 characters.
pub const GUIDE: &str = include_str!("guide.md");

/// Clients and scripts written for stlink-mcp know the server by this name.
pub const SERVER_NAME: &str = "stlink-mcp";
