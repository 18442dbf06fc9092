use super::prelude::*;
use super::shared::{BoardArgs, RunningElf};
use crate::base::Span;
use crate::ops::inspect::{self, Captured, Naming, in_background};
use crate::program::dump;
use crate::session::Saved;

pub const TOOL: Tool = Tool {
    name: "save_dump",
    description: "Save registers, RAM, fault state and recent console text to an ELF core file, in one halt, and \
                  resume. Tools with dump_path then read it with no board.",
    effect: Effect::Disturbs,
    body: body!(run: Args => Report),
};

arguments! {
    struct Args {
        /// The file to write. An older dump is renamed.
        dump_path: PathBuf,
        /// Default: the last one.
        elf_path: RunningElf,
        board: BoardArgs,
    }
}

report! {
    struct Report {
        /// The file that was written.
        dump_path: Option<String>,
        /// Its size.
        size_bytes: usize,
        /// A dump had that name.
        replaced_older_dump: bool,
        /// The new name of that dump.
        older_file_kept_as: Option<String>,
        /// What the core was doing.
        core_state: Option<&'static str>,
        /// The RAM that it holds.
        ram: Vec<String>,
        /// RAM that the program uses and the dump lacks.
        ram_left_out: Vec<String>,
        /// It is not all of one moment.
        torn: bool,
        /// How much console text it holds.
        console_bytes: usize,
        /// The hash by which its ELF is known again.
        image_sha256: Option<String>,
        /// No ELF was given.
        elf_note: Option<&'static str>,
    }
}

async fn run(session: &Session, args: &Args, report: &mut Report) -> Result<Verdict, Failure> {
    let path = args.dump_path.clone();
    in_background(move || dump::holds_dump(&path)).await?;
    let mut inspector =
        args.board.inspect(session, args.elf_path.if_useful(session, |_, _| true).await?, Naming::USUAL).await?;
    let elf_name = args.elf_path.file_name(session);
    let Captured { dump, ram, left_out, verdict } =
        inspect::capture(&mut inspector, elf_name.clone().unwrap_or_default()).await?;

    let path = args.dump_path.clone();
    let (older, read_back, dump) =
        in_background(move || Ok((dump::store(&path, &dump.to_file()?)?, Saved::read(&path), dump))).await?;
    (report.replaced_older_dump, report.older_file_kept_as) =
        (older.is_some(), older.map(|it| it.display().to_string()));
    let (read_back, ranges) = (read_back?, |spans: &[Span]| spans.iter().map(Span::to_string).collect());
    (report.dump_path, report.size_bytes) = (Some(args.dump_path.display().to_string()), read_back.file_bytes);
    (report.core_state, report.ram, report.ram_left_out) =
        (Some(read_back.state().name()), ranges(&ram), ranges(&left_out));
    (report.torn, report.console_bytes) = (dump.record.torn.is_some(), dump.record.console.len());
    report.image_sha256 = dump.record.image.as_ref().map(|image| image.sha256.clone());
    report.elf_note =
        elf_name.is_none().then_some("With no elf_path, whatever is read from this dump by name is unverified.");
    Ok(verify::dump_written(&dump, &read_back, &ram).and(verdict))
}
