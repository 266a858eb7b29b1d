/** A run's events, folded into the tree of visits to its activities. Each event costs the same, however many came before. */

import { useEffect, useState } from "react";
import { address, listen, queries, segment } from "../api";
import type { State } from "../parts/States";
import type { RunEvent, Task } from "../types";

const STREAMED_TEXT_KEPT = 20_000;
const DRAW_MS = 80;
const REFRESH_MS = 700;
const ENDINGS: Record<string, State> = {
  activity_completed: "COMPLETED",
  activity_failed: "FAILED",
  activity_cancelled: "CANCELLED",
  activity_skipped: "SKIPPED",
};

export interface Planned {
  id: string;
  type: string;
  name?: string;
  within?: string;
  branch?: string;
  skill?: string;
  to?: string[];
}

export class Visit {
  events: RunEvent[] = [];
  children: Visit[] = [];
  parent?: Visit;
  /** The branch, or the item's index. */
  slot?: string;
  outcome?: State;
  endedAt?: number;
  frameId?: string;
  paused = false;
  /** The tools that a model expects to call. */
  tools: { name: string; done: boolean }[] = [];
  tasks = new Map<string, Task>();
  /** How many tasks are open in it and in the visits that it holds. */
  asking = 0;
  progress?: { message: string; fraction: number | null; text: string };

  constructor(
    readonly key: string,
    readonly runId: string,
    readonly plan: Planned,
    readonly startedAt: number,
  ) {}

  get unfinished() {
    return this.asking > 0 || !this.outcome;
  }

  get state(): State {
    if ([...this.tasks.values()].some((task) => task.reasonCode)) return "ESCALATED";
    return this.asking > 0 ? "WAITING" : (this.outcome ?? (this.paused ? "WAITING" : "RUNNING"));
  }
}

export class Log {
  lastId = 0;
  plan: Planned[] = [];
  outermost: Visit[] = [];
  /** Events of the run as a whole. */
  notices: RunEvent[] = [];
  /** For each activity of the plan: how often it was begun, and the visit that best says how it stands. */
  readonly byActivity = new Map<string, { count: number; open: Set<Visit>; last: Visit }>();
  private readonly visits = new Map<string, Visit>();
  private readonly plans = new Map<string, Map<string, Planned>>();
  private readonly callers = new Map<string, Visit>();
  private readonly asked = new Map<string, Visit>();
  private readonly working = new Set<Visit>();
  private readonly byFrame = new Map<unknown, Visit>();

  constructor(readonly runId: string) {}

  take(event: RunEvent) {
    this.lastId = event.id ?? this.lastId;
    if (event.type === "skill_progress") this.progress(event);
    else if (event.instance) this.happened(this.visits.get(event.instance) ?? this.begin(event), event);
    else if (event.type === "flow_plan") {
      const plan = event.activities as Planned[];
      this.plans.set(event.run_id, new Map(plan.map((each) => [each.id, each])));
      if (event.run_id === this.runId) this.plan = plan;
    } else if (event.run_id !== this.runId) {
      const caller = this.callers.get(event.run_id) ?? this.visits.get(String(event.within));
      if (caller) this.callers.set(event.run_id, caller);
      if (event.type !== "run_completed") caller?.events.push(event);
    } else if (event.type !== "run_started") this.notices.push(event);
  }

  stateOf(activity: string): State {
    const seen = this.byActivity.get(activity);
    const [oldest] = seen?.open ?? [];
    const outer = this.plans.get(this.runId)?.get(activity)?.within;
    const unvisited = outer && this.stateOf(outer) === "SKIPPED" ? "SKIPPED" : "PLANNED";
    return (oldest ?? seen?.last)?.state ?? unvisited;
  }

  private begin(event: RunEvent) {
    const id = String(event.failedActivityId ?? event.activityId);
    const plan = this.plans.get(event.run_id)?.get(id) ?? { id, type: String(event.activityType ?? "") };
    const visit = new Visit(String(event.instance), event.run_id, plan, event.at);
    // Only the start of a visit names what holds it. One that was skipped, or stopped by a guard, has none.
    const before = this.visits.get(visit.key.replace(/\d+$/, (number) => String(Number(number) - 1)));
    visit.parent =
      this.visits.get(String(event.within)) ??
      before?.parent ??
      this.callers.get(event.run_id) ??
      this.byActivity.get(plan.within ?? "")?.last;
    visit.slot = (event.slot as string | undefined) ?? before?.slot;
    (visit.parent?.children ?? this.outermost).push(visit);
    this.visits.set(visit.key, visit);
    if (event.run_id === this.runId) {
      const seen = this.byActivity.get(id);
      this.byActivity.set(id, { count: (seen?.count ?? 0) + 1, open: seen?.open ?? new Set(), last: visit });
    }
    return visit;
  }

