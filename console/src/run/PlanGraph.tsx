import type { NodeProps } from "@xyflow/react";
import { createContext, use, useMemo } from "react";
import { Canvas, COMMON_NODES, StepBox } from "../graph/Canvas";
import { type Block, Layout, type StepNode } from "../graph/layout";
import { count } from "../language";
import { StateIcon, tone } from "../parts/States";
import type { Log, Planned } from "./log";

const Shown = createContext<{ log?: Log }>({});

function blockOf(plan: Planned[], within?: string, name = ""): Block {
  const steps = plan
    .filter((each) => each.within === within && (each.branch ?? "") === name)
    .map((each) => {
      const branches = new Set(
        plan.filter((inner) => inner.within === each.id).map((inner) => inner.branch ?? ""),
      );
      const blocks = [...branches].map((branch) => blockOf(plan, each.id, branch));
      return {
        ...each,
        key: `step ${each.id}`,
        detail: each.skill,
        routes: (each.to ?? []).map((to) => ({ to })),
        blocks,
      };
    });
  return { name, path: [], steps };
}

function LiveStep({ data: { step } }: NodeProps<StepNode>) {
  const { log } = use(Shown);
  const state = log?.stateOf(step.id) ?? "PLANNED";
  const visits = log?.byActivity.get(step.id)?.count ?? 0;
  return (
    <StepBox step={step} tone={tone(state)}>
      {visits > 1 && <small>×{count(visits)}</small>}
      <StateIcon state={state} size={16} />
    </StepBox>
  );
}

const NODES = { ...COMMON_NODES, step: LiveStep };

export default function PlanGraph({ log, onPick }: { log: Log; onPick: (activity: string) => void }) {
  const { plan } = log;
  const layout = useMemo(() => new Layout(blockOf(plan), false), [plan]);
  return (
    <div style={{ height: Math.min(Math.max(layout.height + 60, 200), 540) }}>
      <Shown value={{ log }}>
        <Canvas
          nodes={layout.nodes}
          edges={layout.edges}
          nodeTypes={NODES}
          nodesFocusable={false}
          zoomOnScroll={false}
          preventScrolling={false}
          onNodeClick={(_, node) => node.type === "step" && onPick(node.data.step.id)}
        />
      </Shown>
    </div>
  );
}
