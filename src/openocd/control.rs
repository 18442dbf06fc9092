//! Run control by plain accesses to the core's debug registers. No GDB server stands between.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};

use super::breakpoints::{self, Setting};
use super::chip::Chip;
use super::link::{Link, Trouble};
use super::replies::Answers;
use super::step::Step;
use super::{batches, entry, errors, registers};
use crate::base::{Call, ErrorKind, Failure, Span, word_of};
use crate::cortexm::{CCR, Comparators, CoreState, DWT_CTRL, Dhcsr, FP_CTRL, HaltReason};
use crate::engine::gdb;
use crate::engine::{Catch, Control, ControlEntry, ControlRequest, ControlStart, Point, Register, Reply};

const POLL_INTERVAL: Duration = Duration::from_millis(2);
const PARTING_WAIT: Duration = Duration::from_secs(2);
/// CCR's bits for the data and the instruction cache.
const CACHES: u32 = 3 << 16;
/// A request is read a few hundred bytes at a time, and has a limit.
const WRITE_SIZE: usize = 16 << 10;

struct Direct {
    link: Arc<Mutex<Link>>,
    chip: Chip,
    /// Each with the steps that take it out.
    points: Vec<(Point, Vec<Step>)>,
    /// We have turned the breakpoint unit on.
    owns_unit: bool,
    is_running: bool,
    is_detached: bool,
    reason: Option<u32>,
}

pub async fn start(shared: &Arc<Mutex<Link>>, call: &Call, request: ControlRequest) -> ControlStart {
    let link = &mut *shared.lock().await;
    let reset = (request.entry != ControlEntry::Attach)
        .then_some(Step::Reset { by_pin: request.entry == ControlEntry::UnderReset });
    let mut reply = Reply::not_run(Failure::cancelled());
    let entering = entry::enter(link, call, request.route, reset, &mut reply).await;
    let entered = (entering.is_ok() || reply.may_have_reset).then_some(request.entry);
    let halting = async {
        let chip = entering?;
        if link.process()?.pipe.guard().await.is_err() {
            return Err(Trouble::Refused(link.lose().await));
        }
        link.carry_out(call, &[Step::ExpectCore, Step::Halt], ErrorKind::NotHalted).await.map(|()| chip)
    };
    let control = match halting.await {
        Ok(chip) => {
            let link = shared.clone();
            Ok(Box::new(Direct {
                link,
                chip,
                points: Vec::new(),
                owns_unit: false,
                is_running: false,
                is_detached: false,
                reason: None,
            }) as _)
        }
        Err(trouble) => {
            // A guarded process lets the core go on as it ends.
            if let Some(process) = link.process.as_mut().filter(|_| entered.is_some()) {
                let _ = timeout(PARTING_WAIT, process.pipe.guard()).await;
                link.close().await;
            }
            Err(trouble.explain("halt the core"))
        }
    };
    ControlStart { entered, control }
}

impl Direct {
    /// Fails unless every step succeeds.
    async fn ask(&mut self, steps: &[Step], kind: ErrorKind, task: &str) -> Result<Answers, Failure> {
        let link = &mut *self.link.lock().await;
        link.note_request(steps);
        // A process that was started since knows nothing of this hold.
        let Some(process) = link.process.as_mut().filter(|process| process.pipe.is_guarded()) else {
            return Err(errors::ended("").explain(task));
        };
        let cause = match process.pipe.ask(steps).await {
            Ok(answers) if answers.refusal.is_none() => return Ok(answers),
            Ok(answers) => link.refusal(kind, &answers).await,
            Err(_) => link.lose().await,
        };
        Err(cause.explain(task))
    }

    async fn set_selected(&mut self, selector: u8, value: u32) -> Result<(), Failure> {
        self.ask(&[Step::SetRegister(selector, value)], ErrorKind::WriteFailed, "set a register").await.map(drop)
    }

    async fn number(&mut self, step: Step, task: &str) -> Result<u32, Failure> {
        self.ask(&[step], ErrorKind::ReadFailed, task).await?.number(0).ok_or_else(|| not_understood(task))
    }

    async fn state(&mut self) -> Result<CoreState, Failure> {
        Ok(Dhcsr(self.number(Step::Status, "read the core's state").await?).state())
    }

    async fn note_stop(&mut self) -> Result<(), Failure> {
        self.reason = Some(self.number(Step::TakeReason, "read why the core stopped").await?);
        self.is_running = false;
        Ok(())
    }

    async fn set_off(&mut self, step: Step) -> Result<(), Failure> {
        (self.is_running, self.reason) = (true, None);
        self.link.lock().await.turn.is_stopped = false;
        self.ask(&[step], ErrorKind::WriteFailed, "let the core go on").await.map(drop)
    }

    async fn half_at(&mut self, address: u32) -> Result<u16, Failure> {
        Ok(word_of(&[self.read(Span::new(address, 2)).await?, vec![0; 2]].concat()) as u16)
    }

