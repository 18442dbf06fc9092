//! ITM text over SWO, from the file that OpenOCD fills with the probe's raw trace data.

use std::fs::File;
use std::io::Read;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::Mutex;
use tokio::time::timeout;

use super::chip::Chip;
use super::itm::Decoder;
use super::link::{Link, Trouble};
use super::step::{Step, TRACE_FILE};
use super::{entry, errors};
use crate::base::{Call, ErrorKind};
use crate::cortexm::{DEMCR, DEMCR_TRCENA, ITM_TCR};
use crate::engine::{Reply, Route, Sink, SwoCapture, Trace};

/// What every probe with SWO can take.
const FASTEST_PIN_HZ: u32 = 2_000_000;
const ITM_TER: u32 = 0xE000_0E00;
const ITM_LAR: u32 = 0xE000_0FB0;
const UNLOCK: u32 = 0xC5AC_CE55;
/// ITMENA, and trace bus ID 1.
const ITM_ON: u32 = 1 | 1 << 16;
const TPIU: u32 = 0xE004_0000;
const PRESCALER: u32 = 0x10;
const FETCH: Step = Step::Sleep { milliseconds: 10 };
const PARTING_WAIT: Duration = Duration::from_secs(3);

struct Capture {
    link: Arc<Mutex<Link>>,
    path: PathBuf,
    file: Option<File>,
    decoder: Decoder,
}

pub async fn start(
    shared: &Arc<Mutex<Link>>,
    call: &Call,
    route: Route,
    trace: Trace,
) -> (Reply, Option<Box<dyn SwoCapture>>) {
    let link = &mut *shared.lock().await;
    let (mut reply, path) = (Reply::empty(errors::ended("")), link.folder.join(TRACE_FILE));
    // OpenOCD adds to the file, and earlier text would pass for new.
    let _ = std::fs::remove_file(&path);
    let starting = async {
        let chip = entry::enter(link, call, route, None, &mut reply).await?;
        link.carry_out(call, &steps(&chip, trace), ErrorKind::ToolFailed).await
    };
    match starting.await {
        Ok(()) => {
            return (
                reply,
                Some(Box::new(Capture {
                    link: shared.clone(),
                    path,
                    file: None,
                    decoder: Decoder::of_port(trace.port),
                })),
            );
        }
        Err(Trouble::Refused(cause)) => (reply.cause, reply.has_complained) = (cause, true),
        Err(Trouble::Aborted(failure)) => reply.aborted = Some(failure),
    }
    if !link.is_held() {
        link.close().await;
    }
    (reply, None)
}

fn steps(chip: &Chip, trace: Trace) -> Vec<Step> {
    let set = Step::SetBits;
    let mut steps = vec![Step::ExpectCore, set(DEMCR, DEMCR_TRCENA)];
    let mut base = TPIU;
    match (chip.series(), chip.debug_unit()) {
        // It has a trace clock, an SWO block and a funnel of its own (RM0433, 60.5).
        (Some("STM32H7"), Some(unit)) => {
            base = unit + 0x2000;
            let funnel = unit + 0x3000;
            steps.extend([
                Step::SetDebugBits(unit, 7 << 20),
                Step::write(base + 0xFB0, UNLOCK),
                Step::write(funnel + 0xFB0, UNLOCK),
                set(funnel, 1),
            ]);
        }
        (Some("STM32N6"), _) => base = 0xE008_A000,
        // TRACE_IOEN and TRACE_EN. TRACE_MODE is the owner's, and is asynchronous unless they use a trace port.
        (Some("STM32H5" | "STM32L5" | "STM32U3" | "STM32U5"), Some(unit)) => steps.push(Step::SetDebugBits(unit, 0x30)),
        (_, Some(unit @ 0xE004_2000)) => steps.push(Step::SetDebugBits(unit, 0x20)),
        _ => {}
    }
    let divider = trace.core_hz.div_ceil(FASTEST_PIN_HZ).max(1);
    // OpenOCD listens before it sets the rate, and would hear some bytes at that of an earlier capture.
    steps.push(Step::write(base + PRESCALER, divider - 1));
    steps.push(Step::StartTrace { base, core_hz: trace.core_hz, pin_hz: trace.core_hz / divider });
    steps.extend([Step::write(ITM_LAR, UNLOCK), set(ITM_TCR, ITM_ON), set(ITM_TER, 1 << trace.port)]);
    steps
}

impl Capture {
    /// False if OpenOCD did not carry out `steps`.
    async fn read_on(&mut self, steps: &[Step], sink: Sink<'_>) -> bool {
        let mut link = self.link.lock().await;
        let Some(process) = &mut link.process else { return false };
        let is_done = process.pipe.ask(steps).await.is_ok_and(|answers| answers.refusal.is_none());
        self.file = self.file.take().or_else(|| File::open(&self.path).ok());
        let mut stream = Vec::new();
        let is_read = self.file.as_mut().is_some_and(|file| file.read_to_end(&mut stream).is_ok());
        sink(&self.decoder.feed(&stream));
        is_done && is_read
    }
}

#[async_trait]
impl SwoCapture for Capture {
    async fn follow(&mut self, sink: Sink<'_>) {
        while self.read_on(&[FETCH], sink).await {}
    }

    async fn finish(mut self: Box<Self>, sink: Sink<'_>) -> Result<(), String> {
        // A probe that was pulled out only gives no more data, so the link is tried too.
        let is_whole =
            timeout(PARTING_WAIT, self.read_on(&[FETCH, Step::EndTrace, Step::ExpectCore], sink)).await == Ok(true);
        let _ = std::fs::remove_file(&self.path);
        if !is_whole {
            self.link.lock().await.close().await;
            return Err("OpenOCD lost the probe or the target during the capture".into());
        }
        match self.decoder.has_overflowed {
            true => Err("the ITM overflowed, and dropped some of the text".into()),
            false => Ok(()),
        }
    }
}
