import { Button, Group } from "@mantine/core";
import { useIsMutating } from "@tanstack/react-query";
import { Play, Workflow as WorkflowIcon } from "lucide-react";
import { Link, useLocation } from "wouter";
import { segment, useGet, usePost } from "../api";
import { useDraft } from "../drafts";
import { Fields, withDefaults } from "../forms/Fields";
import { known, t } from "../language";
import { Empty, Failure, Fold, Pending } from "../parts/States";
import type { Run, Workflow } from "../types";

const UNFOLDED = 8;

export const useWorkflows = () => useGet<{ workflows: Workflow[] }>("workflows");

export function Start({ chosen }: { chosen?: string }) {
  const query = useWorkflows();
  if (!query.data) return <Pending query={query} />;
  const workflows = query.data.workflows.toSorted((a, b) => +!a.input_schema - +!b.input_schema);
  const workflow = chosen ? workflows.find(({ id }) => id === chosen) : workflows[0];
  return (
    <div className="page">
      <h1>{t("Start a run")}</h1>
      <div className="start">
        <nav className="choices" aria-label={t("Workflows")}>
          {workflows.map(({ id, name }) => (
            <Link
              key={id}
              href={`/start/${segment(id)}`}
              aria-current={id === workflow?.id ? "page" : undefined}
            >
              <WorkflowIcon size={16} aria-hidden />
              {known(name ?? id)}
            </Link>
          ))}
        </nav>
        {workflow ? (
          <StartForm key={workflow.id} workflow={workflow} />
        ) : (
          <Empty title={t("There is no such workflow")} />
        )}
      </div>
    </div>
  );
}

function StartForm({ workflow }: { workflow: Workflow }) {
  const [, navigate] = useLocation();
  const [input, keep] = useDraft<unknown>(`start ${workflow.id}`);
  // The draft stays, so that a run which fails on its input is corrected and not typed again.
  const start = usePost<Run>("runs", (run) => navigate(`/runs/${run.run_id}`));
  const uploading = useIsMutating({ mutationKey: ["upload"] }) > 0;
  const schema = workflow.input_schema ?? {};
  const names = Object.keys(schema.properties ?? {});
  const first = names.filter((name, index) => index < UNFOLDED || schema.required?.includes(name));
  const others = names.filter((name) => !first.includes(name));
  const fields = { schema, value: input, onChange: keep };
  return (
    <form
      className="card form padded"
      onSubmit={(event) => {
        event.preventDefault();
        start.mutate({ workflow: workflow.id, input: withDefaults(schema, input) });
      }}
    >
      <div>
        <h2>{known(workflow.name ?? workflow.id)}</h2>
        <p className="dim">{known(workflow.description)}</p>
      </div>
      <div className="columns">
        <Fields {...fields} only={first} />
      </div>
      {others.length > 0 && (
        <Fold
          title={t("More options")}
          open={others.some((name) => name in Object(input)) || undefined}
          className="group"
        >
          <div className="columns">
            <Fields {...fields} only={others} />
          </div>
        </Fold>
      )}
      <Failure error={start.error} />
      <Group gap="xs">
        <Button type="submit" leftSection={<Play size={16} />} loading={start.isPending} disabled={uploading}>
          {t("Start run")}
        </Button>
        {input !== undefined && (
          <Button variant="subtle" color="gray" onClick={() => keep(undefined)}>
            {t("Clear the form")}
          </Button>
        )}
      </Group>
    </form>
  );
}
