/** The graph of a workflow, as the run page and the designer both draw it. */

import "@xyflow/react/dist/style.css";
import "./graph.css";

import { useComputedColorScheme } from "@mantine/core";
import {
  Background,
  Controls,
  Handle,
  type Node,
  type NodeProps,
  Position,
  ReactFlow,
  type ReactFlowProps,
} from "@xyflow/react";
import type { ReactNode } from "react";
import { known, t } from "../language";
import { TypeIcon } from "../parts/TypeIcon";
import { activityType } from "../wording";
import type { Step } from "./layout";

const FIT = { maxZoom: 1, padding: "16px" } as const;

export function Canvas<N extends Node>(props: ReactFlowProps<N>) {
  const labels = {
    "controls.zoomIn.ariaLabel": t("Zoom in"),
    "controls.zoomOut.ariaLabel": t("Zoom out"),
    "controls.fitView.ariaLabel": t("Fit to view"),
  };
  return (
    <ReactFlow
      forceColorMode={useComputedColorScheme(undefined, { getInitialValueInEffect: false })}
      fitView
      fitViewOptions={FIT}
      minZoom={0.1}
      zIndexMode="manual"
      deleteKeyCode={null}
      nodesDraggable={false}
      nodesConnectable={false}
      zoomOnDoubleClick={false}
      ariaLabelConfig={labels}
      {...props}
    >
      <Background gap={18} />
      <Controls showInteractive={false} fitViewOptions={FIT} />
    </ReactFlow>
  );
}

function Handles({ source = true, connectable }: { source?: boolean; connectable: boolean }) {
  const side = { style: { top: source ? 26 : "50%" }, isConnectable: false, className: "unseen-handle" };
  return (
    <>
      <Handle id="top" type="target" position={Position.Top} isConnectable={connectable} />
      <Handle id="to-left" type="target" position={Position.Left} {...side} />
      <Handle id="to-right" type="target" position={Position.Right} {...side} />
      {source && <Handle id="bottom" type="source" position={Position.Bottom} isConnectable={connectable} />}
      {source && <Handle id="left" type="source" position={Position.Left} {...side} />}
      {source && <Handle id="right" type="source" position={Position.Right} {...side} />}
    </>
  );
}

export function StepBox(props: { step: Step; tone?: string; connectable?: boolean; children?: ReactNode }) {
  const { step } = props;
  return (
    <div
      className="step"
      data-step={step.id}
      data-block={step.blocks.length > 0 || undefined}
      data-tone={props.tone}
    >
      <header>
        <TypeIcon type={step.type} />
        <span>
          <strong>{step.name ? known(step.name) : step.id}</strong>
          <small>{step.detail ?? activityType(step.type)}</small>
        </span>
        {props.children}
      </header>
      <Handles connectable={props.connectable ?? false} />
    </div>
  );
}

export const COMMON_NODES = {
  caption: ({ data }: NodeProps) => <small className="caption">{String(data.text)}</small>,
  end: ({ isConnectable }: NodeProps) => (
    <div className="end">
      {t("End")}
      <Handles source={false} connectable={isConnectable} />
    </div>
  ),
};
