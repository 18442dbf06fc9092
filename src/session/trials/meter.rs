//! Experiments with a power meter. With no [`SupplyConsent`](supply::SupplyConsent), none can set or switch its supply.

use std::time::Duration;

use super::Tried;
use crate::base::{ErrorKind, ProbeSerial};
use crate::engine::{Finding, MeterTrial};
use crate::session::supply::{self, Supply};
use crate::session::{Session, current};
use crate::streams::meter::decode::Item;
use crate::streams::meter::{Acquisition, Flaw, Plan};

const LENGTH: Duration = Duration::from_millis(200);

pub async fn run(session: &Session, serial: Option<ProbeSerial>, trial: MeterTrial) -> Tried {
    match ask(session, serial, trial).await {
        Err(failure) if failure.kind == ErrorKind::MeterRefused => Ok(Finding::Broken(failure.message)),
        Err(failure) if failure.kind == ErrorKind::SupplyOff => Ok(Finding::NotChecked(failure.message)),
        outcome => outcome,
    }
}

async fn ask(session: &Session, serial: Option<ProbeSerial>, trial: MeterTrial) -> Tried {
    let (named, mut probe) = supply::choose(session, serial).await?;
    let mut supply = Supply::open(session, &named).await?;
    Ok(match trial {
        MeterTrial::Name => Finding::Held(format!("{}, firmware {}", supply.meter.model.name(), supply.meter.firmware)),
        MeterTrial::Supply => {
            let output = supply.is_on.map_or("not given", |is_on| if is_on { "on" } else { "off" });
            let voltage = supply.millivolts.map_or("not given".into(), |millivolts| format!("{millivolts} mV"));
            let seen = format!("its output is {output}, and its voltage is {voltage}");
            Finding::held_if(supply.is_on.is_some() && supply.millivolts.is_some(), seen)
        }
        MeterTrial::Settings => {
            supply.meter.prepare(Plan::new(LENGTH, 1000)?).await?;
            Finding::Held("each was acknowledged".into())
        }
        MeterTrial::Stream(rate_hz) => {
            judge(&current::measure(session, &mut supply, probe.as_mut(), Plan::new(LENGTH, rate_hz)?, None).await?)
        }
    })
}

fn judge(taken: &Acquisition) -> Finding {
    let (all, wanted) = (taken.recording.all, taken.plan.samples());
    let got = format!("{} of {wanted} samples came", all.count);
    match &taken.flaw {
        None => Finding::held_if(all.count == wanted, format!("{got}, averaging {:.1} µA", all.average())),
        Some(flaw @ (Flaw::TooMany | Flaw::Sent(Item::Stamp(_) | Item::Garbled))) => {
            Finding::Broken(format!("{got}, and then what we do not understand: {flaw:?}"))
        }
        Some(Flaw::PortLost(failure)) => Finding::Inconclusive(failure.to_string()),
        Some(flaw) => Finding::Inconclusive(format!("{got}, and then the stream broke off: {flaw:?}")),
    }
}
