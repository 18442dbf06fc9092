//! What a tool is: a name, a struct of arguments, a struct for its report, and a function from one to the other.

use futures_util::future::BoxFuture;
use serde_json::{Map, Value};

use super::Param;
use crate::base::Failure;
use crate::reports::{Common, Described, Field};
use crate::session::Session;
use crate::verify::Verdict;

/// The most that a tool can do to the target.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    ReadOnly,
    /// It can halt or reset the program or change its trace settings, and loses nothing that is stored.
    Disturbs,
    Destructive,
}

pub struct Tool {
    pub name: &'static str,
    pub description: &'static str,
    pub effect: Effect,
    pub body: Body,
}

/// A tool's verdict, and its report as far as it had filled that in.
pub type Ending = (Result<Verdict, Failure>, Box<dyn Field>);

/// Made by [`body!`].
pub struct Body {
    pub params: fn() -> Vec<Param>,
    pub fields: fn() -> Vec<Described>,
    /// It is given arguments that have been checked.
    pub run: fn(Session, Map<String, Value>) -> BoxFuture<'static, Ending>,
}

impl Tool {
    pub fn params(&self) -> Vec<Param> {
        (self.body.params)()
    }

    /// Those of its own report.
    pub fn fields(&self) -> Vec<Described> {
        (self.body.fields)()
    }

    /// What it stands for that a result lacks the field at `path`, such as `device.name`, if for any value.
    pub fn when_absent(&self, path: &str) -> Option<Value> {
        self.fields().into_iter().chain(Common::describe("", "")).find(|field| field.name == path)?.when_absent
    }
}

/// Joins `async fn run(&Session, &Args, &mut Report) -> Result<Verdict, Failure>` to its two structs.
macro_rules! body {
    ($run:ident: $args:ty => $report:ty) => {
        $crate::tools::Body {
            params: || <$args as $crate::tools::Arguments>::params("", ""),
            fields: || <$report as $crate::reports::Field>::describe("", ""),
            run: |session, checked| {
                Box::pin(async move {
                    use $crate::base::{ErrorKind, Failure};
                    let mut report = <$report>::default();
                    let verdict = match <$args as $crate::tools::Arguments>::take("", &checked) {
                        Some(args) => $run(&session, &args, &mut report).await,
                        None => Err(Failure::new(ErrorKind::Internal, "checked arguments do not fit their types")),
                    };
                    (verdict, Box::new(report) as Box<dyn $crate::reports::Field>)
                })
            },
        }
    };
}
pub(crate) use body;
