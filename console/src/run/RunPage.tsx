/** A run in three layers: its plan, what is unfinished, and what is finished. */

import { Alert, Anchor, Button, Group, Modal } from "@mantine/core";
import { Ban, ChevronRight, CircleX, Network, Pencil, RotateCcw } from "lucide-react";
import { lazy, Suspense, useEffect, useRef, useState } from "react";
import { Link } from "wouter";
import { queries, segment, useGet, useMe, usePost } from "../api";
import { count, known, moment, t } from "../language";
import { AuditLinks } from "../parts/AuditLinks";
import { Elapsed, Failure, Fold, Pending, StateBadge, StateIcon, shortId, tone } from "../parts/States";
import { TaskCard } from "../parts/TaskCard";
import { artifactsIn, canPreview, File, Preview, Value } from "../parts/Value";
import { hasEnded, isAdmin, isData, type Run, type Task } from "../types";
import { label } from "../wording";
import { type Log, useLog } from "./log";
import { byUrgency, Events, Now, Visits } from "./Timeline";

const PlanGraph = lazy(() => import("./PlanGraph"));

const RETOLD = ["run_completed", "run_failed", "run_terminated"];

function reveal(activity: string) {
  const visit = document.querySelector<HTMLDetailsElement>(
    `[data-activity="${CSS.escape(activity)}"] > details`,
  );
  if (!visit) return;
  visit.open = true;
  visit.querySelector("summary")?.focus();
}

export function RunPage({ id }: { id: string }) {
  const query = useGet<Run>(`runs/${segment(id)}`, undefined, { every: 10_000 });
  const run = query.data;
  const tasks = useGet<{ tasks: Task[] }>("tasks", { run_id: id, limit: 1000 }).data?.tasks ?? [];
  // Someone who may decide a task need not be allowed to see the rest of its run.
  if (!run && query.error && tasks.length > 0) {
    return (
      <div className="page narrow">
        {tasks.map((task) => (
          <TaskCard key={task.confirmId} task={task} mine />
        ))}
      </div>
    );
  }
  return run ? <Followed run={run} tasks={tasks} /> : <Pending query={query} />;
}

function Followed({ run, tasks }: { run: Run; tasks: Task[] }) {
  const log = useLog(run.run_id, hasEnded(run.status));
  const unfinished = byUrgency(log.outermost.filter((visit) => visit.unfinished));
  const finished = log.outermost.filter((visit) => !visit.unfinished).reverse();
  const notices = log.notices.filter((event) => !RETOLD.includes(event.type));
  return (
    <div className="page" data-events={log.lastId}>
      <Heading run={run} />
      <Skeleton log={log} />
      <div className="run">
        <div className="layers">
          <Now value={{ mine: new Map(tasks.map((task) => [task.confirmId, task])), waiting: run.waiting }}>
            <Outcome run={run} />
            {unfinished.length > 0 && (
              <section aria-label={t("In progress")}>
                <h2>{t("In progress")}</h2>
                <div className="visits">
                  <Visits visits={unfinished} />
                </div>
              </section>
            )}
            {finished.length > 0 && (
              <section aria-label={t("Finished")}>
                <h2>
                  {t("Finished")} <small>{count(finished.length)}</small>
                </h2>
                <div className="visits">
                  <Visits visits={finished} />
                </div>
              </section>
            )}
            <Events events={notices} />
          </Now>
        </div>
        <aside>
          <div className="card graph">
            <Suspense>{log.plan.length > 0 && <PlanGraph log={log} onPick={reveal} />}</Suspense>
          </div>
          <Facts run={run} />
        </aside>
      </div>
    </div>
  );
}

