//! The tools. None of them approves, changes policy or installs anything.

use anyhow::{Context, Result, ensure};
use rmcp::RoleServer;
use rmcp::model::{CallToolRequestParams, CallToolResponse, CallToolResult, JsonObject, Tool, ToolAnnotations};
use rmcp::service::RequestContext;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use shimgate_compile::Source;
use shimgate_control::BUILTIN;
use shimgate_control::logs::{Checks, chains, verified_json};
use shimgate_control::policy::{self, inspect};
use shimgate_control::submit::{Runner, Step, Steps};
use shimgate_gate::{ThisProcess, to_path};

use super::Server;
use crate::ui::exit;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct CommandInput {
    /// The command, split with shell-style quotes. Nothing is expanded, and an unquoted operator is denied.
    #[serde(alias = "cmd")]
    command: Option<String>,
    /// The command as its words, in place of `command`.
    argv: Option<Vec<String>>,
    /// The directory to run in, inside the workspace.
    cwd: Option<String>,
}

impl From<CommandInput> for Step {
    fn from(input: CommandInput) -> Step {
        Step { cmd: input.command, argv: input.argv, cwd: input.cwd }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ResultInput {
    /// From an earlier result whose status was `pending_approval` or `running`.
    execution_id: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct PolicyInput {
    /// The text of a policy file. Without it, the files in force are checked.
    policy: Option<String>,
}

#[derive(JsonSchema)]
struct NoInput {}

fn tool<Input: JsonSchema>(name: &'static str, description: &'static str) -> Tool {
    let settings =
        schemars::generate::SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true);
    let mut schema = settings.into_generator().into_root_schema_for::<Input>().as_object().cloned().unwrap_or_default();
    schema.entry("properties").or_insert(json!({}));
    let only_looks = !matches!(name, "run_command" | "execute_plan");
    Tool::new(name, description, schema).annotate(ToolAnnotations::new().read_only(only_looks))
}

pub fn list() -> Vec<Tool> {
    vec![
        tool::<CommandInput>("run_command", "Judge one command and, if it may, run it. There is no shell."),
        tool::<CommandInput>("evaluate_command", "Give the decision that a command would get. Nothing runs."),
        tool::<Steps>("evaluate_plan", "Give the decision that each action of a plan would get. Nothing runs."),
        tool::<Steps>("execute_plan", "Judge a whole plan, and then run its actions in order."),
        tool::<ResultInput>(
            "get_execution_result",
            "Get the result of a command or a plan that waited for approval or ran long.",
        ),
        tool::<NoInput>("get_version", "Give shimgate's version."),
        tool::<NoInput>("get_policy_template", "Give a commented policy file, for the user to start from."),
        tool::<NoInput>("dump_policy", "Give the resolved policy, and where each value comes from."),
        tool::<PolicyInput>("verify_policy", "Check a policy for errors. Nothing is changed."),
        tool::<NoInput>("verify_audit_log", "Check that this gate's audit log is whole and unchanged."),
    ]
}

fn read<T: DeserializeOwned>(arguments: &JsonObject) -> Result<T> {
    T::deserialize(arguments).context("the arguments are not valid")
}

/// A plan is the arguments themselves, or stands under `plan`, as an object or as its text.
fn read_plan(arguments: &JsonObject) -> Result<Steps> {
    let wrapped = if arguments.len() == 1 { arguments.get("plan") } else { None };
    match wrapped {
        Some(Value::String(text)) => serde_json::from_str(text).context("the plan is not valid"),
        Some(Value::Object(plan)) => read(plan),
        _ => read(arguments),
    }
}

fn result(value: impl Serialize, status: u8) -> Result<CallToolResult> {
    let value = serde_json::to_value(value)?;
    Ok(if status == exit::OK { CallToolResult::structured(value) } else { CallToolResult::structured_error(value) })
}

pub(super) async fn call(
    server: &Server,
    request: CallToolRequestParams,
    context: RequestContext<RoleServer>,
) -> Result<CallToolResponse> {
    let arguments = request.arguments.clone().unwrap_or_default();
    let runner = server.runner.clone();
    let source = server.source;
    let key = format!("{} {}", request.name, json!(arguments));
    let may_elicit = runner.gate.get().settings.handling.elicit;
    let job = match &*request.name {
        "run_command" => {
            let action = Step::from(read::<CommandInput>(&arguments)?);
            server.jobs.start(key, may_elicit, move |job| {
                let report =
                    runner.with(job, |session| session.perform(&session.read(&action)?, true, Some(u64::MAX)))?;
                result(&report, report.status().code())
            })?
        }
        "execute_plan" => {
            let steps = read_plan(&arguments)?;
            server.jobs.start(key, may_elicit, move |job| {
                let outcome = runner.with(job, |session| steps.carry_out(session, source, true, job))?;
                result(&outcome, outcome.exit_status)
            })?
        }
        "get_execution_result" => server.jobs.find(&read::<ResultInput>(&arguments)?.execution_id)?,
        _ => {
            let looked = tokio::task::spawn_blocking(move || look(&runner, &request.name, &arguments)).await??;
            return Ok(CallToolResult::structured(looked).into());
        }
    };
    job.follow(request, context, server.runner.gate.get().settings.server.as_deref()).await
}

/// The tools that change nothing.
fn look(runner: &Runner, name: &str, arguments: &JsonObject) -> Result<Value> {
    let policy_spec = &runner.spec.policy_spec;
    let this = ThisProcess::default();
    Ok(match name {
        "evaluate_command" => {
            let action = Step::from(read::<CommandInput>(arguments)?);
            json!(runner.with(&this, |session| session.judge(&session.read(&action)?))?)
        }
        "evaluate_plan" => json!(runner.with(&this, |session| read_plan(arguments)?.judge(session))?),
        "get_version" => json!({"name": "shimgate", "version": env!("CARGO_PKG_VERSION")}),
        "get_policy_template" => json!({"template": policy::TEMPLATE}),
        "dump_policy" => json!(inspect::resolve(policy_spec)?),
        "verify_policy" => {
            let compiled = match read::<PolicyInput>(arguments)?.policy {
                Some(text) => policy_spec.compile_alone(Source::new("policy", &text)),
                None => policy_spec.compile(BUILTIN, None),
            };
            let origins = compiled.iter().flat_map(|compiled| &compiled.origins);
            let warnings = origins.filter_map(|origin| Some(format!("{}: {}", origin.place, origin.warning.as_ref()?)));
            let error = compiled.as_ref().err().map(|error| format!("{error:#}"));
            json!({"valid": error.is_none(), "error": error, "warnings": Vec::from_iter(warnings)})
        }
        _ => {
            ensure!(
                policy_spec.server.is_none(),
                "the log is held by `gatectl serve`, and only its account can verify it"
            );
            let (_, chain) = chains::find_one(Some(to_path(&policy_spec.log)), false)?;
            let checks = Checks::with_keys(policy_spec.key.iter().map(|key| to_path(key)).collect());
            verified_json(&policy_spec.log, &checks.verify(chain)?)
        }
    })
}