    /// `None` if the core has no comparator left for it. One that the program uses is left alone.
    async fn plan(&mut self, point: Point) -> Result<Option<Setting>, Failure> {
        if let Point::Software(address) = point {
            let is_cached = self.chip.cpu.is_mainline() && self.word(CCR).await? & CACHES != 0;
            return Ok(self.half_at(address).await.ok().map(|half| breakpoints::software(address, half, is_cached)));
        }
        let fp_ctrl = self.word(FP_CTRL).await?;
        let units = Comparators::new(fp_ctrl, self.word(DWT_CTRL).await?);
        if let Point::Watch(span) = point {
            for function in breakpoints::watch_slots(units) {
                if self.word(function).await? & 0xF == 0 {
                    return Ok(breakpoints::watch(self.chip.cpu, function, span));
                }
            }
            return Ok(None);
        }
        let slots = breakpoints::breakpoint_slots(units);
        let words = self.read(slots).await?;
        let free = (slots.start..).step_by(4).zip(words.chunks(4)).find(|(_, word)| word_of(word) & 1 == 0);
        let mut setting =
            free.zip(point.code()).and_then(|((slot, _), address)| breakpoints::hardware(units, slot, address));
        if let Some(setting) = setting.as_mut().filter(|_| fp_ctrl & 1 == 0) {
            self.owns_unit = true;
            setting.set.push(breakpoints::switch_unit(true));
        }
        Ok(setting)
    }

    /// The steps that leave the core's debug units as they were found.
    fn undo(&self) -> Vec<Step> {
        let points = self.points.iter().flat_map(|(_, undo)| undo.iter().cloned());
        points.chain(self.owns_unit.then(|| breakpoints::switch_unit(false))).collect()
    }
}

#[async_trait]
impl Control for Direct {
    fn obstacle(&self) -> Option<Failure> {
        None
    }

    fn has_ended(&mut self) -> bool {
        let is_gone = |link: &mut Link| !link.is_held() || link.process.as_mut().is_none_or(|it| it.pipe.has_ended());
        self.link.try_lock().is_ok_and(|mut link| is_gone(&mut link))
    }

    fn quoted_in(&self, failure: Failure) -> Failure {
        failure
    }

    async fn read(&mut self, span: Span) -> Result<Vec<u8>, Failure> {
        let (words, task) = (span.aligned(4), format!("read {span}"));
        let steps: Vec<Step> = Step::reads(words).collect();
        let answers = self.ask(&steps, ErrorKind::ReadFailed, &task).await?;
        let bytes = batches::joined(&steps, &answers.results).ok_or_else(|| not_understood(&task))?;
        Ok(bytes.into_iter().skip((span.start - words.start) as usize).take(span.len as usize).collect())
    }

    async fn write(&mut self, address: u32, bytes: &[u8]) -> Result<(), Failure> {
        let task = format!("write {}", Span::new(address, bytes.len() as u32));
        let (head, rest) = bytes.split_at((address.wrapping_neg() as usize % 4).min(bytes.len()));
        let (words, tail) = rest.split_at(rest.len() & !3);
        let at = |part: usize| address.wrapping_add(part as u32);
        let singly = |bytes: &[u8], from: usize| -> Vec<Step> {
            bytes.iter().enumerate().map(|(index, &byte)| Step::WriteByte(at(from + index), byte)).collect()
        };
        let ends = [singly(head, 0), singly(tail, head.len() + words.len())].concat();
        for (index, chunk) in words.chunks(WRITE_SIZE).enumerate() {
            let step = Step::WriteWords(at(head.len() + index * WRITE_SIZE), chunk.chunks(4).map(word_of).collect());
            self.ask(&[step], ErrorKind::WriteFailed, &task).await?;
        }
        if ends.is_empty() { Ok(()) } else { self.ask(&ends, ErrorKind::WriteFailed, &task).await.map(drop) }
    }

    async fn registers(&mut self) -> Result<BTreeMap<String, u32>, Failure> {
        let (task, mut named) = ("read the core's registers", BTreeMap::new());
        let answers =
            self.ask(&registers::all().map(Step::Register).collect::<Vec<_>>(), ErrorKind::ReadFailed, task).await?;
        for (index, selector) in registers::all().enumerate() {
            registers::add(
                &mut named,
                self.chip.cpu,
                selector,
                answers.number(index).ok_or_else(|| not_understood(task))?,
            );
        }
        Ok(named)
    }

    async fn register(&mut self, register: Register) -> Result<u32, Failure> {
        self.number(Step::Register(registers::selector(register)), "read the core's registers").await
    }

    async fn set_register(&mut self, register: Register, value: u32) -> Result<(), Failure> {
        self.set_selected(registers::selector(register), value).await
    }

    async fn clear_masks(&mut self) -> Result<(), Failure> {
        self.set_selected(registers::SPECIAL.0, 0).await
    }

