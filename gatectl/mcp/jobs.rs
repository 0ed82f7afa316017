//! Work that runs on a thread of its own, since it may wait for approval for longer than a tool call lasts.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::sys::signal::Signal;
use rmcp::RoleServer;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, ElicitRequest, ElicitRequestParams,
    ElicitResult, ElicitationAction, InputRequest, InputRequiredResult, ProgressNotificationParam, ProtocolVersion,
};
use rmcp::service::RequestContext;
use serde_json::json;
use shimgate_control::submit::{Observer, Submitter};
use shimgate_gate::approval::{Answer, GRANT_SECONDS, Request, prompt};
use shimgate_gate::{Caller, Patience, explain};
use tokio::sync::watch;
use tokio::time::{Instant, MissedTickBehavior, interval_at, sleep_until};

/// How long work waits for an approval, watched or not.
const PATIENCE: Duration = Duration::from_secs(GRANT_SECONDS as u64);
/// How long one tool call waits for its work, or for an operator who is watching. Clients often give up at a minute.
const CALL_PATIENCE: Duration = Duration::from_secs(44);
/// How often a client that has asked for progress is told that the work goes on.
const PROGRESS_EVERY: Duration = Duration::from_secs(2);
/// Enough for the work to notice an answer that was given just before the call.
const GLANCE: Duration = Duration::from_millis(400);
const MOST_UNFINISHED: usize = 32;
/// A client's dialog has to show all of a request. A longer one is left to `gatectl approve`.
const MOST_QUESTION_BYTES: usize = 4000;
const MOST_KEPT: usize = 16;

#[derive(Clone)]
enum State {
    Running,
    /// The client's user is to be asked.
    Confirming {
        request: String,
        question: String,
        reply: mpsc::Sender<Option<Answer>>,
    },
    Waiting {
        request: String,
        is_watched: bool,
    },
    Done(Arc<CallToolResult>),
}

pub struct Job {
    id: String,
    /// The tool and its arguments.
    key: String,
    may_elicit: bool,
    state: watch::Sender<State>,
    is_cancelled: AtomicBool,
    /// A call has returned without its result, which the same call made again is then given.
    is_owed: AtomicBool,
}

struct Worker {
    job: Arc<Job>,
    thread: JoinHandle<()>,
}

#[derive(Default)]
pub struct Jobs(Mutex<Vec<Worker>>);

impl Jobs {
    fn all(&self) -> MutexGuard<'_, Vec<Worker>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn start(
        &self,
        key: String,
        may_elicit: bool,
        work: impl FnOnce(&Job) -> Result<CallToolResult> + Send + 'static,
    ) -> Result<Arc<Job>> {
        let mut all = self.all();
        if let Some(Worker { job, .. }) =
            all.iter().find(|Worker { job, .. }| job.key == key && job.is_owed.load(SeqCst))
        {
            return Ok(job.clone());
        }
        let unfinished = all.iter().filter(|worker| !worker.thread.is_finished()).count();
        ensure!(unfinished < MOST_UNFINISHED, "{MOST_UNFINISHED} commands are running or waiting already");
        for is_owed in [false, true] {
            let excess = (all.len() - unfinished).saturating_sub(MOST_KEPT);
            let is_spare =
                |Worker { job, thread }: &mut Worker| thread.is_finished() && job.is_owed.load(SeqCst) == is_owed;
            all.extract_if(.., is_spare).take(excess).for_each(drop);
        }
        let id = shimgate_control::gates::new_run_id()?;
        let state = watch::Sender::new(State::Running);
        let job = Arc::new(Job { id, key, may_elicit, state, is_cancelled: false.into(), is_owed: false.into() });
        let shared = job.clone();
        let thread = std::thread::Builder::new().spawn(move || {
            let result = work(&shared)
                .unwrap_or_else(|error| CallToolResult::error(vec![ContentBlock::text(format!("{error:#}"))]));
            shared.state.send_replace(State::Done(result.into()));
        })?;
        all.push(Worker { job: job.clone(), thread });
        Ok(job)
    }

    pub fn find(&self, id: &str) -> Result<Arc<Job>> {
        let found = self.all().iter().find(|worker| worker.job.id == id).map(|worker| worker.job.clone());
        found.context("this server knows of no such execution, or no longer keeps its result")
    }

    /// Nothing may start, or go on, once the client has left.
    pub fn end_all(&self) {
        let all = std::mem::take(&mut *self.all());
        all.iter().for_each(|worker| worker.job.is_cancelled.store(true, SeqCst));
        all.into_iter().for_each(|worker| drop(worker.thread.join()));
    }
}

