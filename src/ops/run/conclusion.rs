//! Turning the end of a run into a failed test, a dump and a report.

use super::RunReport;
use super::follow::Run;
use super::scene::Scene;
use crate::base::{ErrorKind, Failure, files};
use crate::program::dump;
use crate::program::testing::{Case, Outcome, Panic, Tally, blamed_frame, clipped};
use crate::reports::files::bulk_file;
use crate::verify::{Finish, RunSigns};

const FRAME_LIMIT: usize = 90;

impl Run<'_> {
    /// The test `name`, which `finish` has cut short, and the failure of the run by that.
    pub fn casualty(&self, name: &str, finish: Finish) -> (Case, Failure) {
        let mut case = Case::new(Outcome::Failed, name);
        let scene = self.scene.as_ref();
        let place = scene.and_then(|scene| scene.place.as_ref().or_else(|| blamed_frame(&scene.frames)));
        (case.file, case.line) = place.map(|place| (place.file.clone(), place.line)).unwrap_or_default();
        let at = place.map(|place| format!(", in {}", place.brief())).unwrap_or_default();
        let mut trouble = match finish {
            Finish::Trouble(trouble) => trouble,
            Finish::Exited(code) => {
                Failure::new(ErrorKind::ExitCode, format!("the program exited with code {code}{at}"))
            }
            _ => {
                let seconds = self.watch.progress.1.elapsed().as_secs_f64();
                Failure::new(
                    ErrorKind::Timeout,
                    format!("the time ran out, {seconds:.1} s after the last test began or ended{at}"),
                )
                .next("Read `backtrace` for what it waits for. If it is only slow, allow more time.")
            }
        };
        if let Some(Panic { place, message }) = Panic::in_text(self.output.transcript.last_words()) {
            place.into_iter().for_each(|(file, line)| (case.file, case.line) = (Some(file), Some(line)));
            trouble =
                Failure::new(ErrorKind::TestsFailed, if message.is_empty() { "it panicked".into() } else { message });
        }
        case.say(&trouble.message);
        trouble.message = format!("{} did not finish: {}", clipped(name, 120), clipped(&trouble.message, 300));
        trouble.next_step.get_or_insert_with(|| "Look at the line in `failures`.".into());
        (case, trouble)
    }

    /// Has the scene reported, with a dump, if it is the first. The core is still at it.
    pub async fn keep_scene(&mut self) -> Result<(), Failure> {
        let Some(mut scene) = self.scene.take().filter(|scene| self.reported.is_none() && !scene.frames.is_empty())
        else {
            return Ok(());
        };
        let dumped = match scene.dump {
            None => scene.add_dump(&mut self.runner, files::name_of(&self.job.order.path)).await,
            Some(_) => Ok(()),
        };
        self.reported = Some(scene);
        dumped
    }

    pub fn conclude(mut self, report: &mut RunReport) -> (Tally, RunSigns) {
        self.output.finish();
        let (tally, board) = (self.output.transcript.tally(), &mut self.runner.inspector.target.board);
        if let Some(framework) = tally.framework {
            (report.framework, report.not_run) = (Some(framework.name()), tally.not_run);
            report.set_counts(tally.counts);
        }
        (report.faults_handled, report.semihosting_refused) =
            (self.faults_handled, self.host.refused.into_iter().collect());
        if let Some(Scene { backtrace, notes, dump, .. }) = self.reported.or(self.scene) {
            report.backtrace = backtrace.iter().map(|frame| clipped(frame, FRAME_LIMIT)).collect();
            report.notes = notes.iter().take(2).map(|note| clipped(note, 2 * FRAME_LIMIT)).collect();
            let stored = dump.map(|dump| match &self.job.order.dump_path {
                Some(path) => Ok((path.display().to_string(), dump::store(path, &dump?)?)),
                None => bulk_file(board.settings(), "crash.core", &dump?)
                    .map(|path| (path, None))
                    .ok_or_else(|| Failure::new(ErrorKind::FileUnusable, "the state folder cannot be written")),
            });
            (report.dump_path, report.dump_note) = match stored {
                Some(Ok((path, older))) => {
                    (Some(path), older.map(|older| format!("The older dump is kept as {}.", older.display())))
                }
                Some(Err(failure)) => (None, Some(format!("No dump was saved: {}.", failure.message))),
                None => (None, None),
            };
        }
        self.signs.deafness = self.output.deafness(board);
        self.signs.lost_bytes = self.output.report(board, report);
        (tally, self.signs)
    }
}