function Heading({ run }: { run: Run }) {
  const me = useMe();
  const [cancelling, setCancelling] = useState(false);
  const path = `runs/${segment(run.run_id)}`;
  const changed = (now: Run) => {
    setCancelling(false);
    queries.setQueryData([path], now);
  };
  const [cancel, retry] = [usePost(`${path}/cancel`, changed), usePost(`${path}/retry`, changed)];
  const controls = run.user === me.id || isAdmin(me) || me.roles.includes("operator");
  return (
    <>
      <header className="heading of-run">
        <div>
          <p className="crumbs">
            <Link href="/">{t("Runs")}</Link> /{" "}
            {run.parent_run_id && <Link href={`/runs/${run.parent_run_id}`}>{t("Parent run")} / </Link>}
            <code>{shortId(run.run_id)}</code>
          </p>
          <h1>
            {run.workflow} <StateBadge state={run.status} />
          </h1>
        </div>
        <Group gap="xs">
          <Button
            variant="default"
            component={Link}
            href={`/lineage/${run.run_id}`}
            leftSection={<Network size={16} />}
          >
            {t("Lineage")}
          </Button>
          <AuditLinks id={run.run_id} />
          {controls && !hasEnded(run.status) && (
            <Button variant="default" leftSection={<Ban size={16} />} onClick={() => setCancelling(true)}>
              {t("Cancel run")}
            </Button>
          )}
          {controls && run.status === "FAILED" && !run.error?.bad_input && (
            <Button
              leftSection={<RotateCcw size={16} />}
              loading={retry.isPending}
              onClick={() => retry.mutate({})}
            >
              {t("Retry from the failed step")}
            </Button>
          )}
        </Group>
      </header>
      <Failure error={retry.error} />
      <Modal
        opened={cancelling}
        onClose={() => setCancelling(false)}
        title={t("Cancel this run?")}
        withCloseButton={false}
      >
        <div className="form">
          <p>{t("Its child runs, open tasks and running skills stop too. Finished steps stay on record.")}</p>
          <Failure error={cancel.error} />
          <Group gap="xs" justify="end">
            <Button variant="default" onClick={() => setCancelling(false)}>
              {t("Keep it going")}
            </Button>
            <Button color="red" loading={cancel.isPending} onClick={() => cancel.mutate({})}>
              {t("Cancel run")}
            </Button>
          </Group>
        </div>
      </Modal>
    </>
  );
}

function Skeleton({ log }: { log: Log }) {
  const steps = log.plan.filter((each) => !each.within);
  const current = steps.findIndex(({ id }) => log.byActivity.get(id)?.open.size);
  const list = useRef<HTMLOListElement>(null);
  useEffect(() => {
    const step = list.current?.children[current] as HTMLElement | undefined;
    if (step)
      list.current?.scrollTo({ left: step.offsetLeft - (list.current.clientWidth - step.clientWidth) / 2 });
  }, [current]);
  return (
    <ol ref={list} className="skeleton sideways" aria-label={t("Plan")}>
      {steps.map(({ id, name }) => (
        <li key={id}>
          <button type="button" data-tone={tone(log.stateOf(id))} onClick={() => reveal(id)}>
            <StateIcon state={log.stateOf(id)} size={15} />
            {name ? known(name) : id}
          </button>
          <ChevronRight size={14} aria-hidden />
        </li>
      ))}
    </ol>
  );
}

function Outcome({ run }: { run: Run }) {
  const { error, output, run_id: within } = run;
  if (error) {
    return (
      <Alert color={tone(run.status)} icon={<CircleX />} title={label(error.code)}>
        <p className="lines">{error.message}</p>
        {error.bad_input && (
          <Button
            mt="sm"
            size="xs"
            variant="default"
            component={Link}
            href={`/start/${segment(run.workflow)}`}
            leftSection={<Pencil size={14} />}
          >
            {t("Correct the input")}
          </Button>
        )}
      </Alert>
    );
  }
  if (output == null) return null;
  const files = artifactsIn(output).slice(0, 20);
  const report = files.find((file) => file.media_type === "application/pdf" && canPreview(file));
  const [title, ...rest] =
    isData(output) && typeof output.message === "string" ? output.message.split(/\n+/) : [];
  return (
    <section aria-label={t("Result")}>
      <h2>{t("Result")}</h2>
      <div className="card padded form">
        {files.length === 0 ? (
          <Value value={output} within={within} />
        ) : (
          <>
            {title && (
              <p className="lines">
                <strong className="lead">{title}</strong>
                {rest.join("\n")}
              </p>
            )}
            <div className="files">
              {files.map((file) => (
                <File key={file.artifact_id} artifact={file} within={within} />
              ))}
            </div>
            {report && <Preview artifact={report} within={within} />}
            <Fold title={t("The whole result")} className="group">
              <Value value={output} within={within} />
            </Fold>
          </>
        )}
      </div>
    </section>
  );
}

function Facts({ run }: { run: Run }) {
  const spent = Object.entries(run.spent).filter(([, amount]) => amount > 0);
  return (
    <dl className="card padded facts">
      <dt>{t("User")}</dt>
      <dd>{run.user}</dd>
      <dt>{t("Started")}</dt>
      <dd>{run.started_at && moment(run.started_at)}</dd>
      <dt>{t("Took")}</dt>
      <dd>
        <Elapsed from={run.started_at} to={run.ended_at} />
      </dd>
      <dt>{t("Used")}</dt>
      <dd>{spent.map(([name, amount]) => `${label(name)} ${count(amount)}`).join(" · ")}</dd>
      <dt>{t("Workflow")}</dt>
      <dd>
        <Anchor component={Link} href={`/start/${segment(run.workflow)}`} inherit>
          {run.workflow}
        </Anchor>{" "}
        <code>{run.definition.slice(0, 8)}</code>
      </dd>
      <dt>{t("Run id")}</dt>
      <dd>
        <code className="whole">{run.run_id}</code>
      </dd>
    </dl>
  );
}