    async fn disassemble(&mut self, span: Span) -> Result<Vec<(u32, String)>, Failure> {
        let bytes = self.read(span).await?;
        let link = self.link.lock().await;
        gdb::disassemble(&link.driver.toolset, &link.folder, span.start, bytes).await
    }

    async fn insert(&mut self, point: Point) -> Result<bool, Failure> {
        let Some(Setting { set, undo }) = self.plan(point).await? else { return Ok(false) };
        self.points.push((point, undo));
        let steps = [vec![Step::OnLoss(self.undo())], set].concat();
        let mut is_set = self.ask(&steps, ErrorKind::WriteFailed, "set a breakpoint").await.is_ok();
        if let Point::Software(address) = point {
            is_set &= breakpoints::is_breakpoint(self.half_at(address).await?);
        }
        if !is_set {
            self.remove(point).await?;
        }
        Ok(is_set)
    }

    async fn remove(&mut self, point: Point) -> Result<bool, Failure> {
        let Some(index) = self.points.iter().position(|(other, _)| *other == point) else { return Ok(true) };
        // After a reset, start-up code may have put other instructions there.
        let is_there = match point {
            Point::Software(address) => breakpoints::is_breakpoint(self.half_at(address).await?),
            Point::Hardware(_) | Point::Watch(_) => true,
        };
        if is_there {
            self.ask(&self.points[index].1.clone(), ErrorKind::WriteFailed, "remove a breakpoint").await?;
        }
        self.points.remove(index);
        let is_last = self.owns_unit && !self.points.iter().any(|(point, _)| matches!(point, Point::Hardware(_)));
        self.owns_unit &= !is_last;
        let steps: Vec<Step> =
            is_last.then(|| breakpoints::switch_unit(false)).into_iter().chain([Step::OnLoss(self.undo())]).collect();
        self.ask(&steps, ErrorKind::WriteFailed, "remove a breakpoint").await.map(|_| true)
    }

    async fn step(&mut self) -> Result<(), Failure> {
        self.set_off(Step::Instruction).await
    }

    async fn resume(&mut self) -> Result<(), Failure> {
        self.set_off(Step::Go).await
    }

    async fn stopped(&mut self) -> Result<(), Failure> {
        while self.is_running {
            match self.state().await? {
                CoreState::Halted => self.note_stop().await?,
                CoreState::LockedUp => return Err(locked_up()),
                _ => sleep(POLL_INTERVAL).await,
            }
        }
        Ok(())
    }

    async fn interrupt(&mut self) -> Result<bool, Failure> {
        if !self.is_running {
            return Ok(false);
        }
        if self.state().await? == CoreState::LockedUp {
            return Err(locked_up());
        }
        self.halt_unawares().await?;
        self.note_stop().await?;
        Ok(self.reason.is_some_and(|reason| HaltReason(reason).is_step()))
    }

    async fn halt_unawares(&mut self) -> Result<(), Failure> {
        self.ask(&[Step::ExpectCore, Step::Halt], ErrorKind::NotHalted, "halt the core").await.map(drop)
    }

    async fn is_running(&mut self) -> Result<bool, Failure> {
        if self.is_running && self.state().await? == CoreState::Halted {
            self.note_stop().await?;
        }
        Ok(self.is_running)
    }

    fn halt_reason(&self) -> Option<u32> {
        self.reason
    }

    async fn reset(&mut self) -> Result<Catch, Failure> {
        // The N6 lets nothing in while the pin is low.
        let by_pin = self.chip.series() != Some("STM32N6");
        let answers = self.ask(&[Step::Reset { by_pin }, Step::Halt], ErrorKind::ResetFailed, "reset the core").await?;
        self.is_running = false;
        Ok(entry::note_reset(&mut *self.link.lock().await, &answers.results[0]))
    }

    async fn detach(&mut self) -> Result<(), Failure> {
        self.link.lock().await.turn.is_stopped = false;
        self.ask(&[self.undo(), vec![Step::Resume]].concat(), ErrorKind::WriteFailed, "let the core go on").await?;
        self.link.lock().await.owes_debug_off = false;
        (self.points, self.owns_unit, self.is_detached) = (Vec::new(), false, true);
        Ok(())
    }

    async fn abandon(&mut self) {}

    async fn end(mut self: Box<Self>, _: &Call) {
        let parting = async {
            if !self.is_detached {
                self.detach().await?;
            }
            self.ask(&[Step::EndGuard], ErrorKind::ToolFailed, "let go").await
        };
        if !matches!(timeout(PARTING_WAIT, parting).await, Ok(Ok(_))) {
            self.link.lock().await.close().await;
        }
    }
}

fn locked_up() -> Failure {
    Failure::new(ErrorKind::Lockup, "the core has locked up, and was left so").next("Call locate_fault.")
}

fn not_understood(task: &str) -> Failure {
    errors::refused(ErrorKind::ToolFailed, "its answer was not understood", "").explain(task)
}
