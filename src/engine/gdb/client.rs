//! A GDB process. It is given no text from the caller, only numbers and names of our own.

use std::collections::VecDeque;
use std::fmt::Write;
use std::process::Stdio;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout, Command};
use tokio::time::timeout;

use super::mi::{Record, Value};
use crate::base::{Advice, ErrorKind, Failure, Span, hex, last_lines, parse_address};
use crate::engine::process::{Child, Fate, Output};

const TRANSFER_SIZE: usize = 16 << 10;
const LINES_KEPT: usize = 20;
/// For one line, and for all that one command prints.
const OUTPUT_LIMIT: usize = 1 << 20;
const PARTING_WAIT: Duration = Duration::from_secs(1);

const SETUP: [&str; 8] = [
    // Set after connecting, it would leave an interrupt unsent.
    "-gdb-set mi-async on",
    "-gdb-set confirm off",
    "-gdb-set architecture arm",
    "-gdb-set osabi none",
    "-gdb-set remotetimeout 10",
    // GDB follows pointers unasked. These replace the server's map, so it cannot program flash either.
    "-gdb-set mem inaccessible-by-default off",
    "-interpreter-exec console \"mem 0x40000000 0x60000000 wo\"",
    "-interpreter-exec console \"mem 0xA0000000 0xE0000000 wo\"",
];

pub struct Gdb {
    child: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    /// What has come of the next line. A wait for the rest may be dropped.
    line: Vec<u8>,
    stderr: Output,
    token: u32,
    connected: bool,
    has_lost_server: bool,
    running: bool,
    stopped_by_us: bool,
    said: VecDeque<String>,
    /// By the latest command.
    printed: String,
}

impl Gdb {
    pub fn start(mut command: Command) -> Result<Self, Failure> {
        command.args(["-q", "-nx", "-iex", "set auto-load off", "--interpreter=mi3"]);
        command.env("DEBUGINFOD_URLS", "").stdin(Stdio::piped());
        let mut child = Child::spawn(command, Fate::EndsWithUs)?;
        let (input, output) = child.take_stdin().zip(child.take_stdout()).ok_or_else(ended)?;
        let (output, stderr) = (BufReader::new(output), child.collect_output());
        Ok(Self {
            child,
            input,
            output,
            line: Vec::new(),
            stderr,
            token: 0,
            connected: false,
            has_lost_server: false,
            running: false,
            stopped_by_us: false,
            said: VecDeque::new(),
            printed: String::new(),
        })
    }

    /// A killed server's socket closes before its process is seen to end, so GDB can be the first to know.
    pub fn has_ended(&mut self) -> bool {
        self.has_lost_server || self.child.has_ended()
    }

    fn refusal_in(&mut self, fields: &Value) -> Failure {
        let said = fields.text("msg").unwrap_or("error");
        let is_alone = said.contains("only be sent to a remote target") || said.contains("Remote connection closed");
        self.has_lost_server |= is_alone;
        refused(if is_alone { format!("GDB has lost its server ({said})") } else { format!("GDB: {said}") })
    }

    /// Connecting halts the core.
    pub async fn connect(&mut self, port: u16) -> Result<(), Failure> {
        for setting in SETUP {
            self.command(setting).await?;
        }
        self.command(&format!("-target-select extended-remote 127.0.0.1:{port}")).await?;
        self.connected = true;
        Ok(())
    }

    /// Opens an ELF in GDB's working folder, with no target.
    pub async fn open(&mut self, file_name: &'static str) -> Result<(), Failure> {
        // A Cortex-M runs nothing else, and a stripped file does not say so.
        self.command("-gdb-set arm force-mode thumb").await?;
        self.command("-gdb-set print asm-demangle on").await?;
        self.command(&format!("-file-exec-and-symbols {file_name}")).await.map(drop)
    }

