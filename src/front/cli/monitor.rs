//! `monitor`: following the console or RTT, and sending what is typed. It is made of ordinary calls.

use std::io::Write;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use super::row::Row;
use super::terminal::complain;
use crate::base::Call;
use crate::front::daemon::Backend;
use crate::tools::Tool;

const CALLER: &str = "monitor";
/// With RTT a read has the probe, so this is also how long it keeps others waiting.
const READ_SECONDS: f64 = 0.25;
/// The reply is not waited for: it comes with the rest of the stream, and a pager is left to the person.
const SEND_SECONDS: f64 = 1e-6;
/// Firmware has to take a long line out of a small buffer, and that is waited for.
const RTT_SEND_SECONDS: f64 = 1.0;
const READ_PAUSE: Duration = Duration::from_millis(20);
const TROUBLE_PAUSE: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct Options {
    /// The probe's serial number, if several are attached
    #[arg(long, value_name = "SERIAL")]
    pub probe: Option<String>,
    /// Any serial port, in place of a probe's
    #[arg(long, value_name = "PATH", conflicts_with_all = ["probe", "rtt"])]
    port: Option<String>,
    /// The port's speed
    #[arg(long, conflicts_with = "rtt")]
    baud: Option<String>,
    /// Data bits, parity and stop bits, such as 7E1
    #[arg(long, conflicts_with = "rtt")]
    framing: Option<String>,
    /// Follow RTT in place of the serial console
    #[arg(long)]
    rtt: bool,
    /// The running program, which locates RTT and decodes defmt
    #[arg(long, value_name = "PATH", requires = "rtt")]
    elf: Option<String>,
    /// The RTT channel. Default 0
    #[arg(long, requires = "rtt")]
    channel: Option<String>,
    /// What ends each line that is sent
    #[arg(long, default_value = "cr", value_parser = ["cr", "lf", "crlf", "none"])]
    line_ending: String,
}

pub struct Monitor<'a> {
    backend: &'a Backend,
    options: Options,
    reader: &'static Tool,
    sender: &'static Tool,
}

pub async fn run(backend: &Backend, options: Options) -> Result<ExitCode, String> {
    let mut monitor = Monitor::new(backend, options)?;
    let ending = backend.toolbox().host().closing.run_until_cancelled(monitor.attend()).await;
    backend.close().await;
    Ok(match ending {
        Some(Err(problem)) => {
            complain(&problem);
            ExitCode::FAILURE
        }
        Some(Ok(())) | None => ExitCode::SUCCESS,
    })
}

impl<'a> Monitor<'a> {
    pub fn new(backend: &'a Backend, options: Options) -> Result<Self, String> {
        let reader = backend.toolbox().find(if options.rtt { "capture_rtt" } else { "capture_console" })?;
        Ok(Self { backend, options, reader, sender: backend.toolbox().find("send_console")? })
    }

    /// One read, from `cursor` or else from the program's last start.
    pub async fn read(&self, cursor: Option<u64>) -> Value {
        self.backend.poll(self.reader, self.reading(cursor), self.new_call()).await.into_json()
    }

    async fn attend(&mut self) -> Result<(), String> {
        let first = self.backend.call(self.reader, self.reading(Some(0)), self.new_call()).await.into_json();
        if first["status"] == "failed" {
            return Err(reason(&first));
        }
        // Naming the probe saves a listing for each read. One with a note cannot be named.
        if let Some(serial) = first["probe_serial"].as_str().filter(|_| first["serial_note"].is_null()) {
            self.options.probe = Some(serial.to_owned());
        }
        let source = first["console_port"].as_str().unwrap_or("RTT");
        let way = if first["through_daemon"] == true { " through the daemon" } else { "" };
        complain(&format!("following {source}{way}; Enter sends a line, Ctrl-C ends"));
        let typing = async {
            self.send_what_is_typed().await;
            std::future::pending().await
        };
        tokio::select! {
            ending = self.follow(first) => ending,
            never = typing => never,
        }
    }

    /// Until nobody reads the output, Ctrl-C or the daemon's end.
    async fn follow(&self, mut result: Value) -> Result<(), String> {
        let mut screen = Screen { field: if self.options.rtt { "rtt" } else { "console" }, ..Screen::default() };
        while screen.show(&result).is_ok() {
            if result["cursor"].is_null() {
                tokio::time::sleep(TROUBLE_PAUSE).await;
            } else if screen.about(&result, "more_bytes").is_null() {
                tokio::time::sleep(READ_PAUSE).await;
            }
            result = self.read(Some(screen.cursor)).await;
            if result["error_kind"] == "no_daemon" {
                return Err(reason(&result));
            }
            if self.backend.toolbox().host().closing.is_cancelled() {
                break;
            }
        }
        Ok(())
    }

