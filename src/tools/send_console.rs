use std::time::Duration;

use super::arguments::{LONGEST_WAIT, Literal, Within, choice, one_of};
use super::prelude::*;
use super::shared::{BoardArgs, LineArgs, LineReport, PatternArgs, RunningElf, Wire};
use crate::base::{Pattern, spaced_hex};
use crate::ops;
use crate::ops::health::{self, SilenceReport};
use crate::ops::inspect::Naming;
use crate::reports::MatchReport;
use crate::session::console::Queueing;
use crate::session::rtt;
use crate::streams::{Ending, Exchange, Form, Listen, Request, View};

pub const TOOL: Tool = Tool {
    name: "send_console",
    description: "Type at the firmware and return its reply, without the echo. Answers pagers, and waits for expect, \
                  a prompt or silence.",
    effect: Effect::Destructive,
    body: body!(run: Args => Report),
};

arguments! {
    struct Args {
        /// The command.
        text: Option<Literal>,
        /// Default cr.
        line_ending: Option<LineEnding>,
        /// Raw bytes in place of text: 03 is Ctrl-C.
        hex: Option<String>,
        patterns: PatternArgs,
        /// An unusual prompt.
        prompt: Option<Pattern>,
        /// Default 5.
        seconds: Option<Duration>,
        /// Pause after each byte.
        pace_ms: Option<Within<0, 1000>>,
        /// Default uart.
        via: Option<Wire>,
        /// For rtt. Default: the last one.
        elf_path: RunningElf,
        /// For rtt.
        channel: Option<Within<0, 31>>,
        line: LineArgs,
    }
}

report! {
    struct Report {
        /// What came back, without the echo and the prompt.
        reply: String,
        /// How much of its end is not shown.
        reply_cut_bytes: usize,
        /// How much was dropped before it could be read.
        reply_lost_bytes: u64,
        /// Text that came after the send, but too early to be its reply.
        before_echo: String,
        /// The prompt that ended it.
        prompt: Option<String>,
        /// The first bytes that came back, if they may not be text.
        received_hex: String,
        /// How many there were.
        received_bytes: usize,
        /// The firmware echoed the command.
        echo_removed: bool,
        /// How often a pager was told to go on.
        pages_answered: usize,
        matches: MatchReport,
        /// `expect`, `fail_on`, `prompt`, `silence`, `time` or `size`.
        ended_by: Option<&'static str>,
        /// The text that went out.
        sent: String,
        /// The same, if it is not text.
        sent_hex: String,
        /// How many bytes went out.
        sent_bytes: Option<usize>,
        /// Where in the stream the reply begins.
        cursor_at_send: Option<u64>,
        /// Where it ends.
        cursor: Option<u64>,
        line: LineReport,
        silence: SilenceReport,
    }
}