  private happened(visit: Visit, event: RunEvent) {
    const { type, confirmId = "" } = event;
    if (type === "flow_plan") {
      visit.tools = ((event.tools ?? []) as string[]).map((name) => ({ name, done: false }));
      return;
    }
    const planned = type === "tool_completed" && visit.tools[Number(event.planStep)];
    if (planned) planned.done = true;
    if (type === "model_answered") visit.progress = undefined;
    if (ENDINGS[type]) {
      [visit.outcome, visit.endedAt] = [ENDINGS[type], event.at];
      visit.frameId = event.frame_id as string | undefined;
    }
    if (type === "event_waiting" || type === "timer_started") visit.paused = true;
    if (type === "human_confirm") this.ask(visit, event as unknown as Task);
    if (type === "guard_escalation" && event.reasonCode === "human_timeout") {
      const task = visit.tasks.get(confirmId);
      if (task) visit.tasks.set(confirmId, { ...task, escalated: true, reasonCode: event.reasonCode });
    }
    if (type === "task_withdrawn" || type === "human_decided") this.answer(confirmId);
    if (type === "human_decided" && visit.outcome === "FAILED" && event.operation === "RESUME") {
      [visit.outcome, visit.endedAt] = [undefined, undefined];
    }
    if (type === "human_decided" && event.operation === "SEND") {
      [visit.outcome, visit.endedAt] = [visit.outcome ?? "CANCELLED", visit.endedAt ?? event.at];
    }
    const toldTwice = type === "human_confirm" && event.reasonCode;
    if (!toldTwice && (type === "activity_failed" || !type.startsWith("activity_"))) visit.events.push(event);
    const open = visit.runId === this.runId ? this.byActivity.get(visit.plan.id)?.open : undefined;
    for (const set of [open, this.working]) set?.[visit.unfinished ? "add" : "delete"](visit);
  }

  private ask(visit: Visit, task: Task) {
    this.answer(task.confirmId);
    this.asked.set(task.confirmId, visit);
    visit.tasks.set(task.confirmId, task);
    for (let each: Visit | undefined = visit; each; each = each.parent) each.asking++;
  }

  private answer(confirmId: string) {
    const visit = this.asked.get(confirmId);
    this.asked.delete(confirmId);
    visit?.tasks.delete(confirmId);
    for (let each = visit; each; each = each.parent) each.asking--;
  }

  /** Progress comes from the agent, which knows its skill but not the activity. */
  private progress(event: RunEvent) {
    let visit = this.byFrame.get(event.frame_id);
    if (!visit) {
      const busy = [...this.working].filter((each) => each.children.length === 0 && each.state === "RUNNING");
      const names = [event.skill, `${event.agent}.${event.skill}`];
      const fitting = busy.filter((each) => names.includes(each.plan.skill));
      visit =
        fitting.find((each) => !each.progress) ??
        fitting[0] ??
        busy.find((each) => each.plan.type === "LLM_AGENT") ??
        busy[0];
      if (!visit) return;
      this.byFrame.set(event.frame_id, visit);
      visit.progress = undefined;
    }
    const text = ((visit.progress?.text ?? "") + (event.text ?? "")).slice(-STREAMED_TEXT_KEPT);
    visit.progress = {
      message: String(event.message ?? ""),
      fraction: event.fraction as number | null,
      text,
    };
  }
}

/** The log of a run, kept up to date. A change of `ended` makes it follow again a run that was retried. */
export function useLog(runId: string, ended: boolean) {
  const [log] = useState(() => new Log(runId));
  const [, redraw] = useState({});
  // biome-ignore lint/correctness/useExhaustiveDependencies: see above.
  useEffect(() => {
    let [unseen, unread] = [false, false];
    const drawing = setInterval(() => {
      if (unseen) redraw({});
      unseen = false;
    }, DRAW_MS);
    const refreshing = setInterval(() => {
      if (unread)
        queries.invalidateQueries({ queryKey: [`runs/${segment(runId)}`] }, { cancelRefetch: false });
      unread = false;
    }, REFRESH_MS);
    const stop = listen({
      url: () => address(`runs/${segment(runId)}/events`, { after: log.lastId }),
      onEvents: (events) => {
        for (const event of events) log.take(event);
        unseen = true;
        unread ||= events.some((event) => event.id);
        if (events.some((event) => event.run_id === runId && event.type.startsWith("run_"))) {
          queries.invalidateQueries({ queryKey: [`runs/${segment(runId)}`] });
        }
        if (events.some((event) => event.confirmId)) queries.invalidateQueries({ queryKey: ["tasks"] });
      },
    });
    return () => {
      stop();
      clearInterval(drawing);
      clearInterval(refreshing);
      redraw({});
    };
  }, [log, runId, ended]);
  return log;
}
