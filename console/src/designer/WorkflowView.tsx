/** The canvas, and beside it the panel of whatever is selected. */

import { Menu } from "@mantine/core";
import type { NodeProps } from "@xyflow/react";
import { CircleAlert, Plus } from "lucide-react";
import { createContext, use, useMemo, useState } from "react";
import { Form } from "../forms/Fields";
import { Canvas, COMMON_NODES, StepBox } from "../graph/Canvas";
import { END, type FlowNode, type GapNode, Layout, type Path, type StepNode } from "../graph/layout";
import { t } from "../language";
import { TypeIcon } from "../parts/TypeIcon";
import { activityType } from "../wording";
import type { Finding } from "./definitions";
import type { Source } from "./document";
import { ActivityPanel, WorkflowPanel } from "./Panels";
import { added, blockAt, connected, isWithin, moved, stepsIn } from "./workflow";

const DROP_DISTANCE = 130;

export interface ViewProps {
  source: Source;
  onChange: (data: unknown) => void;
  problems: Finding[];
}

const Editing = createContext({
  add: (_gap: GapNode["data"], _type: string) => {},
  faulty: new Set<string>(),
  dropAt: "",
});

function EditedStep({ data: { step } }: NodeProps<StepNode>) {
  const faulty = use(Editing).faulty.has(step.key);
  return (
    <StepBox step={step} tone={faulty ? "red" : "gray"} connectable>
      {faulty && <CircleAlert size={16} className="state" role="img" aria-label={t("Has a problem")} />}
    </StepBox>
  );
}

function Gap({ id, data }: NodeProps<GapNode>) {
  const { add, dropAt } = use(Editing);
  const types = Object.keys(use(Form).root?.properties?.activities?.items?.discriminator?.mapping ?? {});
  const usual = ["PARALLEL", "FOR_EACH", "LLM_AGENT", "HUMAN", "TASK"];
  return (
    <Menu position="right" shadow="md" width={190}>
      <Menu.Target>
        <button
          type="button"
          className="gap nodrag nopan"
          data-drop={id === dropAt || undefined}
          aria-label={t("Add an activity here")}
        >
          <Plus size={13} />
        </button>
      </Menu.Target>
      <Menu.Dropdown>
        {types
          .sort((a, b) => usual.indexOf(b) - usual.indexOf(a))
          .map((type) => (
            <Menu.Item
              key={type}
              py={3}
              data-type={type}
              leftSection={<TypeIcon type={type} />}
              onClick={() => add(data, type)}
            >
              {activityType(type)}
            </Menu.Item>
          ))}
      </Menu.Dropdown>
    </Menu>
  );
}

const NODES = { ...COMMON_NODES, step: EditedStep, gap: Gap };

/** The gap that a dragged activity is over. It cannot go into itself. */
function gapUnder(nodes: FlowNode[], key: string, at: { x: number; y: number }) {
  const width = nodes.find(({ id }) => id === key)?.width ?? 0;
  const distance = ({ position }: GapNode) =>
    Math.hypot(position.x + 10 - at.x - width / 2, position.y - at.y - 16);
  return nodes
    .filter((node): node is GapNode => node.type === "gap" && !isWithin(node.data.path, JSON.parse(key)))
    .filter((gap) => distance(gap) < DROP_DISTANCE)
    .sort((a, b) => distance(a) - distance(b))[0];
}

export function WorkflowView({
  source,
  onChange,
  problems,
  onPick,
}: ViewProps & { onPick: (offset: number) => void }) {
  const { data } = source;
  const form = use(Form);
  const [selected, select] = useState<string>();
  const [dragged, drag] = useState<{ id: string; position: { x: number; y: number } }>();
  const root = useMemo(() => blockAt(data, ["activities"]), [data]);
  const { nodes, edges } = useMemo(() => new Layout(root, true), [root]);
  const steps = stepsIn(root);
  const step = steps.find(({ key }) => key === selected);
  const starts = useMemo(
    () => stepsIn(root).map(({ key }) => source.offset(JSON.parse(key)) ?? 0),
    [root, source],
  );
  const faulty = problems.flatMap(({ line, warning }) => {
    const end = source.text.split("\n", line).join("\n").length;
    return (!warning && steps.findLast((_, index) => Number(starts[index]) <= end)?.key) || [];
  });
  const move = (from: Path, list: Path, index: number) => {
    const [next, path] = moved(data, from, list, index);
    onChange(next);
    select(JSON.stringify(path));
  };
  const add = ({ path, index }: GapNode["data"], type: string) => {
    onChange(added(data, path, index, type));
    select(JSON.stringify([...path, index]));
  };
  const ids = [...steps.map(({ id }) => id), END];
  const shown = nodes.map((node) => ({
    ...node,
    selected: node.id === selected,
    ...(node.id === dragged?.id && { position: dragged.position, zIndex: 999 }),
  }));
  return (
    <div className="split">
      <div className="graph">
        <Editing
          value={{
            add,
            faulty: new Set(faulty),
            dropAt: (dragged && gapUnder(nodes, dragged.id, dragged.position)?.id) ?? "",
          }}
        >
          <Canvas<FlowNode>
            nodes={shown}
            edges={edges}
            nodeTypes={NODES}
            nodesDraggable
            nodesConnectable
            panOnScroll
            connectionRadius={60}
            nodeDragThreshold={5}
            onPaneClick={() => select(undefined)}
            onNodesChange={(changes) => {
              for (const change of changes) {
                if (change.type === "position" && change.dragging && change.position)
                  drag({ id: change.id, position: change.position });
                if (change.type === "select" && change.selected) {
                  select(change.id);
                  onPick(source.offset(JSON.parse(change.id)) ?? 0);
                }
              }
            }}
            onNodeDragStop={(_, node) => {
              const gap = gapUnder(nodes, node.id, node.position);
              drag(undefined);
              if (gap) move(JSON.parse(node.id), gap.data.path, gap.data.index);
            }}
            onConnect={({ source: from, target }) => {
              onChange(connected(data, JSON.parse(from), steps.find(({ key }) => key === target)?.id ?? END));
              select(from);
            }}
          />
        </Editing>
      </div>
      <aside className="panel form" aria-label={t("Settings")}>
        <Form
          value={{
            ...form,
            hints: {
              ...form.hints,
              to: ids,
              defaultFlow: ids,
              targets: ids,
              sceneGroupId: form.hints?.workflow ?? [],
            },
          }}
        >
          {step ? (
            <ActivityPanel
              key={step.key}
              {...{ data, root, step, onChange, move }}
              onClose={() => select(undefined)}
            />
          ) : (
            <WorkflowPanel data={data} onChange={onChange} />
          )}
        </Form>
      </aside>
    </div>
  );
}
