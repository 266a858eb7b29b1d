/** One card for every decision: a confirmation, or in red, a guard's escalation. */

import { Badge, Button, Group, NativeSelect, Stack, Textarea, TextInput } from "@mantine/core";
import { AlarmClock, ShieldAlert, UserCheck } from "lucide-react";
import { type SyntheticEvent, useState } from "react";
import { queries, segment, usePost } from "../api";
import { useDraft } from "../drafts";
import { Field, Fields, withDefaults } from "../forms/Fields";
import { moment, span, t, worded } from "../language";
import { isData, type Task } from "../types";
import { OPERATIONS, people, reason } from "../wording";
import { Failure, useNow } from "./States";
import { Value } from "./Value";

const AT_ONE_CLICK = ["CONFIRM", "REJECT", "RESUME"];
const FIRST = ["CONFIRM", "RESUME"];
const GRANTED = [
  "max_tokens_exceeded",
  "max_cost_exceeded",
  "max_model_calls_exceeded",
  "max_steps_exceeded",
];

interface Answer {
  comment?: string;
  form?: unknown;
  result?: unknown;
  grant?: unknown;
}

export function TaskCard({ task, mine }: { task: Task; mine: boolean }) {
  const guard = task.humanMode === "EXCEPTION_INTERVENTION";
  const severe = guard || task.escalated;
  const Icon = severe ? ShieldAlert : UserCheck;
  const message =
    guard && isData(task.show) && Object.keys(task.show).length === 3 ? task.show.message : undefined;
  const title = guard
    ? t("{activity} needs a decision", { activity: task.failedActivityId })
    : task.title || task.activityId;
  return (
    <section className="task" data-tone={severe ? "red" : "indigo"} aria-label={title}>
      <header>
        <Icon size={18} aria-hidden />
        <h3>{title}</h3>
        <Countdown deadline={task.deadline} />
      </header>
      <Stack p="md" gap="sm">
        {task.reasonCode && (
          <p className="reason">
            {reason(task.reasonCode)} <code>{task.reasonCode}</code>
          </p>
        )}
        {task.show != null && <Value value={message ?? task.show} within={task.confirmId} />}
        <small>
          {t("Requested by {user} · for {people}", { user: task.requester, people: people(task.assignee) })}
        </small>
        {mine && <Decision key={task.confirmId} task={task} />}
      </Stack>
    </section>
  );
}

function Countdown({ deadline }: { deadline: string }) {
  const left = Math.ceil((+new Date(deadline) - useNow()) / 1000) * 1000;
  return (
    <Badge
      variant="default"
      role="timer"
      title={moment(deadline)}
      leftSection={<AlarmClock size={12} />}
      c={left < 60_000 ? "red" : undefined}
    >
      {left > 0 ? t("{time} left", { time: span(left) }) : t("Overdue")}
    </Badge>
  );
}

function Decision({ task }: { task: Task }) {
  const [answer = {}, keep] = useDraft<Answer>(`task ${task.confirmId}`);
  const [chosen, choose] = useState<string>();
  const decide = usePost(`tasks/${segment(task.confirmId)}`, async () => {
    keep(undefined);
    choose(undefined);
    await queries.invalidateQueries({ queryKey: ["tasks"] });
  });
  const send = (event: SyntheticEvent<HTMLFormElement, SubmitEvent>) => {
    event.preventDefault();
    const operation = (event.nativeEvent.submitter as HTMLButtonElement).value;
    const data: Record<string, unknown> = {
      CONFIRM: task.form ? withDefaults(task.form, answer.form) : undefined,
      INTERVENE_EXCEPTION: answer.result,
      RESUME: answer.grant === undefined ? undefined : { grant: answer.grant },
    };
    const target = new FormData(event.currentTarget).get("target") ?? undefined;
    const comment = answer.comment || undefined;
    decide.mutate({ operation, target, comment, data: data[operation], shownHash: task.shownHash });
  };
  const offered = chosen
    ? [chosen]
    : task.availableOperations.toSorted((a, b) => +FIRST.includes(b) - +FIRST.includes(a));
  return (
    <form className="form" onSubmit={send}>
      {/* Enter in a field presses a form's first button. It must not approve anything, so that one is disabled. */}
      {!chosen && <button type="submit" disabled hidden />}
      {task.form && !chosen && (
        <Fields schema={task.form} value={answer.form} onChange={(form) => keep({ ...answer, form })} />
      )}
      {GRANTED.includes(task.reasonCode ?? "") && !chosen && (
        <Field
          name="grant"
          schema={{ type: "number", title: t("How much more to allow (by default as much again)") }}
          value={answer.grant}
          onChange={(grant) => keep({ ...answer, grant })}
        />
      )}
      {chosen === "INTERVENE_EXCEPTION" && (
        <Field
          name="result"
          schema={{ type: "object", title: t("The result to go on with") }}
          value={answer.result}
          onChange={(result) => keep({ ...answer, result })}
        />
      )}
      {chosen && <Target task={task} operation={chosen} />}
      <Textarea
        aria-label={t("Comment")}
        placeholder={t("Comment (optional)")}
        rows={2}
        maxLength={10_000}
        value={answer.comment ?? ""}
        onChange={(event) => keep({ ...answer, comment: event.target.value })}
      />
      <Failure error={decide.error} />
      <Group gap="xs" className="operations">
        {offered.map((operation) => (
          <Button
            key={operation + chosen}
            value={operation}
            variant={chosen || FIRST.includes(operation) ? "filled" : "default"}
            color={operation === "TERMINATE" ? "red" : undefined}
            disabled={decide.isPending}
            {...(chosen || AT_ONE_CLICK.includes(operation)
              ? { type: "submit", formNoValidate: operation === "REJECT" }
              : { onClick: () => choose(operation) })}
          >
            {worded(OPERATIONS, operation)}
          </Button>
        ))}
        {chosen && (
          <Button variant="subtle" color="gray" onClick={() => choose(undefined)}>
            {t("Cancel")}
          </Button>
        )}
      </Group>
    </form>
  );
}

function Target({ task, operation }: { task: Task; operation: string }) {
  const targets = task.targets[operation];
  if (targets)
    return <NativeSelect name="target" label={t("To which activity")} data={targets} required autoFocus />;
  if (operation === "TERMINATE") return <p>{t("The run stops here. Its finished steps stay on record.")}</p>;
  if (operation !== "DELEGATE") return null;
  return (
    <TextInput
      name="target"
      label={t("To whom")}
      description={t("A user's name, or role:NAME for anyone with that role")}
      required
      autoFocus
    />
  );
}
