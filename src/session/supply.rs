//! A power meter as a board's supply: which meter, on which port, and what may be done with it.

use std::fs::File;
use std::time::Duration;

use super::ledger::{Change, Event, Seen};
use super::{Host, Probe, Session, hold, pause};
use crate::base::meters::{MeterPort, NamedMeter};
use crate::base::settings::ConsoleSetting;
use crate::base::{ErrorKind, Failure, ProbeSerial, locks};
use crate::engine::{Freshness, usb};
use crate::streams::meter::Meter;
use crate::streams::serial;

const V3PWR: u16 = 0x3757;
/// A meter calibrates itself at a new voltage, and ST's script waits this long.
const CALIBRATION_TIME: Duration = Duration::from_secs(1);
/// For the board's capacitors to empty.
pub(super) const OFF_TIME: Duration = Duration::from_secs(1);

/// Holding one proves that the owner allows changes to the supply, up to this voltage.
#[derive(Debug, Clone, Copy)]
pub struct SupplyConsent {
    max_millivolts: u32,
}

impl SupplyConsent {
    pub fn of(host: &Host, meter: &NamedMeter) -> Result<Self, Failure> {
        let refusal = |why: &str, what: &str| {
            Failure::new(ErrorKind::NotAllowed, format!("the supply was left alone, as {why}"))
                .next(format!("Only the person who configures this server can allow it, with {what}."))
        };
        match meter.max_millivolts {
            _ if !host.settings.allows("power_cycle") => Err(refusal(
                "changing it is turned off",
                "STLINK_MCP_ALLOW=power_cycle and `max_volts` under [[power_meter]] in the board file",
            )),
            None => Err(refusal(
                "nothing says what this board bears",
                "`max_volts` under [[power_meter]] in the board file",
            )),
            Some(max_millivolts) => Ok(Self { max_millivolts }),
        }
    }

    fn allows(self, millivolts: u32) -> Result<(), Failure> {
        let most = self.max_millivolts;
        if millivolts <= most {
            return Ok(());
        }
        Err(Failure::new(
            ErrorKind::NotAllowed,
            format!("{millivolts} mV is over this board's `max_volts` of {most} mV"),
        )
        .next(format!("Call measure_power with `millivolts` of at most {most}.")))
    }
}

/// The meter that supplies this probe's board. One that names no probe counts only while there is no other board.
pub async fn meter_of(session: &Session, serial: &ProbeSerial) -> Option<NamedMeter> {
    let with = |probe| session.host.meters.iter().find(|meter| meter.probe.as_ref() == probe).cloned();
    if let Some(own) = with(Some(serial)) {
        return Some(own);
    }
    let unowned = with(None)?;
    (session.host.list(&session.call, Freshness::Unchanged).await.ok()?.sole_probe().ok()? == *serial)
        .then_some(unowned)
}

/// The meter that a call means, and its board's probe. Current is often measured with no probe attached.
pub async fn choose(session: &Session, serial: Option<ProbeSerial>) -> Result<(NamedMeter, Option<Probe>), Failure> {
    let attached = match &serial {
        Some(serial) => vec![serial.clone()],
        None => {
            let list = session.host.list(&session.call, Freshness::Unchanged).await;
            list.into_iter().flat_map(|list| list.probes).map(|probe| probe.serial).collect()
        }
    };
    session.call.check_cancelled()?;
    if let [only] = &attached[..]
        && let Some(meter) = meter_of(session, only).await
    {
        return Ok((meter, Some(session.probe(serial).await?)));
    }
    match (serial, &session.host.meters[..]) {
        (Some(serial), _) => {
            Err(Failure::new(ErrorKind::NoMeter, format!("no meter is known to supply probe {serial}")).next(format!(
                "Its owner can put probe_serial = \"{serial}\" under [[power_meter]] in the board file."
            )))
        }
        (None, [meter]) => match meter.probe.clone().filter(|probe| attached.contains(probe)) {
            Some(probe) => Ok((meter.clone(), Some(session.probe(Some(probe)).await?))),
            None => pause::check_supply(session, meter.probe.as_ref()).map(|()| (meter.clone(), None)),
        },
        (None, _) => {
            Err(Failure::new(ErrorKind::SeveralProbes, "there are several meters")
                .next("Give the board's `probe_serial`."))
        }
    }
}

/// Text sent there could change the supply without consent.
pub(super) fn is_a_meter(host: &Host, path: &str) -> bool {
    host.meters.iter().filter_map(|meter| path_of(host, &meter.port).ok()).any(|own| is_same(&own, path))
}

fn is_same(path: &str, other: &str) -> bool {
    serial::resolved(path) == serial::resolved(other)
}

fn stlinks(host: &Host) -> impl Iterator<Item = usb::Device> + use<> {
    usb::devices(&host.settings.usb_devices).into_iter().filter(usb::Device::is_stlink)
}

/// A V3PWR's first port is the target's UART, so trying each in turn would type at the firmware.
fn path_of(host: &Host, port: &MeterPort) -> Result<String, Failure> {
    let serial = match port {
        MeterPort::Path(path) => return Ok(path.clone()),
        MeterPort::OfV3pwr(serial) => serial,
    };
    let device = stlinks(host).find(|it| it.product == V3PWR && ProbeSerial::of_usb(&it.serial) == *serial);
    let second = device.and_then(|it| it.second_port.or_else(|| serial::ports_of(serial).into_iter().nth(1)));
    second.ok_or_else(|| {
        Failure::new(ErrorKind::NoMeter, format!("no STLINK-V3PWR with two serial ports has the serial {serial}"))
            .next("Plug it in, or give the meter's `port` under [[power_meter]] in the board file.")
    })
}