    pub async fn send_what_is_typed(&self) {
        let mut lines = BufReader::new(tokio::io::stdin()).split(b'\n');
        while let Ok(Some(line)) = lines.next_segment().await {
            let text = String::from_utf8_lossy(line.strip_suffix(b"\r").unwrap_or(&line));
            let (via, seconds) = if self.options.rtt { ("rtt", RTT_SEND_SECONDS) } else { ("uart", SEND_SECONDS) };
            let own = json!({"text": text, "line_ending": self.options.line_ending, "via": via, "seconds": seconds});
            let result = self.backend.call(self.sender, self.arguments(own), self.new_call()).await.into_json();
            let ending = match self.options.line_ending.as_str() {
                "none" => 0,
                "crlf" => 2,
                _ => 1,
            };
            if result["sent_bytes"].as_u64().is_none_or(|sent| sent < (text.len() + ending) as u64) {
                complain(&format!("not sent in full: {}", reason(&result)));
            }
        }
    }

    /// Returns as soon as there is any text.
    fn reading(&self, cursor: Option<u64>) -> Map<String, Value> {
        self.arguments(json!({"cursor": cursor, "expect": "(?s).", "seconds": READ_SECONDS, "max_bytes": 65536}))
    }

    /// `own`, with the options that choose the wire.
    fn arguments(&self, own: Value) -> Map<String, Value> {
        let Options { probe, port, baud, framing, elf, channel, .. } = &self.options;
        let given = [
            ("probe_serial", probe),
            ("port", port),
            ("baud", baud),
            ("framing", framing),
            ("elf_path", elf),
            ("channel", channel),
        ];
        let typed = given.into_iter().filter_map(|(name, text)| {
            let param = self.sender.param(name)?;
            Some((name.to_owned(), param.value_of(text.as_deref()?)))
        });
        typed.chain(own.as_object().cloned().unwrap_or_default()).collect()
    }

    fn new_call(&self) -> Arc<Call> {
        Arc::new(self.backend.toolbox().new_call(CALLER).following(true))
    }
}

/// The target's text goes to standard output, and all that is said about it to standard error.
#[derive(Default)]
struct Screen {
    field: &'static str,
    cursor: u64,
    /// A mark at the cursor comes again with the next result.
    marks: Vec<Value>,
    trouble: Option<String>,
    row: Row,
}

impl Screen {
    fn about<'a>(&self, result: &'a Value, what: &str) -> &'a Value {
        &result[format!("{}_{what}", self.field)]
    }

    fn show(&mut self, result: &Value) -> std::io::Result<()> {
        let next = result["cursor"].as_u64();
        let trouble = match next {
            Some(_) => self.about(result, "error").as_str().map(str::to_owned),
            None => Some(reason(result)),
        };
        if trouble != self.trouble {
            complain(trouble.as_deref().unwrap_or("reading again"));
            self.trouble = trouble;
        }
        let Some(next) = next else { return Ok(()) };

        let marks = result["marks"].as_array().cloned().unwrap_or_default();
        let (before, after): (Vec<_>, Vec<_>) =
            marks.iter().filter(|mark| !self.marks.contains(mark)).partition(|mark| mark["cursor"] == self.cursor);
        before.iter().filter_map(|mark| mark["what"].as_str()).for_each(complain);
        self.about(result, "lost_bytes").as_u64().into_iter().for_each(|lost| complain(&format!("{lost} bytes lost")));
        result["defmt_frames_lost"]
            .as_u64()
            .into_iter()
            .for_each(|lost| complain(&format!("{lost} defmt frames lost")));
        let mut output = std::io::stdout();
        output.write_all(self.row.harmless(result[self.field].as_str().unwrap_or_default()).as_bytes())?;
        output.flush()?;
        self.about(result, "garbled_note").as_str().into_iter().for_each(complain);
        after.iter().filter_map(|mark| mark["what"].as_str()).for_each(complain);
        (self.cursor, self.marks) = (next, marks);
        Ok(())
    }
}

pub fn reason(result: &Value) -> String {
    let parts = ["error", "unverified_because", "next_step"].into_iter().filter_map(|field| result[field].as_str());
    parts.map(|part| part.trim_end_matches('.')).collect::<Vec<_>>().join(". ")
}
