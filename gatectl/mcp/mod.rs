//! `gatectl mcp`: the same commands and plans, as an MCP server on standard input and output.

mod jobs;
mod tools;

use std::sync::Arc;

use anyhow::Result;
use nix::sys::signal::{Signal, raise};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use shimgate_control::runs::Opening;
use shimgate_control::submit::{Runner, Source};
use shimgate_engine::Entrance;
use tokio::signal::unix::{SignalKind, signal};

use self::jobs::Jobs;
use crate::commands::submit::{SourceArg, SubmitArgs};
use crate::ui::exit;

/// All of it goes into a model's context.
const DEFAULT_BYTES: u64 = 128 << 10;
const INSTRUCTIONS: &str = "Runs commands behind shimgate, which judges each by what it will do and logs it. There is no \
    shell: no pipes, redirections, globs or variables. If a command needs approval, tell the user the `gatectl approve` \
    command in the result, then call get_execution_result. Do not look for a way around a denial.";

#[derive(clap::Args)]
pub struct Args {
    /// Who writes the plans, for the log
    #[arg(long, value_enum, default_value_t)]
    source: SourceArg,
    #[command(flatten)]
    options: SubmitArgs,
}

#[derive(Clone)]
struct Server {
    runner: Arc<Runner>,
    jobs: Arc<Jobs>,
    source: Source,
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("shimgate", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(tools::list()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        if !tools::list().iter().any(|tool| tool.name == request.name) {
            return Err(ErrorData::invalid_params(format!("there is no tool `{}`", request.name), None));
        }
        let failed =
            |error: anyhow::Error| CallToolResult::error(vec![ContentBlock::text(format!("{error:#}"))]).into();
        Ok(tools::call(self, request, context).await.unwrap_or_else(failed))
    }
}

pub fn run(args: Args) -> Result<u8> {
    let runner = args.options.runner(Entrance::Mcp, DEFAULT_BYTES)?;
    let argv = ["gatectl".into(), "mcp".into()];
    Opening::Server { id: &runner.run, argv: &argv }.record(&runner.gate.get(), &runner.spec)?;
    let server = Server { runner: Arc::new(runner), jobs: Arc::default(), source: args.source.into() };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let served = runtime.block_on(serve_until_signalled(server.clone()));
    server.jobs.end_all();
    // Reading standard input cannot be cancelled.
    runtime.shutdown_background();
    served.map(|()| exit::OK)
}

async fn serve_until_signalled(server: Server) -> Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut hangup = signal(SignalKind::hangup())?;
    tokio::spawn(suspend_between_locks(signal(SignalKind::from_raw(Signal::SIGTSTP as i32))?));
    tokio::select! {
        ended = serve(server) => ended,
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
        _ = hangup.recv() => Ok(()),
    }
}

async fn serve(server: Server) -> Result<()> {
    server.serve(rmcp::transport::stdio()).await?.waiting().await?;
    Ok(())
}

/// A thread that was stopped with a lock held would stop every gate.
async fn suspend_between_locks(mut requests: tokio::signal::unix::Signal) {
    while requests.recv().await.is_some() {
        shimgate_audit::between_locks(|| raise(Signal::SIGSTOP).unwrap_or_default());
    }
}
