//! The ways in: the command line, MCP, the daemon and its page, test plans and the self-test.

pub mod cli;
mod daemon;
mod junit;
mod mcp;
mod page;
mod plan;
mod selftest;
