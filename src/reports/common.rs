//! The fields that any result can have, whichever tool made it.

use serde_json::Value;

use super::{Hex, IN_FLASH_LOADER, Nested, report};
use crate::base::{EngineKind, Interface, Span, Topic};
use crate::effects::Effect;
use crate::engine::Entry;
use crate::session::ledger::LostStop;
use crate::session::{CoreAfter, Log, Session};

report! {
    pub struct Common {
        /// What the call left changed on the target, apart from resets and halts.
        target_changes: Vec<String>,
        /// The probe that was used.
        probe_serial: Option<String>,
        /// `openocd`, if that engine was used.
        engine: Option<&'static str>,
        /// The probe's serial is not hex, so it cannot be named.
        serial_note: Option<&'static str>,
        /// `jtag`, if the call did not use SWD.
        interface: Option<&'static str>,
        /// The debug clock, with JTAG, with `STLINK_MCP_SWD_KHZ` set, or if the result is not verified.
        interface_clock_khz: Option<u32>,
        /// `UR` or `HWRSTPULSE`, if the call connected by a reset.
        connect_mode: Option<&'static str>,
        /// How a core that the call halted or started was left.
        core_after: Option<&'static str>,
        /// The probe stays held until `release_probe`.
        gdb_server_held: bool,
        /// The client whose call began that hold.
        held_by: Option<String>,
        /// The core is no longer where this client's `run_until` left it, and why.
        stop_lost: Option<&'static str>,
        /// The serial port that was used.
        console_port: Option<String>,
        /// `development` or `flash`, on a part with boot pins.
        boot_mode: Option<&'static str>,
        /// The registers that the call's reads have changed, each with the effect.
        read_effects: Vec<Value>,
        /// The file that holds flash as it was before the call.
        backup: Option<String>,
        /// An earlier erase or write was never read back.
        interrupted_write: Nested<InterruptedWrite>,
        /// The address of the RTT control block.
        control_block: Option<Hex>,
        /// The RAM that was searched for that block.
        scanned: Vec<String>,
        /// Why reading RTT between calls ended by itself.
        keep_reading_ended: Option<String>,
        /// The target's RTT buffer was found full.
        buffer_full: Option<String>,
        /// The defmt frames that could not be decoded.
        defmt_frames_lost: u64,
        /// The access port is a guess.
        access_port_warning: Option<String>,
        /// The call first ended a hold on the probe.
        released_probe_first: Option<String>,
        /// Another client has released this probe.
        release_note: Option<String>,
        /// The target was reset to get in.
        recovery_note: Option<String>,
        /// The probe's last user ended without letting go.
        takeover_note: Option<String>,
        /// The core is held, or a hold has ended.
        hold_note: Option<String>,
        /// This programmer takes few commands at a time, which makes calls slower.
        chain_note: Option<String>,
        /// The ELF that was used, if `elf_path` was left out.
        remembered_elf: Option<String>,
        /// No ELF was given, the remembered one was rebuilt or does not run, or no copy could be kept.
        elf_note: Option<String>,
        /// `STLINK_MCP_RECORD` is set, and something was not recorded.
        record_note: Option<String>,
    } unless verified {
        /// How the serial port was found.
        console_port_source: Option<&'static str>,
    }
}

report! {
    pub struct InterruptedWrite {
        /// The backup that it took first.
        backup: Option<String>,
        /// What to do about it.
        note: Option<&'static str>,
    }
}

impl Common {
    pub fn of(session: &Session, log: &Log, is_verified: bool) -> Self {
        let (remark, rtt) = (|topic| session.call.remark_on(topic), &log.rtt);
        let when_full =
            if rtt.waits_when_full { "the firmware waited for room" } else { "the firmware may have dropped text" };
        Self {
            target_changes: log.effects.changes.iter().map(ToString::to_string).collect(),
            probe_serial: log.probe.as_ref().map(ToString::to_string),
            engine: log.engine.filter(|&kind| kind == EngineKind::OpenOcd).map(EngineKind::name),
            serial_note: (log.probe.as_ref().filter(|serial| !serial.is_selectable()))
                .map(|_| "This serial is not hex, so the probe was used as the only one attached."),
            interface: log.interface.filter(|&interface| interface != Interface::Swd).map(Interface::name),
            interface_clock_khz: log.clock_khz.filter(|_| {
                !is_verified || log.interface == Some(Interface::Jtag) || session.host.settings.swd_khz.is_some()
            }),
            connect_mode: log
                .reset_entry
                .as_ref()
                .map(|entry| if *entry == Entry::UnderReset { "UR" } else { "HWRSTPULSE" }),
            core_after: log.core_after.map(|after| match after {
                CoreAfter::Seen(state) => state.name(),
                CoreAfter::InLoader => IN_FLASH_LOADER,
                CoreAfter::NotRead => "not read",
            }),
            gdb_server_held: log.held_by.is_some(),
            held_by: log.held_by.clone(),
            stop_lost: log.lost_stop.map(|lost| match lost {
                LostStop::Reset => "The core is no longer where run_until held it: the target was reset since.",
                LostStop::Resumed => "The core is no longer where run_until held it: another client let it go on.",
            }),
            console_port: log.console_port.as_ref().map(|port| port.path.clone()),
            console_port_source: log.console_port.as_ref().map(|port| port.source),
            boot_mode: log.is_development_boot.map(|is| if is { "development" } else { "flash" }),
            read_effects: log.read_effects.iter().map(Effect::to_json).collect(),
            backup: log.backup.as_ref().map(|path| path.display().to_string()),
            interrupted_write: Nested::default(),
            control_block: rtt.control_block.map(Hex),
            scanned: rtt.scanned.iter().map(Span::to_string).collect(),
            keep_reading_ended: rtt.reading_ended.clone(),
            buffer_full: (rtt.times_full > 0)
                .then(|| format!("The target's buffer was found full ({}x): {when_full}.", rtt.times_full)),
            defmt_frames_lost: rtt.frames_lost,
            access_port_warning: remark(Topic::AssumedAccessPort),
            released_probe_first: remark(Topic::ReleasedFirst),
            release_note: remark(Topic::ReleasedByAnother),
            recovery_note: remark(Topic::ResetToGetIn),
            takeover_note: remark(Topic::TookOver),
            hold_note: remark(Topic::HoldEnded),
            chain_note: remark(Topic::SplitBatches),
            remembered_elf: remark(Topic::ElfRecalled),
            elf_note: remark(Topic::ElfNotKept).or(remark(Topic::ElfChanged)),
            record_note: remark(Topic::NotRecorded),
        }
    }
}