#[derive(Clone, Copy)]
struct LineEnding(&'static str);

choice!(LineEnding { "cr" => Self("\r"), "lf" => Self("\n"), "crlf" => Self("\r\n"), "none" => Self("") });

const GARBLED_BYTES: usize = 256;

async fn run(session: &Session, args: &Args, report: &mut Report) -> Result<Verdict, Failure> {
    let (request, wire, mut sent) = (request(args)?, args.via.unwrap_or(Wire::Uart), 0);
    check_fits(args, wire)?;
    let verdict = match wire {
        Wire::Uart => send_over_uart(session, args, &request, &mut sent, report).await,
        Wire::Rtt => send_over_rtt(session, args, &request, &mut sent, report).await,
    };
    let bytes = request.bytes.get(..sent).unwrap_or_default();
    match str::from_utf8(&request.bytes) {
        Ok(_) => report.sent = format!("{:.200}", String::from_utf8_lossy(bytes)),
        Err(_) => report.sent_hex = spaced_hex(&bytes[..bytes.len().min(64)]),
    }
    report.sent_bytes = Some(sent);
    verdict
}

async fn send_over_uart(
    session: &Session,
    args: &Args,
    request: &Request,
    sent: &mut usize,
    report: &mut Report,
) -> Result<Verdict, Failure> {
    let line = args.line.open(session, Queueing::OnlyToOpen, &mut report.line).await?;
    let exchange = line.converse(&session.call, request, sent).await?;
    report_reply(args, request, &exchange, report);
    let replied = verify::replied(request, &exchange);
    if exchange.raw.is_empty() && exchange.trouble.is_none() && args.line.port.is_none() {
        return health::explain_silence(session, args.line.probe_serial.clone(), replied, &mut report.silence).await;
    }
    Ok(replied)
}

async fn send_over_rtt(
    session: &Session,
    args: &Args,
    request: &Request,
    sent: &mut usize,
    report: &mut Report,
) -> Result<Verdict, Failure> {
    let (program, channel) =
        (args.elf_path.if_useful(session, ops::rtt::gains_from).await?, args.channel.map_or(0, |it| it.0 as usize));
    ops::rtt::check_findable(program.as_deref(), None)?;
    let board = BoardArgs { probe_serial: args.line.probe_serial.clone(), interface: None, access_port: None };
    let mut inspector = board.inspect(session, program, Naming::USUAL).await?;
    if let Some(other_program) = ops::rtt::attach(&mut inspector, None, channel, Form::Text).await? {
        return Ok(other_program);
    }
    let identified = inspector.target.ledger().now();
    let answer = rtt::converse(&mut inspector.target, channel, request, sent).await?;
    report_reply(args, request, &answer.exchange, report);
    let replied = verify::rtt_replied(request, &answer);
    if answer.exchange.raw.is_empty() {
        return health::explain_silence_at(inspector.target, replied, &mut report.silence).await;
    }
    ops::rtt::unless_replaced(&mut inspector, identified, channel, replied).await
}

/// Refuses an argument that is for the other wire.
fn check_fits(args: &Args, wire: Wire) -> Result<(), Failure> {
    let LineArgs { port, baud, framing, .. } = &args.line;
    let (foreign, other): (&[_], _) = match wire {
        Wire::Rtt => (&[("port", port.is_some()), ("baud", baud.is_some()), ("framing", framing.is_some())], "uart"),
        Wire::Uart => (&[("elf_path", args.elf_path.is_given()), ("channel", args.channel.is_some())], "rtt"),
    };
    let Some((name, _)) = foreign.iter().find(|(_, is_given)| *is_given) else { return Ok(()) };
    Err(invalid(name, format!("is only for via: \"{other}\"")).next("Leave it out, or change `via`."))
}

fn request(args: &Args) -> Result<Request, Failure> {
    let ending = args.line_ending.map_or(if args.hex.is_some() { "" } else { "\r" }, |ending| ending.0);
    let mut bytes = match (args.text.as_ref().map(|text| text.0.as_str()), &args.hex) {
        (None | Some(""), Some(hex)) => {
            parse_hex(hex).ok_or_else(|| invalid("hex", "must be pairs of hex digits, such as \"1b 5b 41\""))?
        }
        (Some(text), None) if ending.is_empty() => text.into(),
        (Some(text), None) => text.lines().collect::<Vec<_>>().join(ending).into(),
        _ => return Err(one_of(&["text", "hex"])),
    };
    bytes.extend(ending.bytes());
    if bytes.is_empty() {
        return Err(invalid(if args.hex.is_some() { "hex" } else { "text" }, "is empty, so there is nothing to send"));
    }
    let pace = Duration::from_millis(args.pace_ms.map_or(0, |pace| pace.0.into()));
    if pace.as_secs_f64() * bytes.len() as f64 > LONGEST_WAIT {
        return Err(invalid("pace_ms", format!("makes this send last over {LONGEST_WAIT} s")).next("Send it in parts."));
    }
    let Listen { patterns, window, .. } = args.patterns.listen(args.seconds);
    Ok(Request { bytes, pace, patterns, prompt: args.prompt.clone(), window })
}

fn report_reply(args: &Args, request: &Request, exchange: &Exchange, report: &mut Report) {
    let (reply, raw) = (&exchange.reply, &exchange.raw);
    let is_garbled = verify::is_garbled(reply);
    let shown = reply.floor_char_boundary(if is_garbled { GARBLED_BYTES } else { View::default().limit });
    (report.reply, report.reply_cut_bytes) = (reply[..shown].to_owned(), reply.len() - shown);
    report.reply_lost_bytes = exchange.lost_bytes;
    report.before_echo = format!("{:.1000}", exchange.before_echo.trim_start());
    report.prompt = exchange.prompt.as_ref().map(|prompt| format!("{prompt:.200}"));
    if is_garbled || reply.contains(char::REPLACEMENT_CHARACTER) || args.hex.is_some() {
        (report.received_hex, report.received_bytes) = (spaced_hex(&raw[..raw.len().min(GARBLED_BYTES)]), raw.len());
    }
    (report.echo_removed, report.pages_answered) = (exchange.echoed, exchange.pages);
    report.matches = MatchReport::of(&request.patterns, &exchange.matches, reply);
    report.ended_by = Some(match exchange.ending {
        Ending::Expect => "expect",
        Ending::FailOn => "fail_on",
        Ending::Prompt => "prompt",
        Ending::Silence => "silence",
        Ending::Time => "time",
        Ending::Size => "size",
    });
    (report.cursor_at_send, report.cursor) = (Some(exchange.first), Some(exchange.next));
}

pub(super) fn parse_hex(text: &str) -> Option<Vec<u8>> {
    let digit = |byte: u8| char::from(byte).to_digit(16).map(|digit| digit as u8);
    let pairs = text.split_whitespace().flat_map(|word| word.trim_start_matches("0x").as_bytes().chunks(2));
    pairs.map(|pair| Some(digit(*pair.first()?)? << 4 | digit(*pair.get(1)?)?)).collect()
}
