//! Run control. Breakpoints go to the server as its own packets, not through GDB's list: GDB would
//! choose their kind from a memory map that calls ROM writable, fall back to a software watch,
//! read a watched register, and report a failed insertion only after saying that the core runs.

use super::Gdb;
use super::client::refused;
use super::mi::Value;
use crate::base::{Failure, Span, parse_address, pattern};
use crate::engine::Point;

fn operands(point: Point) -> String {
    match point {
        Point::Software(address) => format!("0,{address:x},2"),
        Point::Hardware(address) => format!("1,{address:x},2"),
        Point::Watch(span) => format!("2,{:x},{:x}", span.start, span.len),
    }
}

impl Gdb {
    /// False if the server declines.
    pub async fn insert(&mut self, point: Point) -> Result<bool, Failure> {
        Ok(self.packet(&format!("Z{}", operands(point))).await? == "OK")
    }

    pub async fn remove(&mut self, point: Point) -> Result<bool, Failure> {
        Ok(self.packet(&format!("z{}", operands(point))).await? == "OK")
    }

    /// Reads a word even where GDB itself is barred from reading.
    pub async fn peripheral_word(&mut self, address: u32) -> Result<u32, Failure> {
        let reply = self.packet(&format!("m{address:x},4")).await?;
        let word = u32::from_str_radix(&reply, 16).ok().filter(|_| reply.len() == 8);
        word.map(u32::swap_bytes).ok_or_else(|| refused(format!("GDB could not read {}", Span::word(address))))
    }

    pub async fn step(&mut self) -> Result<(), Failure> {
        self.command("-exec-step-instruction").await.map(drop)
    }

    /// Halts a core that runs while GDB takes it for stopped, as after a reset.
    pub async fn halt_unawares(&mut self) -> Result<(), Failure> {
        self.command("-interpreter-exec console \"monitor halt\"").await.map(drop)
    }

    /// Takes in whatever GDB has said since anyone last listened.
    pub async fn catch_up(&mut self) -> Result<(), Failure> {
        self.command("-list-features").await.map(drop)
    }

    /// Those of `wanted` that the core has, read afresh. Their numbers differ between servers.
    pub async fn registers(&mut self, wanted: &[&str]) -> Result<Vec<(String, u32)>, Failure> {
        self.registers_as('x', wanted).await
    }

    /// The bits of registers that hold floating-point numbers, which some versions of GDB would round for `x`.
    pub async fn raw_registers(&mut self, wanted: &[&str]) -> Result<Vec<(String, u32)>, Failure> {
        self.registers_as('r', wanted).await
    }

    async fn registers_as(&mut self, format: char, wanted: &[&str]) -> Result<Vec<(String, u32)>, Failure> {
        self.forget_registers().await?;
        let names = self.command("-data-list-register-names").await?;
        let numbered = register_numbers(&names, wanted);
        let numbers: Vec<String> = numbered.iter().map(|(number, _)| number.to_string()).collect();
        let values = self.command(&format!("-data-list-register-values {format} {}", numbers.join(" "))).await?;
        Ok(register_values(&numbered, &values))
    }

    async fn packet(&mut self, packet: &str) -> Result<String, Failure> {
        let said = self.console(&format!("maintenance packet {packet}")).await?;
        let reply = pattern!(r#"received: "([^"]*)""#).captures(&said).map(|found| found[1].to_owned());
        reply.ok_or_else(|| refused(format!("the GDB server gave no reply to {packet}")))
    }
}

/// From the reply to `-data-list-register-names`.
pub fn register_numbers(reply: &Value, wanted: &[&str]) -> Vec<(usize, String)> {
    let names = reply.get("register-names").map(Value::items).unwrap_or_default().iter().enumerate();
    names
        .filter_map(|(number, (_, name))| match name {
            Value::Text(name) if wanted.contains(&name.as_str()) => Some((number, name.clone())),
            _ => None,
        })
        .collect()
}

/// From the reply to `-data-list-register-values`.
pub fn register_values(numbered: &[(usize, String)], reply: &Value) -> Vec<(String, u32)> {
    let values = reply.get("register-values").map(Value::items).unwrap_or_default();
    let named = |(_, item): &(String, Value)| {
        let number: usize = item.text("number")?.parse().ok()?;
        let (_, name) = numbered.iter().find(|(known, _)| *known == number)?;
        Some((name.clone(), parse_address(item.text("value")?)?))
    };
    values.iter().filter_map(named).collect()
}
