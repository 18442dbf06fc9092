//! Every address, size, member and value equals what real GDB prints for the same ELF.

use std::fs;
use std::process::Command;

use regex::Regex;
use stlink_witness::internals::variables::{Number, Scalar, Value};

use crate::fixture::{CLANG, CLASSES, KINDS, Program, RUST, fixture, scratch};

/// A GDB command, and what its output must be.
struct Question {
    command: String,
    answer: Answer,
}

#[derive(Debug)]
enum Answer {
    Exactly(String),
    Float(Number),
    /// The output starts with this name, after any scopes.
    Named(String),
    /// All the `name =` or `name:` in the output.
    Members(Vec<String>),
}

impl Answer {
    fn accepts(&self, output: &str) -> bool {
        let pattern = |source: &str| Regex::new(source).expect("a valid pattern");
        match self {
            Self::Exactly(text) => output == text,
            Self::Float(number) if output.starts_with("nan") => number.as_f64().is_nan(),
            Self::Float(Number::Single(value)) => output.parse() == Ok(*value),
            Self::Float(number) => output.parse() == Ok(number.as_f64()),
            Self::Named(name) => pattern(&format!(r"^([\w:]+(<.*>)?::)?{name}($|[({{])")).is_match(output),
            Self::Members(names) => {
                let statics = pattern(r"static \w+ = |<[\w:]+> = ").replace_all(output, "");
                pattern(r"(\w+)(?: = |: )").captures_iter(&statics).map(|found| found[1].to_owned()).eq(names.clone())
            }
        }
    }
}

struct Quiz<'a> {
    program: &'a Program,
    rust: bool,
    questions: Vec<Question>,
}

impl Quiz<'_> {
    fn ask(&mut self, command: String, answer: impl ToString) {
        self.questions.push(Question { command, answer: Answer::Exactly(answer.to_string()) });
    }

    fn variable(&mut self, name: &str) {
        let span = self.program.variable(name).span();
        self.ask(format!("output/x &{name}"), format!("{:#x}", span.start));
        self.ask(format!("output sizeof({name})"), span.len);
        let value = self.program.value(name);
        let mut members = Vec::new();
        self.value(name, &value, &mut members);
        self.questions.push(Question { command: format!("output {name}"), answer: Answer::Members(members) });
        // The flattened names lead back to the same values, by way of each step of a path.
        for (path, scalar) in value.scalars(name) {
            assert_eq!(self.program.value(&path).scalar(), Some(&scalar), "{path}");
        }
    }

    fn value(&mut self, expression: &str, value: &Value, members: &mut Vec<String>) {
        match value {
            Value::Scalar(scalar) => self.scalar(expression, scalar),
            Value::Array { items, len } => {
                assert_eq!(items.len(), *len as usize);
                self.ask(format!("output sizeof({expression}) / sizeof({expression}[0])"), len);
                for (at, item) in items.iter().enumerate() {
                    self.value(&format!("{expression}[{at}]"), item, members);
                }
            }
            Value::Record(fields) => {
                for (name, field) in fields {
                    // The fixtures capitalise base classes only.
                    if name.starts_with(char::is_uppercase) {
                        self.value(&format!("((app::{name}) {expression})"), field, members);
                    } else {
                        members.extend(name.parse::<u32>().is_err().then(|| name.clone()));
                        self.value(&format!("({expression}).{name}"), field, members);
                    }
                }
            }
            Value::Variant { which, fields } => {
                let command = format!("output {expression}");
                self.questions.push(Question { command, answer: Answer::Named(which.to_string()) });
                self.value(expression, fields, members);
            }
            Value::Unknown(reason) => panic!("{expression}: {reason}"),
        }
    }

    fn scalar(&mut self, expression: &str, scalar: &Scalar) {
        let plain = format!("output {expression}");
        match scalar {
            Scalar::Number(number @ (Number::Single(_) | Number::Double(_))) => {
                self.questions.push(Question { command: plain, answer: Answer::Float(*number) });
            }
            Scalar::Number(number) if self.rust => self.ask(plain, number),
            // Adding keeps the sign that GDB gives the type, and drops a character's glyph.
            Scalar::Number(number) => self.ask(format!("{plain} + 0"), number),
            Scalar::Character(number) => self.ask(format!("output/u {expression}"), number),
            Scalar::Bool(value) => self.ask(plain, value),
            Scalar::Pointer(address) | Scalar::TextPointer(address) => {
                self.ask(format!("output/x {expression}"), format!("{address:#x}"))
            }
            Scalar::Enum { number, .. } => {
                let shown = scalar.to_string();
                let name = shown.strip_suffix(&format!(" ({number})")).expect("a name and a number");
                let answer = Answer::Named(if name == "unnamed" { number.to_string() } else { name.to_owned() });
                self.questions.push(Question { command: plain.clone(), answer });
                self.ask(if self.rust { format!("{plain} as i64") } else { format!("{plain} + 0LL") }, number);
            }
            Scalar::Text(bytes) => {
                self.ask(format!("output sizeof({expression})"), bytes.len());
                bytes.iter().enumerate().for_each(|(at, byte)| self.ask(format!("{plain}[{at}] + 0"), byte));
            }
            Scalar::Variant { .. } | Scalar::Bytes(_) => panic!("{expression} is {scalar}"),
        }
    }
}

