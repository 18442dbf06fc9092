use std::time::Duration;

use super::arguments::invalid;
use super::params::{EXPECT, FAIL_ON, LONGEST_WAIT, PROBE, SECONDS};
use super::serial_line::{self, BAUD, FRAMING, PORT};
use super::{Call, Effect, Kind, Param, Tool, health_report, rtt, streams};
use crate::base::{Failure, spaced_hex};
use crate::probe::{Ending, Exchange, Request, View};
use crate::verify::{self, Verdict};

pub const TOOL: Tool = Tool {
    name: "send_console",
    description: "Type at the firmware and return its reply, without the echo. Answers pagers, and waits for expect, \
                  a prompt or silence.",
    effect: Effect::Destructive,
    params: &[
        Param::new("text", Kind::Text, "The command."),
        Param::new("line_ending", Kind::Choice(&["cr", "lf", "crlf", "none"]), "Default cr."),
        Param::new("hex", Kind::Text, "Raw bytes in place of text: 03 is Ctrl-C."),
        EXPECT,
        FAIL_ON,
        Param::new("prompt", Kind::Pattern, "An unusual prompt."),
        Param::new("seconds", SECONDS, "Default 5."),
        Param::new("pace_ms", Kind::Integer { least: 0, most: 1000 }, "Pause after each byte."),
        Param::new("via", Kind::Choice(&["uart", "rtt"]), ""),
        Param::new("elf_path", Kind::Path, "For rtt."),
        rtt::CHANNEL,
        PORT,
        BAUD,
        FRAMING,
        PROBE,
    ],
    run: |call| Box::pin(run(call)),
};

const GARBLED_BYTES: usize = 256;

async fn run(call: Call) -> Result<Verdict, Failure> {
    let request = request(&call)?;
    let over_rtt = call.args.text("via") == Some("rtt");
    let (foreign, wire): (&[&str], _) =
        if over_rtt { (&["port", "baud", "framing"], "uart") } else { (&["elf_path", "channel"], "rtt") };
    if let Some(name) = foreign.iter().find(|name| call.args.has(name)) {
        return Err(invalid(name, format!("is only for via: \"{wire}\"")).next("Leave it out, or change `via`."));
    }
    if over_rtt {
        return send_over_rtt(&call, &request).await;
    }
    let exchange = serial_line::open(&call, false).await?.converse(&call.errand, &request).await?;
    report(&call, &request, &exchange);
    let replied = verify::replied(&request, &exchange);
    let is_silent = exchange.raw.is_empty() && exchange.trouble.is_none() && !call.args.has("port");
    if is_silent { health_report::explain_silence(&call, replied).await } else { Ok(replied) }
}

async fn send_over_rtt(call: &Call, request: &Request) -> Result<Verdict, Failure> {
    let channel = rtt::channel(call);
    call.note("sent_bytes", 0);
    let mut target = match rtt::attach(call, channel, true).await? {
        Ok(target) => target,
        Err(other_program) => return Ok(other_program),
    };
    let answer = target.converse_rtt(channel, request).await?;
    report(call, request, &answer.exchange);
    let replied = verify::rtt_replied(request, &answer);
    if answer.exchange.raw.is_empty() {
        health_report::explain_silence_at(call, target, replied).await
    } else {
        Ok(replied)
    }
}

fn request(call: &Call) -> Result<Request, Failure> {
    let given = call.args.one_of(&["text", "hex"])?;
    let text = call.args.text(given).unwrap_or_default();
    let ending = match call.args.text("line_ending").unwrap_or(if given == "hex" { "none" } else { "cr" }) {
        "cr" => "\r",
        "lf" => "\n",
        "crlf" => "\r\n",
        _ => "",
    };
    let mut bytes = match given {
        "hex" => parse_hex(text).ok_or_else(|| invalid("hex", "must be pairs of hex digits, such as \"1b 5b 41\""))?,
        _ if ending.is_empty() => text.into(),
        _ => text.lines().collect::<Vec<_>>().join(ending).into(),
    };
    bytes.extend(ending.bytes());
    if bytes.is_empty() {
        return Err(invalid(given, "is empty, so there is nothing to send"));
    }
    let pace = Duration::from_millis(call.args.number("pace_ms").unwrap_or(0).into());
    if pace.as_secs_f64() * bytes.len() as f64 > LONGEST_WAIT {
        return Err(invalid("pace_ms", format!("makes this send last over {LONGEST_WAIT} s")).next("Send it in parts."));
    }
    let window = call.args.seconds("seconds").unwrap_or(Duration::from_secs(5));
    Ok(Request { bytes, pace, patterns: call.patterns(), prompt: call.args.pattern("prompt"), window })
}

pub(super) fn parse_hex(text: &str) -> Option<Vec<u8>> {
    let digit = |byte: u8| char::from(byte).to_digit(16).map(|digit| digit as u8);
    let pairs = text.split_whitespace().flat_map(|word| word.trim_start_matches("0x").as_bytes().chunks(2));
    pairs.map(|pair| Some(digit(*pair.first()?)? << 4 | digit(*pair.get(1)?)?)).collect()
}

fn report(call: &Call, request: &Request, exchange: &Exchange) {
    let (journal, reply) = (call.journal(), &exchange.reply);
    let is_garbled = verify::is_garbled(reply);
    let shown = reply.floor_char_boundary(if is_garbled { GARBLED_BYTES } else { View::default().limit });
    call.note("reply", &reply[..shown]);
    journal.note_some("reply_cut_bytes", Some(reply.len() - shown).filter(|&cut| cut > 0));
    let early = exchange.before_echo.trim_start();
    journal.note_some("before_echo", (!early.is_empty()).then(|| format!("{early:.1000}")));
    if is_garbled || reply.contains(char::REPLACEMENT_CHARACTER) || call.args.has("hex") {
        call.note("received_hex", spaced_hex(&exchange.raw[..exchange.raw.len().min(GARBLED_BYTES)]));
        call.note("received_bytes", exchange.raw.len());
    }
    journal.note_some("reply_lost_bytes", Some(exchange.lost_bytes).filter(|&lost| lost > 0));
    journal.note_some("prompt", exchange.prompt.as_ref().map(|prompt| format!("{prompt:.200}")));
    call.note("echo_removed", exchange.echoed);
    journal.note_some("pages_answered", Some(exchange.pages).filter(|&pages| pages > 0));
    streams::report_matches(call, &request.patterns, &exchange.matches, reply);
    let ended_by = match exchange.ending {
        Ending::Expect => "expect",
        Ending::FailOn => "fail_on",
        Ending::Prompt => "prompt",
        Ending::Silence => "silence",
        Ending::Time => "time",
        Ending::Size => "size",
    };
    call.note("ended_by", ended_by);
    call.note("cursor_at_send", exchange.first);
    call.note("cursor", exchange.next);
}