fn is_a_console(host: &Host, path: &str) -> bool {
    let stated: Vec<String> = match &host.settings.console {
        ConsoleSetting::BySerial(ports) => ports.values().cloned().collect(),
        ConsoleSetting::SoleProbe(port) => vec![port.clone()],
    };
    stated.into_iter().chain(stlinks(host).filter_map(|it| it.port)).any(|console| is_same(&console, path))
}

/// A meter that this call has to itself.
pub struct Supply {
    pub meter: Meter,
    pub path: String,
    /// As the meter last reported them, if it does.
    pub millivolts: Option<u32>,
    pub is_on: Option<bool>,
    session: Session,
    _lock: File,
}

impl Supply {
    pub async fn open(session: &Session, named: &NamedMeter) -> Result<Self, Failure> {
        let (host, call) = (&session.host, &session.call);
        let path = path_of(host, &named.port)?;
        if is_a_console(host, &path) {
            let message = format!("{path} is a board's console and not a meter, so nothing was sent to it");
            return Err(Failure::new(ErrorKind::BadSetting, message)
                .next("Name the meter's own port. For an STLINK-V3PWR, give its serial number in place of a port."));
        }
        let name = crc32fast::hash(serial::resolved(&path).as_os_str().as_encoded_bytes());
        let file = host.settings.run_folder.join(format!("meter-{name:08x}.lock"));
        let _lock = call.within(call.time_left() / 2, locks::exclusive(&file)).await?.ok_or_else(|| {
            Failure::new(ErrorKind::PortUnavailable, format!("another call is using the meter on {path}"))
                .next("Call again when it has returned.")
        })??;
        let meter = Meter::open(&path).await?;
        let (millivolts, is_on) = (meter.millivolts().await?, meter.is_on().await?);
        Ok(Self { meter, path, millivolts, is_on, session: session.clone(), _lock })
    }

    pub(super) async fn set_millivolts(
        &mut self,
        probe: Option<&mut Probe>,
        consent: SupplyConsent,
        wanted: u32,
    ) -> Result<(), Failure> {
        consent.allows(wanted)?;
        let (model, (range, step)) = (self.meter.model, self.meter.model.millivolts());
        if !range.contains(&wanted) || !wanted.is_multiple_of(step) {
            let (least, most) = range.into_inner();
            return Err(Failure::new(
                ErrorKind::InvalidArgument,
                format!("an {} cannot supply {wanted} mV", model.name()),
            )
            .next(format!("Give `millivolts` from {least} to {most}, in steps of {step}.")));
        }
        if self.millivolts == Some(wanted) {
            return Ok(());
        }
        self.record(probe, Change::SupplyVoltage(wanted));
        self.meter.set_millivolts(wanted).await?;
        self.session.call.pause(CALIBRATION_TIME).await?;
        match *self.millivolts.insert(self.meter.millivolts().await?.unwrap_or(wanted)) {
            found if found == wanted => Ok(()),
            found => Err(disobeyed(&format!("{wanted} mV"), &format!("{found} mV"))),
        }
    }

    /// To be asked before the supply goes off, too, if it is to come back.
    pub(super) fn check_voltage(&self, consent: SupplyConsent) -> Result<(), Failure> {
        consent.allows(self.millivolts.ok_or_else(|| {
            Failure::new(ErrorKind::NotAllowed, "the meter does not say its voltage, so the supply was left alone")
                .next("Call measure_power with `millivolts` and `supply`.")
        })?)
    }

    /// A cancellation does not stop it, so that a cycle can always end with the power on.
    pub(super) async fn switch(
        &mut self,
        mut probe: Option<&mut Probe>,
        consent: SupplyConsent,
        on: bool,
    ) -> Result<(), Failure> {
        if on {
            self.check_voltage(consent)?;
        }
        if self.is_on == Some(on) {
            return Ok(());
        }
        if let Some(probe) = probe.as_deref_mut() {
            hold::end_first(probe).await;
            probe.state_mut().identity = None;
            probe.record(Event::Undone(Change::SupplySwitched(!on)));
            if on {
                probe.state_mut().console.mark_now("reset");
                probe.record(Event::Reset);
            }
        } else {
            let effects = &mut self.session.log().effects;
            effects.changes.retain(|change| *change != Change::SupplySwitched(!on));
            effects.reset = effects.reset.max(if on { Seen::Unknown } else { Seen::No });
        }
        self.record(probe, Change::SupplySwitched(on));
        self.is_on = None;
        self.meter.switch(on).await?;
        let word = |on| if on { "on" } else { "off" };
        match *self.is_on.insert(self.meter.is_on().await?.unwrap_or(on)) {
            found if found == on => Ok(()),
            found => Err(disobeyed(word(on), word(found))),
        }
    }

    fn record(&self, probe: Option<&mut Probe>, change: Change) {
        match probe {
            Some(probe) => probe.record(Event::Changed(change)),
            None => self.session.log().effects.changes.push(change),
        }
    }
}

fn disobeyed(wanted: &str, found: &str) -> Failure {
    Failure::new(ErrorKind::MeterRefused, format!("the meter acknowledged {wanted}, and then reported {found}"))
        .next("Replug the meter, and call again.")
}
