/** One visit to an activity: what happened in it, what it waits for, and the decision that it asks for. */

import { Anchor, Badge, Group, Progress } from "@mantine/core";
import { createContext, use } from "react";
import { Link } from "wouter";
import { segment, useGet } from "../api";
import { clock, count, known, t } from "../language";
import { Elapsed, Fold, Paged, Pending, StateIcon, tone } from "../parts/States";
import { TaskCard } from "../parts/TaskCard";
import { Value } from "../parts/Value";
import type { RunEvent, Task, Waiting } from "../types";
import { activityType, headline, remark, toneOf, waitingFor } from "../wording";
import type { Visit } from "./log";

/** The tasks that this user may decide, and what the run waits for. */
export const Now = createContext<{ mine: Map<string, Task>; waiting: Waiting[] }>({
  mine: new Map(),
  waiting: [],
});

const PLAIN = ["id", "type", "at", "run_id", "activityId", "instance", "within"];

/** Unfinished ones first, and of those, the ones that wait for a person. */
export const byUrgency = (visits: Visit[]) => [
  ...visits.filter((visit) => visit.asking > 0),
  ...visits.filter((visit) => visit.asking === 0 && visit.unfinished),
  ...visits.filter((visit) => !visit.unfinished),
];

export function Visits({ visits, size = 25 }: { visits: Visit[]; size?: number }) {
  return (
    <Paged items={visits} size={size}>
      {(visit) => <VisitCard key={visit.key} visit={visit} />}
    </Paged>
  );
}

function VisitCard({ visit }: { visit: Visit }) {
  const { plan, state, slot, children } = visit;
  const done = children.filter((child) => !child.unfinished).length;
  const telling = visit.events.findLast((event) => toneOf(event) !== "gray");
  const summary = !visit.unfinished && telling ? headline(telling) : (plan.skill ?? activityType(plan.type));
  const title = (
    <>
      <StateIcon state={state} />
      <strong>{plan.name ? known(plan.name) : plan.id}</strong>
      {slot && (
        <Badge color="gray">{visit.parent?.plan.type === "FOR_EACH" ? `#${Number(slot) + 1}` : slot}</Badge>
      )}
      <span className="dim grow">{state === "SKIPPED" ? t("Skipped") : summary}</span>
      {children.length > 0 && <small>{`${count(done)} / ${count(children.length)}`}</small>}
      <small className="took">
        {state !== "SKIPPED" && <Elapsed from={visit.startedAt} to={visit.endedAt} />}
      </small>
      <small className="when">{clock(visit.startedAt)}</small>
    </>
  );
  return (
    <div className="visit" data-activity={plan.id} data-tone={tone(state)}>
      <Fold title={title} open={visit.unfinished || state === "FAILED"}>
        <Details visit={visit} />
      </Fold>
    </div>
  );
}

function Details({ visit }: { visit: Visit }) {
  const { mine, waiting } = use(Now);
  const { progress } = visit;
  const wait = waiting.find((each) => each.run_id === visit.runId && each.activity_id === visit.plan.id);
  const onItsCard = ({ type, confirmId = "" }: RunEvent) =>
    type === "guard_escalation" && visit.tasks.has(confirmId);
  return (
    <>
      {visit.tools.length > 0 && (
        <Group gap={6}>
          <small>{t("The model plans to call")}</small>
          {visit.tools.map(({ name, done }, step) => (
            <Badge
              // biome-ignore lint/suspicious/noArrayIndexKey: a plan may name a tool twice, and never changes.
              key={step}
              color={done ? "teal" : "gray"}
              leftSection={<StateIcon state={done ? "COMPLETED" : "PLANNED"} size={12} />}
            >
              {name}
            </Badge>
          ))}
        </Group>
      )}
      <Events events={visit.events.filter((event) => !onItsCard(event))} />
      {visit.unfinished && wait && wait.cause !== "person" && (
        <p className="wait">
          {waitingFor(wait)}
          {wait.attempt > 1 && ` · ${t("attempt {n}", { n: wait.attempt })}`}
          {wait.cause !== "working" && <code>{wait.clears}</code>}
        </p>
      )}
      {progress?.message && visit.unfinished && <p className="wait">{progress.message}</p>}
      {progress?.fraction != null && visit.unfinished && (
        <Progress value={100 * progress.fraction} size="sm" aria-label={t("Progress")} />
      )}
      {progress?.text && <p className="lines streamed">{progress.text}</p>}
      {[...visit.tasks].map(([id, task]) => (
        <TaskCard key={id} task={mine.get(id) ?? task} mine={mine.has(id)} />
      ))}
      {visit.children.length > 0 && (
        <div className="visits">
          <Visits visits={byUrgency(visit.children)} size={10} />
        </div>
      )}
      {visit.frameId && visit.children.length === 0 && (
        <Result frameId={visit.frameId} within={visit.runId} />
      )}
      {!visit.frameId && !visit.unfinished && visit.events.length + visit.children.length === 0 && (
        <small>
          {visit.state === "SKIPPED" ? t("Its condition did not hold.") : t("Nothing more is on record.")}
        </small>
      )}
    </>
  );
}

export function Events({ events }: { events: RunEvent[] }) {
  if (events.length === 0) return null;
  return (
    <div className="events">
      <Paged items={events} size={60}>
        {(event) => (
          <div key={event.id} data-tone={toneOf(event)}>
            <Fold
              title={
                <>
                  <span className="dot" />
                  <span className="grow">
                    {headline(event)}{" "}
                    {event.type !== "guard_escalation" && <span className="dim lines">{remark(event)}</span>}
                  </span>
                  <small>{clock(event.at)}</small>
                </>
              }
            >
              {event.type === "run_started" && (
                <Anchor component={Link} href={`/runs/${event.run_id}`} size="sm">
                  {t("Open the child run")}
                </Anchor>
              )}
              <Value
                value={Object.fromEntries(
                  Object.entries(event).filter(([name, value]) => value != null && !PLAIN.includes(name)),
                )}
                within={event.run_id}
              />
              {typeof event.frame_id === "string" && (
                <Result frameId={event.frame_id} within={event.run_id} />
              )}
            </Fold>
          </div>
        )}
      </Paged>
    </div>
  );
}

function Result({ frameId, within }: { frameId: string; within: string }) {
  const query = useGet<{ frame: { sender: string; skill: string; payload: unknown } }>(
    `frames/${segment(frameId)}`,
  );
  if (query.error) return <small>{query.error.message}</small>;
  if (!query.data) return <Pending />;
  const { sender, skill, payload } = query.data.frame;
  return (
    <div className="result">
      <p className="context">
        <span>{t("Signed by {sender} · {skill}", { sender, skill })}</span>
        <Anchor component={Link} href={`/lineage/${frameId}`} inherit>
          {t("Lineage")}
        </Anchor>
      </p>
      <Value value={payload} within={within} depth={1} />
    </div>
  );
}