    /// Opens an Intel HEX file of Thumb code in GDB's working folder, with no target.
    pub async fn open_code(&mut self, file_name: &'static str) -> Result<(), Failure> {
        self.command("-gdb-set architecture arm").await?;
        self.command("-gdb-set arm force-mode thumb").await?;
        self.command(&format!("-file-exec-file {file_name}")).await.map(drop)
    }

    /// The address and text of each instruction that starts in `span`.
    pub async fn disassemble(&mut self, span: Span) -> Result<Vec<(u32, String)>, Failure> {
        let reply =
            self.command(&format!("-data-disassemble -s {} -e {:#X} -- 0", hex(span.start), span.end())).await?;
        let instruction =
            |(_, item): &(String, Value)| Some((parse_address(item.text("address")?)?, item.text("inst")?.to_owned()));
        let instructions = reply.get("asm_insns").and_then(|list| list.items().iter().map(instruction).collect());
        instructions.ok_or_else(|| refused(format!("GDB gave no instructions for {span}")))
    }

    /// Asks for a reset. The reply reads much the same whether or not it worked.
    pub async fn reset(&mut self) -> Result<(), Failure> {
        self.console("monitor reset").await?;
        self.forget_registers().await
    }

    /// Makes the next register read go to the target.
    pub async fn forget_registers(&mut self) -> Result<(), Failure> {
        self.command("-interpreter-exec console \"maintenance flush register-cache\"").await.map(drop)
    }

    pub async fn register(&mut self, name: &'static str) -> Result<u32, Failure> {
        let reply = self.command(&format!("-data-evaluate-expression \"(unsigned int) ${name}\"")).await?;
        reply.text("value").and_then(parse_address).ok_or_else(|| refused(format!("GDB gave no value for {name}")))
    }

    pub async fn set_register(&mut self, name: &'static str, value: u32) -> Result<(), Failure> {
        self.command(&format!("-data-evaluate-expression \"${name} = {}\"", hex(value))).await.map(drop)
    }

    pub async fn write(&mut self, address: u32, bytes: &[u8]) -> Result<(), Failure> {
        for (chunk, start) in bytes.chunks(TRANSFER_SIZE).zip((address..=u32::MAX).step_by(TRANSFER_SIZE)) {
            let mut command = format!("-data-write-memory-bytes {} ", hex(start));
            for byte in chunk {
                let _ = write!(command, "{byte:02x}");
            }
            self.command(&command).await?;
        }
        Ok(())
    }

    pub async fn read(&mut self, span: Span) -> Result<Vec<u8>, Failure> {
        let mut bytes = Vec::with_capacity(span.len as usize);
        while bytes.len() < span.len as usize {
            let start = span.start + bytes.len() as u32;
            let count = TRANSFER_SIZE.min(span.len as usize - bytes.len());
            let reply = self.command(&format!("-data-read-memory-bytes {} {count}", hex(start))).await?;
            // A partly readable range comes back as shorter blocks, with no error.
            let block = memory_block(&reply);
            let short = || refused(format!("GDB could not read all of {}", Span::new(start, count as u32)));
            bytes.extend(block.filter(|block| block.len() == count).ok_or_else(short)?);
        }
        Ok(bytes)
    }

    /// Halts the core. False if it had stopped by itself.
    pub async fn interrupt(&mut self) -> Result<bool, Failure> {
        if self.running && self.command("-exec-interrupt").await.is_ok() {
            self.stopped().await?;
        }
        Ok(std::mem::take(&mut self.stopped_by_us))
    }

    /// Waits until the core has stopped. The wait may be dropped and begun again.
    pub async fn stopped(&mut self) -> Result<(), Failure> {
        while self.running {
            // A resume that fails gets a second result, and no stop.
            if let Record::Result { class, fields, .. } = self.next_record().await?
                && class == "error"
            {
                self.running = false;
                return Err(self.refusal_in(&fields));
            }
        }
        Ok(())
    }

    /// As GDB last said.
    pub fn is_running(&self) -> bool {
        self.running
    }

    /// Lets the core run and stays attached.
    pub async fn resume(&mut self) -> Result<(), Failure> {
        self.command("-exec-continue").await.map(drop)
    }

