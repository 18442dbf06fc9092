//! Tool listings and calls, between the protocol and the toolbox.

use std::io::Write;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities, ServerConfig, ToolAnnotations,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::{Map, Value};

use super::{GUIDE, SERVER_NAME};
use crate::tools::{Effect, Status, Tool, Toolbox};

pub struct Handler {
    pub toolbox: Toolbox,
    pub connection: u32,
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new(SERVER_NAME, crate::base::VERSION))
            .with_instructions(GUIDE)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.toolbox.offered().map(describe).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let client = context
            .client_info()
            .map_or("unknown client".into(), |client| format!("{} {}", client.name, client.version));
        let caller = one_line(&format!("{client}, connection {}, request {}", self.connection, context.id), 160);
        let arguments = request.arguments.unwrap_or_default();
        let summary = format!("[{caller}] {}({})", one_line(&request.name, 60), main_arguments(&arguments));
        let tool = self.toolbox.find(&request.name).map_err(|problem| {
            log(&summary, Status::Failed);
            ErrorData::invalid_params(problem, None)
        })?;

        let (reports, mut progress) = tokio::sync::mpsc::unbounded_channel();
        let token = context.meta.get_progress_token();
        let mut errand = self.toolbox.errand(&caller);
        if token.is_some() {
            errand = errand.reporting_to(move |report| reports.send(report).unwrap_or_default());
        }
        let errand = Arc::new(errand);
        let mut call = std::pin::pin!(self.toolbox.call(tool, arguments, errand.clone()));
        let mut cancelled = false;
        let outcome = loop {
            tokio::select! {
                outcome = &mut call => break outcome,
                () = context.ct.cancelled(), if !cancelled => {
                    cancelled = true;
                    errand.cancel();
                }
                Some(report) = progress.recv() => {
                    if let Some(token) = token.clone() {
                        let note = ProgressNotificationParam::new(token, 100.0 * report.done).with_total(100.0).with_message(report.doing);
                        let _ = context.peer.notify_progress(note).await;
                    }
                }
            }
        };
        log(&summary, outcome.status());
        let picture = outcome.picture().map(|png| ContentBlock::image(BASE64_STANDARD.encode(png), "image/png"));
        let mut result = match outcome.status() {
            Status::Failed => CallToolResult::structured_error(outcome.into_json()),
            Status::Verified | Status::Unverified => CallToolResult::structured(outcome.into_json()),
        };
        result.content.extend(picture);
        Ok(result.into())
    }
}

fn describe(tool: &Tool) -> rmcp::model::Tool {
    // A hint that is left out has the protocol's default: not read-only, and destructive.
    let annotations = ToolAnnotations::new().open_world(false);
    let annotations = match tool.effect {
        Effect::ReadOnly => annotations.read_only(true).destructive(false),
        Effect::Disturbs => annotations.destructive(false),
        Effect::Destructive => annotations,
    };
    rmcp::model::Tool::new(tool.name, tool.description, Arc::new(tool.input_schema())).with_annotations(annotations)
}

fn log(summary: &str, status: Status) {
    // A client that has closed our stderr must not cost the call its answer.
    let _ = writeln!(std::io::stderr(), "{SERVER_NAME}: {summary} -> {}", status.name());
}

fn main_arguments(arguments: &Map<String, Value>) -> String {
    let shown = |(name, value): (&String, &Value)| {
        one_line(&format!("{name}={}", value.as_str().map_or_else(|| value.to_string(), str::to_owned)), 160)
    };
    arguments.iter().take(8).map(shown).collect::<Vec<_>>().join(", ")
}

/// Text from a client must not forge a line of the log.
fn one_line(text: &str, limit: usize) -> String {
    text.chars().take(limit).map(|c| if c.is_control() { ' ' } else { c }).collect()
}
