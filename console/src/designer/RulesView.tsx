/** A file's rules as forms, and what the router would do with a sample frame if they were in force. */

import { Badge, Button, NativeSelect } from "@mantine/core";
import { FlaskConical, Plus, Trash2 } from "lucide-react";
import { use } from "react";
import { usePost } from "../api";
import { useDraft } from "../drafts";
import { Fields, Form } from "../forms/Fields";
import { listed } from "../forms/schema";
import { t } from "../language";
import { Failure, Fold } from "../parts/States";
import { Value } from "../parts/Value";
import { type Data, isData } from "../types";
import { label } from "../wording";
import type { ViewProps } from "./WorkflowView";

interface Outcome {
  rules: { rule_id: string; condition: string | null; holds: boolean }[];
  fired: string[];
  effects: { what: string; agent: string; skill: string; payload: unknown; metadata: Data }[];
  refusal: { code: string; message: string } | null;
}

export function RulesView({
  source,
  onChange,
  path,
  skills,
}: ViewProps & { path: string; skills: string[] }) {
  const form = use(Form);
  const rules = listed(source.data);
  const hints = { ...form.hints, skill: [...new Set(skills.map((skill) => skill.replace(/^.*\./, "")))] };
  const replace = (index: number, rule: unknown) =>
    onChange(Array.isArray(source.data) ? rules.with(index, rule) : rule);
  return (
    <div className="split">
      <div className="rules form">
        <Form value={{ ...form, hints }}>
          {rules.map((rule, index) => (
            <Fold
              // biome-ignore lint/suspicious/noArrayIndexKey: a rule's id changes as it is typed.
              key={index}
              className="card rule"
              open={index === rules.length - 1}
              title={<strong>{String(isData(rule) ? (rule.rule_id ?? "") : "")}</strong>}
            >
              <Fields schema={form.root ?? {}} value={rule} onChange={(next) => replace(index, next)} />
              <Button
                variant="subtle"
                color="red"
                size="xs"
                leftSection={<Trash2 size={14} />}
                onClick={() => onChange(rules.toSpliced(index, 1))}
              >
                {t("Delete the rule")}
              </Button>
            </Fold>
          ))}
        </Form>
        <Button
          variant="default"
          leftSection={<Plus size={16} />}
          onClick={() => onChange([...rules, { rule_id: `rule-${rules.length + 1}` }])}
        >
          {t("Add a rule")}
        </Button>
      </div>
      <DryRun path={path} text={source.text} skills={skills} />
    </div>
  );
}

function DryRun({ path, text, skills }: { path: string; text: string; skills: string[] }) {
  const [given = {}, keep] = useDraft<Data>(`sample ${path}`);
  const rehearse = usePost<Outcome>("definitions/dry-run");
  const { to = skills[0], ...sample } = given;
  const [receiver, skill] = String(to).split(".");
  const asked = { path, text, sample: { ...sample, receiver, skill } };
  const properties = {
    payload: { type: "object" },
    roles: { type: "array", items: { type: "string" } },
    sender: { enum: ["gateway", "engine"], default: "gateway" },
    metadata: { type: "object" },
    anchor: { type: "string", description: t("By default now. For example 2030-01-05T09:00:00Z.") },
  };
  const current = JSON.stringify(rehearse.variables) === JSON.stringify(asked);
  return (
    <form
      className="panel form"
      aria-label={t("Dry run")}
      onSubmit={(event) => {
        event.preventDefault();
        rehearse.mutate(asked);
      }}
    >
      <div>
        <h2>{t("Dry run")}</h2>
        <small>{t("The router's own code tries a frame against this draft. Nothing is sent.")}</small>
      </div>
      <NativeSelect
        label={t("Skill")}
        data={skills}
        value={String(to)}
        onChange={(event) => keep({ ...given, to: event.target.value })}
      />
      <Fields
        schema={{ properties }}
        only={["payload", "roles"]}
        value={given}
        onChange={(next) => keep(next as Data)}
      />
      <Fold title={t("More")} className="group">
        <Fields
          schema={{ properties }}
          only={["sender", "metadata", "anchor"]}
          value={given}
          onChange={(next) => keep(next as Data)}
        />
      </Fold>
      <Button
        type="submit"
        variant="light"
        leftSection={<FlaskConical size={16} />}
        loading={rehearse.isPending}
      >
        {t("Try it")}
      </Button>
      {current && <Failure error={rehearse.error} />}
      {current && rehearse.data && <Verdict outcome={rehearse.data} />}
    </form>
  );
}

function Verdict({ outcome: { rules, fired, effects, refusal } }: { outcome: Outcome }) {
  return (
    <div className="form" role="status">
      {rules.length === 0 && <small>{t("No rule matches this frame.")}</small>}
      {rules.map(({ rule_id: id, holds }) => {
        const fires = fired.includes(id) || (refusal && holds);
        return (
          <p key={id}>
            <Badge color={fires ? "teal" : "gray"}>{fires ? t("Fires") : t("Does not fire")}</Badge> {id}
          </p>
        );
      })}
      <Failure error={refusal && new Error(`${refusal.code}: ${refusal.message}`)} />
      {effects.map(({ what, agent, skill, payload, metadata }) => (
        <div key={JSON.stringify([agent, skill, payload])} className="result">
          <p className="context">{`${label(what)}: ${agent}.${skill}`}</p>
          <Value value={Object.keys(metadata).length ? { payload, metadata } : payload} within="" />
        </div>
      ))}
    </div>
  );
}
