//! The ways in: the command line, MCP, the daemon, test plans and the self-test.

pub mod cli;
mod daemon;
mod mcp;
mod plan;
mod selftest;
