//! Tool listings and calls, between the protocol and the toolbox.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities, ServerConfig, ToolAnnotations,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};

use super::call_log::{Entry, one_line};
use super::visitor::Visit;
use super::{GUIDE, SERVER_NAME};
use crate::front::daemon::Backend;
use crate::session::release;
use crate::tools::{Effect, Status, Tool};

pub struct Handler {
    pub backend: Backend,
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
        Ok(ListToolsResult::with_all_items(self.backend.toolbox().offered().map(describe).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let client = context
            .client_info()
            .map_or("unknown client".into(), |client| format!("{} {}", client.name, client.version));
        let client = format!("{}, connection {}", one_line(&client, 100), self.connection);
        let caller = one_line(&format!("{client}, request {}", context.id), 160);
        let arguments = request.arguments.unwrap_or_default();
        let entry = Entry::new(&caller, &request.name, &arguments);
        let tool = self.backend.toolbox().find(&request.name).map_err(|problem| {
            entry.write(Status::Failed);
            ErrorData::invalid_params(problem, None)
        })?;

        let (reports, mut progress) = tokio::sync::mpsc::unbounded_channel();
        let token = context.meta.get_progress_token();
        let mut call = self.backend.toolbox().new_call(&caller).of_client(client);
        if token.is_some() {
            call = call.reporting_to(move |report| reports.send(report).unwrap_or_default());
        }
        let call = Arc::new(call);
        let mut work = std::pin::pin!(self.backend.call(tool, arguments, call.clone()));
        let request = context.extensions.get::<hyper::http::request::Parts>();
        let visit = request.and_then(|request| request.extensions.get::<Visit>());
        let abandoned = visit.map(|visit| visit.abandoned.clone()).unwrap_or_default();
        let host = self.backend.toolbox().host();
        let (mut cancelled, mut has_gone) = (false, false);
        let outcome = loop {
            tokio::select! {
                            biased;
                            outcome = &mut work => break outcome,
                            () = abandoned.cancelled(), if !has_gone && !cancelled => {
                                has_gone = true;
                                call.cancel();
                                // At once, to be ahead of the next client in the probe's queue.
                                if let Some(visit) = visit {
             tokio::spawn(visit.visitor.clone().end_holds_if_gone(host.clone()));
            }
                            }
                            () = context.ct.cancelled(), if !cancelled => {
                                cancelled = true;
                                call.cancel();
                            }
                            Some(report) = progress.recv() => {
                                if let Some(token) = token.clone() {
                                    let note = ProgressNotificationParam::new(token, 100.0 * report.done).with_total(100.0);
                                    let _ = context.peer.notify_progress(note.with_message(report.doing)).await;
                                }
                            }
                        }
        };
        if let Some(Visit { visitor, .. }) = visit {
            visitor.note_call(host, &caller);
            // Cancelling in good order closes the answer's stream too, and that client is still there.
            if has_gone || abandoned.is_cancelled() && !cancelled {
                release::end_holds_of(host, |holder| holder == caller).await;
                visitor.clone().end_holds_if_gone(host.clone()).await;
            }
        }
        entry.write(outcome.status());
        let picture = outcome.picture().map(|png| ContentBlock::image(BASE64_STANDARD.encode(png), "image/png"));
        let mut result = match outcome.status() {
            Status::Failed => CallToolResult::structured_error(outcome.into_json()),
            Status::Verified | Status::Unverified => CallToolResult::structured(outcome.into_json()),
        };
        result.content.extend(picture);
        Ok(result.into())
    }
}

/// Nearly every tool takes these, and the tool list is sent to the model with every request.
const TOLD_IN_GUIDE: [&str; 3] = ["probe_serial", "interface", "access_port"];

fn describe(tool: &Tool) -> rmcp::model::Tool {
    // A hint that is left out has the protocol's default: not read-only, and destructive.
    let annotations = ToolAnnotations::new().open_world(false);
    let annotations = match tool.effect {
        Effect::ReadOnly => annotations.read_only(true).destructive(false),
        Effect::Disturbs => annotations.destructive(false),
        Effect::Destructive => annotations,
    };
    let mut schema = tool.input_schema();
    if let Some(properties) = schema.get_mut("properties") {
        for name in TOLD_IN_GUIDE {
            properties.get_mut(name).and_then(|property| property.as_object_mut()?.remove("description"));
        }
    }
    rmcp::model::Tool::new(tool.name, tool.description, Arc::new(schema)).with_annotations(annotations)
}
