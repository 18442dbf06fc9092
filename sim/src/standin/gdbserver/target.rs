//! Answers to GDB's packets.

use super::client::Client;
use super::description;
use super::log::Log;
use super::points::Points;
use crate::link::{Link, Operation, Refusal};
use crate::model::Model;
use crate::segment::Segment;

const DFSR: u32 = 0xE000_ED30;
const DEMCR: u32 = 0xE000_EDFC;
const TRCENA: u32 = 1 << 24;
const FEATURES: &str = "PacketSize=4000;qXfer:memory-map:read+;qXfer:features:read+;QStartNoAckMode+;\
                        QNonStop+;qXfer:threads:read+;hwbreak+;swbreak+";
const MEMORY_ERROR: &str = "E31";
const COMMAND_ERROR: &str = "E05";

pub struct Target {
    pub link: Link,
    pub log: Log,
    model: &'static Model,
    points: Points,
    /// A flash `load` is gathered and written at its end.
    flash_load: Vec<Segment>,
}

impl Target {
    pub fn new(link: Link, log: Log, model: &'static Model) -> Target {
        Target { link, log, model, points: Points::new(model), flash_load: Vec::new() }
    }

    pub fn halt_on_connect(&mut self) -> Result<(), Refusal> {
        self.log.note("haltOnConnect", "Try halt...");
        self.link.operate(Operation::Halt)?;
        self.enable_trace()
    }

    pub fn reset_and_halt(&mut self, by_pin: bool) -> Result<(), Refusal> {
        self.link.operate(Operation::Reset { by_pin, then_halt: true })?;
        self.enable_trace()
    }

    /// Logs DFSR and clears it. Bits from before the first resume are still in it.
    pub fn log_halt_reason(&mut self) -> Result<(), Refusal> {
        let dfsr = self.link.read_word(DFSR)?;
        self.log.note("Device_GetStatus", "ST-LINK device status: HALT_MODE");
        self.log.note("Device_GetHaltReason", &format!("NVIC_DFSR_REG = 0x{dfsr:08X} "));
        self.link.write_word(DFSR, dfsr)
    }

    /// The reply, or `None` for a packet that is answered by the next stop.
    pub fn answer(&mut self, client: &mut Client, packet: &[u8]) -> Option<String> {
        let text = String::from_utf8_lossy(packet);
        let reply = match text.as_ref() {
            "c" | "s" => return self.resume(client, text == "s"),
            _ if text.starts_with("vCont;c") => return self.resume(client, false),
            _ if text.starts_with("vCont;s") => return self.resume(client, true),
            "k" => {
                client.gone = true;
                return None;
            }
            "QStartNoAckMode" => {
                client.acknowledges = false;
                "OK"
            }
            "QNonStop:0" | "QNonStop:1" => {
                client.non_stop = text.ends_with('1');
                "OK"
            }
            "?" if client.non_stop => "T05thread:1;",
            "?" => "S05",
            "!" | "vStopped" => "OK",
            "qC" => "QC1",
            "vCont?" => "vCont;c;s;t",
            _ if text.starts_with("qSupported") => FEATURES,
            _ if text.starts_with('T') => "OK",
            _ => {
                return Some(self.access(packet, &text).unwrap_or_else(|_| MEMORY_ERROR.to_owned()));
            }
        };
        Some(reply.to_owned())
    }

    fn resume(&mut self, client: &mut Client, one_step: bool) -> Option<String> {
        if self.link.operate(if one_step { Operation::Step } else { Operation::Resume }).is_err() {
            return Some(COMMAND_ERROR.to_owned());
        }
        self.log.note("Device_GetStatus", "ST-LINK device status: RUN_MODE");
        client.awaits_stop = true;
        client.non_stop.then(|| "OK".to_owned())
    }