fn gdb(elf: &[u8], language: &str, commands: impl Iterator<Item = String>) -> Vec<String> {
    let folder = scratch();
    fs::write(folder.path().join("program.elf"), elf).expect("write the ELF");
    let script: String = commands.map(|command| format!("{command}\necho \\n\n")).collect();
    let settings =
        format!("set language {language}\nset print repeats 0\nset print elements 0\nset print symbol off\n");
    fs::write(folder.path().join("script"), settings + &script).expect("write the script");
    let run = |program| {
        let arguments = ["-nx", "-batch", "-readnow", "program.elf", "-x", "script"];
        Command::new(program).current_dir(folder.path()).args(arguments).output()
    };
    let output = run("gdb-multiarch").or_else(|_| run("arm-none-eabi-gdb")).expect("run a GDB for Arm");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).lines().map(str::to_owned).collect()
}

fn compare(program: &Program, language: &str, names: &[String]) {
    let mut quiz = Quiz { program, rust: language == "rust", questions: Vec::new() };
    names.iter().for_each(|name| quiz.variable(name));
    let outputs = gdb(&program.elf, language, quiz.questions.iter().map(|question| question.command.clone()));
    assert_eq!(outputs.len(), quiz.questions.len());
    let differences: Vec<String> = (quiz.questions.iter().zip(outputs))
        .filter(|(question, output)| !question.answer.accepts(output))
        .map(|(question, output)| format!("{}: GDB has {output}, we have {:?}", question.command, question.answer))
        .collect();
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

fn names_in(source: &str, pattern: &str) -> Vec<String> {
    let text = fs::read_to_string(fixture(source)).expect("read the source");
    let pattern = Regex::new(pattern).expect("a valid pattern");
    let names: Vec<String> = pattern.captures_iter(&text).map(|found| found[1].to_owned()).collect();
    assert!(names.len() > 5, "{names:?}");
    names
}

fn kept(source: &str) -> Vec<String> {
    names_in(source, r"(?m)KEEP\(([\w:]+)\);$")
}

#[test]
fn c_at_each_level_of_optimisation() {
    compare(&KINDS, "c", &kept("kinds.c"));
    for options in ["-O0", "-O2 -flto"] {
        compare(&Program::build(&format!("-g {options} kinds.c")), "c", &kept("kinds.c"));
    }
}

#[test]
fn c_in_each_version_of_dwarf() {
    let type_units = ["-gdwarf-4 -fdebug-types-section", "-gdwarf-5 -fdebug-types-section"];
    for options in
        ["-gdwarf-2 -gstrict-dwarf", "-gdwarf-2", "-gdwarf-3", "-gdwarf-4", "-gdwarf-5"].iter().chain(&type_units)
    {
        compare(&Program::build(&format!("{options} -O2 kinds.c")), "c", &kept("kinds.c"));
    }
}

#[test]
fn c_built_by_clang() {
    compare(&CLANG, "c", &kept("kinds.c"));
}

#[test]
fn c_built_as_cpp() {
    compare(&Program::build("-g -O2 -fno-exceptions -x c++ kinds.c"), "c++", &kept("kinds.c"));
}

#[test]
fn classes_and_namespaces() {
    compare(&CLASSES, "c++", &kept("classes.cpp"));
    for options in ["-O0 -gdwarf-3", "-O2 -flto", "-gdwarf-4 -fdebug-types-section"] {
        compare(&Program::classes(options), "c++", &kept("classes.cpp"));
    }
}

#[test]
fn rust_statics() {
    let names = names_in("statics.rs", r"(?m)^    ([A-Z_]+): ");
    let parts = |name: &String| match (name.as_str(), RUST.variable(name).ty().array_len()) {
        // GDB follows a string's pointer, and finds no variant for a negative tag.
        ("TITLE" | "SIGNED", _) => Vec::new(),
        // GDB 13 crashes on a whole array of enums.
        (_, Some(len)) => (0..len).map(|at| format!("statics::{name}[{at}]")).collect(),
        (_, None) => vec![format!("statics::{name}")],
    };
    compare(&RUST, "rust", &names.iter().flat_map(parts).collect::<Vec<_>>());
}

#[test]
fn c_types_are_spelt_alike() {
    let names = kept("kinds.c");
    let outputs = gdb(&KINDS.elf, "c", names.iter().map(|name| format!("whatis {name}")));
    let theirs: Vec<&str> = outputs.iter().filter_map(|line| line.strip_prefix("type = ")).collect();
    assert_eq!(names.iter().map(|name| KINDS.variable(name).type_name()).collect::<Vec<_>>(), theirs);
}
