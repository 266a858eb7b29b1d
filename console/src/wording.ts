/** The engine's codes in plain words. */

import { known, moment, type Phrase, t, worded, words } from "./language";
import { isData, type RunEvent, type Task, type Waiting } from "./types";

export const OPERATIONS: Record<string, Phrase> = {
  CONFIRM: "Approve",
  REJECT: "Reject",
  BACKWARD: "Send back",
  SPECIAL_FORWARD: "Skip ahead",
  DELEGATE: "Delegate",
  RESUME: "Try again",
  INTERVENE_EXCEPTION: "Supply the result",
  SEND: "Go to an activity",
  TERMINATE: "End the run",
};

const DECISIONS: Record<string, Phrase> = {
  CONFIRM: "{who} approved",
  REJECT: "{who} rejected",
  BACKWARD: "{who} sent it back to {target}",
  SPECIAL_FORWARD: "{who} sent it to {target}",
  DELEGATE: "{who} delegated it to {target}",
  RESUME: "{who} chose to try again",
  INTERVENE_EXCEPTION: "{who} supplied the result",
  SEND: "{who} sent it to {target}",
  TERMINATE: "{who} ended the run",
};

const REASONS: Record<string, Phrase> = {
  no_route_matched: "None of this activity's routes applies, so the run does not know where to go.",
  backward_exhausted: "This work has been sent back as many times as the workflow allows.",
  global_backward_exceeded: "The run as a whole has been sent back as many times as it allows.",
  retries_exhausted: "The skill failed every time that it was tried.",
  human_timeout: "Nobody answered in time, so more people may now decide.",
  event_timeout: "The event that the run waits for did not come in time.",
  max_steps_exceeded: "The run has taken as many steps as it may.",
  max_duration_exceeded: "The run has taken as long as it may.",
  max_depth_exceeded: "Workflows have called each other as deeply as they may.",
  max_tokens_exceeded: "The run has used up its tokens.",
  max_cost_exceeded: "The run has spent its budget.",
  max_model_calls_exceeded: "The run has made as many model calls as it may.",
  no_consensus: "The roles did not reach agreement.",
  invalid_model_output: "The model did not give an answer of the form that was asked for.",
  model_refused: "The model gave no answer.",
  provider_unauthorised: "The model's provider refused the key.",
  provider_quota: "The account with the model's provider has no credit.",
  provider_refused: "The model's provider refused the request.",
  outcome_unknown: "It is not known whether the message arrived. Trying again may send it twice.",
};

const CAUSES: Record<string, Phrase> = {
  working: "{on} is working",
  queued: "Queued for {on}",
  no_replica: "No process of {on} is running",
  circuit_open: "The circuit of {on} is open",
  backoff: "Pausing before {on} is tried again",
  person: "Waiting for {on}",
  event: "Waiting for the event {on}",
  timer: "Waiting for a timer",
};

const EVENTS: Record<string, Phrase> = {
  run_completed: "Run completed",
  run_failed: "Run failed",
  run_terminated: "Run terminated",
  run_started: "Child run of {workflow} started",
  human_confirm: "Asked {people}",
  task_withdrawn: "The task was withdrawn",
  sent_back: "Went back to {target} (round {count})",
  skill_completed: "A skill finished",
  skill_failure: "{agent}.{skill} failed on attempt {attempt}",
  skill_skipped: "A rule skipped {skill}",
  fallback_triggered: "A fallback stood in for {skill}",
  routed_reply_missing: "No reply from {agent}",
  artifact_read: "{agent} was given a file",
  artifact_written: "A file was made",
  event_waiting: "Waiting for the event {events}",
  event_received: "The event {event} came",
  timer_started: "Sleeping until {until}",
  activity_failed: "Failed",
  notification_failed: "A notification could not be delivered",
  stale_result: "A late result was ignored",
  event_ignored: "Nothing waits for the event {event}",
  model_called: "Asked the model {model}",
  model_answered: "The model answered",
  model_corrected: "The model was asked to correct its answer",
  tool_called: "Called the tool {tool}",
  tool_completed: "The tool {tool} ended: {status}",
  harness_vote: "Round {round}: {role} votes {vote} ({score})",
  harness_round: "Round {round}: consensus is {consensus}, and {threshold} is needed",
};

export const reason = (code: string) => worded(REASONS, code);

export const people = ({ users = [], roles = [] }: Task["assignee"]) =>
  [...users, ...roles.map((role) => t("any {role}", { role }))].join(t(" or "));

/** The engine names people in English, as in "ana or any admin". */
export const waitingFor = ({ cause, on }: Waiting) =>
  worded(CAUSES, cause, {
    on: on.replace(/\bany (\S+)/g, (_, role) => t("any {role}", { role })).replaceAll(" or ", t(" or ")),
  });

export function headline(event: RunEvent) {
  if (event.type === "guard_escalation") return reason(String(event.reasonCode));
  if (event.type === "human_decided") {
    const who = event.automatic
      ? t("Automatically ({source}):", { source: known(String(event.source)) })
      : event.by;
    return worded(DECISIONS, String(event.operation), { who, target: event.target });
  }
  return worded(EVENTS, event.type, {
    ...event,
    people: isData(event.assignee) ? people(event.assignee) : "",
    until: typeof event.until === "string" ? moment(event.until) : "",
  });
}

/** The one line of an event's own text that is worth showing without a click. */
export function remark(event: RunEvent) {
  if (event.type === "model_answered" && String(event.text).startsWith("{")) return "";
  const text =
    event.comment ??
    (isData(event.error) ? event.error.message : (event.message ?? event.reason ?? event.text));
  return typeof text !== "string" ? "" : text.length > 400 ? `${text.slice(0, 400)}…` : text;
}

export const activityType = (type: string) =>
  worded({ LLM_AGENT: "Model", HUMAN: "Person", AGENT_EVENT: "Event", SET: "Set a value" }, type);

export const label = (name: string) => known(words(name));

const TONES: Record<string, string> = {
  guard_escalation: "red",
  run_failed: "red",
  activity_failed: "red",
  notification_failed: "red",
  skill_failure: "orange",
  fallback_triggered: "orange",
  routed_reply_missing: "orange",
  sent_back: "orange",
  model_corrected: "orange",
  harness_round: "violet",
  human_confirm: "indigo",
  human_decided: "teal",
  run_completed: "teal",
};

export const toneOf = (event: RunEvent) => TONES[event.type] ?? "gray";