impl Job {
    /// Waits for as long as one tool call should, and says where the work stands.
    pub async fn follow(
        &self,
        call: CallToolRequestParams,
        context: RequestContext<RoleServer>,
        server: Option<&str>,
    ) -> Result<CallToolResponse> {
        let mut changes = self.state.subscribe();
        let started = Instant::now();
        let is_repeat = self.is_owed.load(SeqCst);
        let mut ticks = interval_at(started + PROGRESS_EVERY, PROGRESS_EVERY);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
        loop {
            let state = changes.borrow_and_update().clone();
            let patience = match &state {
                State::Done(result) => {
                    self.is_owed.store(false, SeqCst);
                    return Ok(CallToolResult::clone(result).into());
                }
                State::Confirming { request, question, reply } => {
                    match elicit(request, question, &call, &context).await? {
                        Elicited::Answer(answer) => {
                            let _ = reply.send(answer);
                            changes.changed().await?;
                            continue;
                        }
                        Elicited::CallAgain(needed) => return Ok(self.owe(needed)),
                    }
                }
                State::Waiting { is_watched: false, .. } if is_repeat => GLANCE,
                State::Waiting { is_watched: false, .. } => Duration::ZERO,
                State::Waiting { .. } | State::Running => CALL_PATIENCE,
            };
            tokio::select! {
                biased;
                changed = changes.changed() => changed?,
                () = context.ct.cancelled() => {
                    self.is_cancelled.fetch_or(!is_repeat, SeqCst);
                    anyhow::bail!("the call was cancelled");
                }
                () = sleep_until(started + patience) => {
                    let State::Waiting { request, .. } = state else {
                        let message = "The work goes on. Call get_execution_result for its result.";
                        let running = json!({"status": "running", "execution_id": self.id, "message": message});
                        return Ok(self.owe(CallToolResult::structured(running)));
                    };
                    let message = format!(
                        "A command waits for approval. Ask the user to run `{}` in a terminal of their own. It then runs, \
                         and get_execution_result gives the result.",
                        explain::approve_command(&request, server)
                    );
                    let pending = json!({"status": "pending_approval", "execution_id": self.id, "request": request, "message": message});
                    return Ok(self.owe(CallToolResult::structured(pending)));
                }
                _ = ticks.tick() => report_progress(&context, &state, started.elapsed()).await,
            }
        }
    }

    fn owe(&self, response: impl Into<CallToolResponse>) -> CallToolResponse {
        self.is_owed.store(true, SeqCst);
        response.into()
    }
}

/// Progress is the time so far, in seconds. A client that sent no token has not asked for it.
async fn report_progress(context: &RequestContext<RoleServer>, state: &State, elapsed: Duration) {
    let Some(token) = context.meta.get_progress_token() else { return };
    let mut progress = ProgressNotificationParam::new(token, elapsed.as_secs_f64());
    progress.message = Some(match state {
        State::Waiting { request, .. } => format!("waiting for the operator to answer request {request}"),
        _ => "running".into(),
    });
    let _ = context.peer.notify_progress(progress).await;
}

enum Elicited {
    /// The user's answer, if they gave one.
    Answer(Option<Answer>),
    /// A newer client is sent the question as a result, and answers by calling again.
    CallAgain(InputRequiredResult),
}

async fn elicit(
    request: &str,
    question: &str,
    call: &CallToolRequestParams,
    context: &RequestContext<RoleServer>,
) -> Result<Elicited> {
    let elicitation = context.client_capabilities().and_then(|client| client.elicitation);
    if elicitation.is_none_or(|elicitation| !elicitation.supports_form()) {
        return Ok(Elicited::Answer(None));
    }
    let fields = json!({"approve": {"type": "boolean", "title": "Run it, once", "default": false}});
    let schema = json!({"type": "object", "properties": fields, "required": ["approve"]});
    let form = ElicitRequestParams::FormElicitationParams {
        meta: None,
        message: question.into(),
        requested_schema: serde_json::from_value(schema)?,
    };
    let reply: Option<ElicitResult> = match call.input_responses.as_ref().and_then(|replies| replies.get(request)) {
        Some(reply) => serde_json::from_value(reply.clone()).ok(),
        None if context.protocol_version() >= Some(ProtocolVersion::V_2026_07_28) => {
            let questions = [(request.to_owned(), InputRequest::Elicitation(ElicitRequest::new(form)))];
            return Ok(Elicited::CallAgain(InputRequiredResult::from_input_requests(questions.into())));
        }
        None => context.peer.create_elicitation_with_timeout(form, Some(PATIENCE)).await.ok(),
    };
    Ok(Elicited::Answer(reply.and_then(|reply| match reply.action {
        ElicitationAction::Accept if reply.content.is_some_and(|content| content["approve"] == true) => {
            Some(Answer::Once(GRANT_SECONDS))
        }
        ElicitationAction::Accept | ElicitationAction::Decline => Some(Answer::Reject(String::new())),
        _ => None,
    })))
}

impl Caller for Job {
    fn interruption(&self) -> Option<Signal> {
        self.is_cancelled.load(SeqCst).then_some(Signal::SIGTERM)
    }

    fn waits_for(&self, id: &str, is_watched: bool) {
        self.state.send_replace(State::Waiting { request: id.into(), is_watched });
    }

    fn patience(&self, _: Duration) -> Patience {
        Patience { time: PATIENCE, waits_unwatched: true }
    }

    /// A typed approval is never asked for here, since its challenge must not cross MCP.
    fn confirm(&self, request: &Request, is_open: &mut dyn FnMut() -> bool) -> Option<(Answer, &'static str)> {
        let question = prompt::describe(request, true);
        if !self.may_elicit || request.is_typed() || question.len() > MOST_QUESTION_BYTES {
            return None;
        }
        let (reply, replies) = mpsc::channel();
        let started = std::time::Instant::now();

        self.state.send_replace(State::Confirming { request: request.id.clone(), question, reply });
        let answer = loop {
            match replies.recv_timeout(Duration::from_millis(200)) {
                Ok(answer) => break answer,
                Err(_) if started.elapsed() < PATIENCE && is_open() => {}
                Err(_) => break None,
            }
        };
        self.state.send_replace(State::Running);
        answer.map(|answer| (answer, "through the MCP client"))
    }
}

impl Submitter for Job {
    fn begins(&self, _: &str) {
        self.state.send_replace(State::Running);
    }
}

impl Observer for Job {}
