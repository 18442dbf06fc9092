//! Choosing the serial port of a call: the one that `port` names, or a probe's console.

use std::sync::Arc;

use super::arguments::invalid;
use super::{Call, Kind, Param};
use crate::base::Failure;
use crate::probe::{Framing, Line, Tuning};

pub const PORT: Param = Param::new("port", Kind::Text, "Any serial port, in place of a probe's.");
pub const BAUD: Param = Param::new("baud", Kind::Integer { least: 50, most: 20_000_000 }, "Kept while open.");
pub const FRAMING: Param = Param::new("framing", Kind::Text, "Default 8N1.");

/// The value of `port`, which cannot go with `probe_serial`.
pub fn port(call: &Call) -> Result<Option<&str>, Failure> {
    match call.args.text("port").map(str::trim) {
        Some(_) if call.args.has("probe_serial") => {
            Err(invalid("port", "cannot go with `probe_serial`").next("Leave out one of the two."))
        }
        Some(path) if cfg!(unix) && !path.starts_with('/') => {
            Err(invalid("port", "must be an absolute path, such as /dev/ttyUSB0").next("list_probes has the ports."))
        }
        port => Ok(port),
    }
}

/// With `in_turn`, earlier calls on the probe finish first.
pub async fn open(call: &Call, in_turn: bool) -> Result<Arc<Line>, Failure> {
    let framing = call.args.text("framing").map(|text| {
        Framing::parse(text)
            .ok_or_else(|| invalid("framing", "must be 5 to 8 data bits, N, E or O, and 1 or 2 stop bits, such as 7E1"))
    });
    let (tuning, port) = (Tuning { baud: call.args.number("baud"), framing: framing.transpose()? }, port(call)?);
    let line = match port {
        Some(path) => {
            call.note("console_port", path);
            call.station.port_line(path, tuning).await?
        }
        None => call.station.console_line(&call.errand, call.args.serial("probe_serial"), tuning, in_turn).await?,
    };
    call.journal().note_some("port_settings", line.speed().map(|speed| speed.to_string()));
    call.journal().note_some("console_gap_note", line.take_gap_note());
    Ok(line)
}