    /// Leaves the target, which resumes it. A running core has to be halted for a moment first.
    pub async fn detach(&mut self) -> Result<(), Failure> {
        self.interrupt().await?;
        self.command("-target-detach").await?;
        self.connected = false;
        Ok(())
    }

    /// Ends GDB with no word to the server, which leaves a running core alone and exits.
    pub async fn abandon(&mut self) {
        self.child.kill().await;
        self.connected = false;
    }

    pub async fn quit(&mut self) {
        if self.connected {
            let _ = timeout(PARTING_WAIT, self.detach()).await;
        }
        let _ = timeout(PARTING_WAIT, self.input.write_all(b"-gdb-exit\n")).await;
        self.child.stop(PARTING_WAIT / 2).await;
    }

    /// Its latest messages, for a result to quote.
    pub fn output(&self) -> String {
        last_lines(&self.said.iter().cloned().chain([self.stderr.text()]).collect::<Vec<_>>().join("\n"), LINES_KEPT)
    }

    /// Runs a command of GDB's command line, and returns what it printed.
    pub(super) async fn console(&mut self, command: &str) -> Result<String, Failure> {
        self.command(&format!("-interpreter-exec console \"{command}\"")).await?;
        Ok(std::mem::take(&mut self.printed))
    }

    pub(super) async fn command(&mut self, text: &str) -> Result<Value, Failure> {
        self.token += 1;
        self.printed.clear();
        self.input.write_all(format!("{}{text}\n", self.token).as_bytes()).await.map_err(|_| ended())?;
        loop {
            match self.next_record().await? {
                Record::Result { token, class, fields } if token == Some(self.token) => {
                    return match class.as_str() {
                        "error" => Err(self.refusal_in(&fields)),
                        _ => Ok(fields),
                    };
                }
                // What came before the answer to a command that was given up on is that command's.
                Record::Result { .. } => self.printed.clear(),
                Record::Stream(_) if self.printed.len() > OUTPUT_LIMIT => return Err(endless()),
                Record::Stream(text) => self.printed.push_str(&text),
                _ => {}
            }
        }
    }

    async fn next_record(&mut self) -> Result<Record, Failure> {
        loop {
            let room = (OUTPUT_LIMIT - self.line.len()) as u64;
            (&mut self.output).take(room).read_until(b'\n', &mut self.line).await.map_err(|_| ended())?;
            if !self.line.ends_with(b"\n") {
                return Err(if self.line.len() < OUTPUT_LIMIT { ended() } else { endless() });
            }
            let Some(record) = Record::parse(&std::mem::take(&mut self.line)) else { continue };
            match &record {
                Record::Result { class, .. } | Record::Event { class, .. } if class == "running" => self.running = true,
                Record::Event { class, fields } if class == "stopped" || class == "thread-group-exited" => {
                    self.running = false;
                    self.stopped_by_us = fields.text("signal-name") == Some("SIGINT");
                }
                Record::Stream(text) => {
                    self.said.push_back(text.clone());
                    self.said.drain(..self.said.len().saturating_sub(LINES_KEPT));
                }
                _ => {}
            }
            return Ok(record);
        }
    }
}

/// The first block in a reply to `-data-read-memory-bytes`.
pub fn memory_block(reply: &Value) -> Option<Vec<u8>> {
    let digits = reply.get("memory")?.items().first()?.1.text("contents")?;
    digits.as_bytes().chunks(2).map(|pair| u8::from_str_radix(std::str::from_utf8(pair).ok()?, 16).ok()).collect()
}

pub(super) fn refused(message: String) -> Failure {
    Failure::new(ErrorKind::ToolFailed, message)
        .next(Advice::to_ask_the_board("Call board_state, which says whether the target still answers."))
}

fn endless() -> Failure {
    refused(format!("GDB printed more than {} MiB in one answer", OUTPUT_LIMIT >> 20))
}

fn ended() -> Failure {
    refused("GDB ended unexpectedly".into())
}