    fn access(&mut self, packet: &[u8], text: &str) -> Result<String, Refusal> {
        let name_len = match packet.first() {
            Some(b'q' | b'v') => text.find([':', ',', ';']).map_or(text.len(), |end| end + 1),
            _ => text.chars().next().map_or(0, char::len_utf8),
        };
        let (name, operands) = text.split_at(name_len);
        let fields: Vec<&str> = operands.split([',', ':', '=', ';']).collect();
        let field = |index: usize| fields.get(index).copied().ok_or(Refusal::Failed);
        let number = |index: usize| u32::from_str_radix(field(index)?, 16).map_err(|_| Refusal::Failed);
        let unhex = |index: usize| hex::decode(field(index)?).map_err(|_| Refusal::Failed);
        let binary = |colons: usize| packet.splitn(colons + 1, |&byte| byte == b':').nth(colons).ok_or(Refusal::Failed);
        match name {
            "g" => return self.read_registers(description::numbers(self.model)),
            "p" => return self.read_registers([number(0)? as usize]),
            "m" => {
                return self.link.read(number(0)?, number(1)? as usize).map(hex::encode);
            }
            "qXfer:" => {
                return Ok(self.transfer(field(0)?, number(3)? as usize, number(4)? as usize));
            }
            "qRcmd," => return Ok(self.monitor(&String::from_utf8_lossy(&unhex(0)?))),
            "G" => self.write_registers(description::numbers(self.model), &unhex(0)?)?,
            "P" => self.write_registers([number(0)? as usize], &unhex(1)?)?,
            "M" => self.link.write(number(0)?, &unhex(2)?)?,
            "X" if number(1)? == 0 => {}
            "X" => self.link.write(number(0)?, binary(1)?)?,
            "Z" => {
                let (kind, len) = (number(0)?, number(2)?);
                if kind >= 2 && !matches!(len, 1 | 2 | 4) {
                    self.log.note("watchpoint", &format!("Unsupported value of length ({len}), patching to 1-byte"));
                }
                self.points.insert(&mut self.link, (kind, number(1)?), len)?;
            }
            "z" => self.points.remove(&mut self.link, (number(0)?, number(1)?))?,
            "D" => self.link.operate(Operation::Detach)?,
            "vCont;" => self.link.operate(Operation::Halt)?,
            "vFlashErase:" => {}
            "vFlashWrite:" => self.flash_load.push(Segment { address: number(0)?, bytes: binary(2)?.to_vec() }),
            "vFlashDone" => self.program_flash()?,
            _ => return Ok(String::new()),
        }
        Ok("OK".to_owned())
    }

    fn read_registers(&mut self, numbers: impl IntoIterator<Item = usize>) -> Result<String, Refusal> {
        let mut registers = self.link.registers()?;
        let mut reply = String::new();
        for number in numbers {
            let words = description::words(&mut registers, number).ok_or(Refusal::Failed)?;
            reply.extend(words.iter().map(|word| hex::encode(word.to_le_bytes())));
        }
        Ok(reply)
    }

    fn write_registers(&mut self, numbers: impl IntoIterator<Item = usize>, bytes: &[u8]) -> Result<(), Refusal> {
        let mut registers = self.link.registers()?;
        let mut values = bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word));
        for number in numbers {
            for word in description::words(&mut registers, number).ok_or(Refusal::Failed)? {
                *word = values.next().ok_or(Refusal::Failed)?;
            }
        }
        self.link.set_registers(registers)
    }

    fn transfer(&self, object: &str, offset: usize, len: usize) -> String {
        let document = match object {
            "features" => description::target(self.model),
            "memory-map" => description::memory_map(self.model),
            "threads" => description::THREADS.to_owned(),
            _ => return String::new(),
        };
        let rest = document.get(offset..).unwrap_or_default();
        if rest.len() > len { format!("m{}", &rest[..len]) } else { format!("l{rest}") }
    }

    fn monitor(&mut self, command: &str) -> String {
        let text = match command.trim() {
            command @ ("reset" | "reset hardware") => {
                let by_pin = command != "reset";
                let kind = if by_pin { "Hardware" } else { "System" };
                match self.reset_and_halt(by_pin) {
                    Ok(()) => {
                        format!("STM32 Successfully completed reset operation ({kind} reset)\n")
                    }
                    Err(_) => format!("Reset operation failure ({kind} reset)\n"),
                }
            }
            "halt" if self.link.operate(Operation::Halt).is_ok() => "Trying to halt core...\n".to_owned(),
            _ => return COMMAND_ERROR.to_owned(),
        };
        hex::encode(text)
    }

    /// ST's server hands a flash load to the programmer, which resets the target.
    fn program_flash(&mut self) -> Result<(), Refusal> {
        let segments = std::mem::take(&mut self.flash_load);
        let flash = &self.model.flash;
        let sectors = segments.iter().flat_map(|segment| flash.sectors_touched(segment.address, segment.end()));
        self.link.operate(Operation::Erase { sectors: sectors.collect() })?;
        self.link.operate(Operation::Program(segments))?;
        self.reset_and_halt(true)
    }

    fn enable_trace(&mut self) -> Result<(), Refusal> {
        let demcr = self.link.read_word(DEMCR)?;
        self.link.write_word(DEMCR, demcr | TRCENA)
    }
}
