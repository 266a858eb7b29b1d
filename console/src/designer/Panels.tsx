/** The designer's panels. Their fields are those of the workflow model's own schema, so none can be missing. */

import { ActionIcon, CloseButton, Group, NativeSelect, TagsInput } from "@mantine/core";
import { ArrowDown, ArrowUp, Trash2 } from "lucide-react";
import { use } from "react";
import { Fields, Form } from "../forms/Fields";
import { listed, variantOf } from "../forms/schema";
import type { Block, Path, Step } from "../graph/layout";
import { t } from "../language";
import { Fold } from "../parts/States";
import { TypeIcon } from "../parts/TypeIcon";
import { type Data, isData, type Schema } from "../types";
import { activityType } from "../wording";
import { replaced, valueAt } from "./document";
import { isWithin, NESTING, removed, settingsOf, stepsIn, withSettings } from "./workflow";

const IDENTITY = ["id", "name"];
const ROUTING = ["when", "next", "defaultFlow", "onError", "maxBackwardCount"];
const RARE = ["description", "saveAs", "layout", "$schema"];
const SCENE = /^(sg[A-Z]|sceneGroup|llmConfigInherit$|output$)/;

/** `config` is no setting, only another place to write the others. */
const WITHOUT_FIELD = ["type", "config", ...NESTING];

const namesIn = (schema: Schema) =>
  Object.keys(schema.properties ?? {}).filter((name) => !WITHOUT_FIELD.includes(name));

export function WorkflowPanel({ data, onChange }: { data: unknown; onChange: (data: unknown) => void }) {
  const { root = {} } = use(Form);
  return (
    <>
      <div>
        <h2>{t("Workflow")}</h2>
        <small>
          {t(
            "Press + to add an activity. Drag one onto a + to move or nest it, and from its lower dot to draw a route.",
          )}
        </small>
      </div>
      <Fields schema={root} only={namesIn(root)} value={data} onChange={onChange} />
    </>
  );
}

interface Props {
  data: unknown;
  root: Block;
  step: Step;
  onChange: (data: unknown) => void;
  move: (from: Path, list: Path, index: number) => void;
  onClose: () => void;
}

export function ActivityPanel(props: Props) {
  const { data, step, onChange, onClose } = props;
  const { root = {} } = use(Form);
  const path: Path = JSON.parse(step.key);
  const activity = valueAt(data, path) as Data;
  const value = settingsOf(activity);
  const schema = variantOf(root.properties?.activities?.items ?? {}, root, step.type);
  const fields = {
    schema,
    value,
    onChange: (next: unknown) => onChange(replaced(data, path, withSettings(activity, next as Data))),
  };
  const names = namesIn(schema);
  const scene = names.filter((name) => SCENE.test(name));
  const main = names.filter((name) => ![...IDENTITY, ...ROUTING, ...RARE, ...scene].includes(name));
  const folds = [
    { title: t("Scene group"), only: scene },
    { title: t("Conditions and routes"), only: names.filter((name) => ROUTING.includes(name)) },
    { title: t("More"), only: names.filter((name) => RARE.includes(name)) },
  ].filter(({ only }) => only.length > 0);
  return (
    <>
      <Group gap="xs" wrap="nowrap">
        <TypeIcon type={step.type} />
        <h2 className="grow">{activityType(step.type)}</h2>
        <ActionIcon
          variant="subtle"
          color="red"
          aria-label={t("Delete the activity")}
          onClick={() => {
            onChange(removed(data, path));
            onClose();
          }}
        >
          <Trash2 size={16} />
        </ActionIcon>
        <CloseButton aria-label={t("Close")} onClick={onClose} />
      </Group>
      {schema.properties && <Fields {...fields} only={[...IDENTITY, ...main]} />}
      {schema.properties?.branches && (
        <Branches value={value.branches} onChange={(branches) => fields.onChange({ ...value, branches })} />
      )}
      {folds.map(({ title, only }) => (
        <Fold key={title} title={title} className="group" open={only.some((name) => name in value)}>
          <Fields {...fields} only={only} />
        </Fold>
      ))}
      <Position {...props} path={path} />
    </>
  );
}

function Branches({ value, onChange }: { value: unknown; onChange: (branches: Data) => void }) {
  const branches = isData(value) ? value : {};
  const filled = Object.keys(branches).filter((name) => listed(branches[name]).length > 0);
  return (
    <div data-field="branches">
      <TagsInput
        label={t("Branches")}
        description={t("A branch can be removed once it is empty.")}
        placeholder={t("Type, then press Enter")}
        value={Object.keys(branches)}
        onChange={(names) =>
          filled.every((name) => names.includes(name)) &&
          onChange(Object.fromEntries(names.map((name) => [name, branches[name] ?? []])))
        }
      />
    </div>
  );
}

/** Moving and nesting without a pointer. */
function Position({ root, path, move }: Props & { path: Path }) {
  const [list, index] = [path.slice(0, -1), Number(path.at(-1))];
  const nested = stepsIn(root).flatMap((step) =>
    step.blocks.map((block) => ({ block, label: [step.id, block.name].filter(Boolean).join(" / ") })),
  );
  const places = [{ block: root, label: t("The top level") }, ...nested].filter(
    ({ block }) => !isWithin(block.path, path),
  );
  const here = places.findIndex(
    ({ block }) => block.path.length === list.length && isWithin(block.path, list),
  );
  return (
    <Group gap={6} align="end" wrap="nowrap">
      <NativeSelect
        className="grow"
        label={t("Inside")}
        data={places.map(({ label }, place) => ({ label, value: String(place) }))}
        value={String(here)}
        onChange={({ target }) => {
          const block = places[Number(target.value)]?.block ?? root;
          move(path, block.path, block.steps.length);
        }}
      />
      <ActionIcon
        variant="default"
        size={36}
        aria-label={t("Move up")}
        disabled={index === 0}
        onClick={() => move(path, list, index - 1)}
      >
        <ArrowUp size={16} />
      </ActionIcon>
      <ActionIcon
        variant="default"
        size={36}
        aria-label={t("Move down")}
        disabled={index + 1 === places[here]?.block.steps.length}
        onClick={() => move(path, list, index + 2)}
      >
        <ArrowDown size={16} />
      </ActionIcon>
    </Group>
  );
}
