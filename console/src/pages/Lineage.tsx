/** The frames behind a run or a frame, as a graph of who signed what on the strength of what. */

import { Graph, layout } from "@dagrejs/dagre";
import { Alert, Badge, Checkbox, Group } from "@mantine/core";
import {
  BaseEdge,
  type Edge,
  type EdgeProps,
  Handle,
  MarkerType,
  type Node,
  type NodeProps,
  Position,
} from "@xyflow/react";
import { ShieldCheck } from "lucide-react";
import { useMemo, useState } from "react";
import { Link } from "wouter";
import { segment, useGet } from "../api";
import { Canvas } from "../graph/Canvas";
import { clock, count, moment, t } from "../language";
import { AuditLinks } from "../parts/AuditLinks";
import { Fold, Pending, shortId } from "../parts/States";
import { Value } from "../parts/Value";
import type { Data } from "../types";
import { label } from "../wording";

const MOST_DRAWN = 300;
const SIZE = { width: 236, height: 52 };

interface Frame {
  frame_id: string;
  kind: string;
  status: string;
  sender: string;
  receiver: string;
  skill: string;
  user: { id: string };
  parents: string[];
  references: string[];
  timestamp: string;
  anchor_timestamp: string;
  signature: string;
  payload: unknown;
  metadata: Data;
  provenance: {
    step: string;
    service: string;
    timestamp: string;
    permissions: string[];
    data_hash: string;
  }[];
  chain_length: number;
  rules: string[];
  erased?: boolean;
}

interface Trace {
  context_id: string;
  frames: Frame[];
  withheld: boolean;
}

type Point = { x: number; y: number };
type FrameNode = Node<{ frame: Frame }>;

function FrameBox({ data: { frame } }: NodeProps<FrameNode>) {
  const tone = frame.status === "error" ? "red" : frame.status === "skipped" ? "orange" : "gray";
  return (
    <div className="step" data-tone={tone}>
      <header>
        <span className="type" data-tone="teal">
          <ShieldCheck size={15} role="img" aria-label={t("Signature checked")} />
        </span>
        <span>
          <strong>
            {frame.skill} <small>{label(frame.status === "ok" ? frame.kind : frame.status)}</small>
          </strong>
          <small>{frame.kind === "note" ? frame.sender : `${frame.sender} → ${frame.receiver}`}</small>
        </span>
      </header>
      <Handle type="target" position={Position.Top} />
      <Handle type="source" position={Position.Bottom} isConnectable={false} />
    </div>
  );
}

/** A smooth line through the points that the layout has kept clear of the frames. */
function Citation({ data, markerEnd }: EdgeProps<Edge<{ points: Point[] }>>) {
  const points = data?.points ?? [];
  const path = points.map(({ x, y }, index) => {
    const next = points[index + 1];
    if (index === 0 || !next) return `${index ? "L" : "M"} ${x} ${y}`;
    return `Q ${x} ${y} ${(x + next.x) / 2} ${(y + next.y) / 2}`;
  });
  return <BaseEdge path={path.join(" ")} markerEnd={markerEnd} />;
}

const NODES = { frame: FrameBox };
const EDGES = { default: Citation };

function drawn(frames: Frame[]) {
  const graph = new Graph().setGraph({ ranksep: 30, nodesep: 22 }).setDefaultEdgeLabel(() => ({}));
  for (const frame of frames) graph.setNode(frame.frame_id, { ...SIZE });
  const edges = frames.flatMap(({ frame_id: target, parents, references }) =>
    [...parents, ...references]
      .filter((source) => graph.hasNode(source))
      .map((source): Edge => {
        graph.setEdge(source, target);
        return {
          id: source + target,
          source,
          target,
          focusable: false,
          className: parents.includes(source) ? "" : "back",
        };
      }),
  );
  layout(graph);
  const nodes = frames.map((frame): FrameNode => {
    const { x, y } = graph.node(frame.frame_id);
    return {
      id: frame.frame_id,
      type: "frame",
      position: { x: x - SIZE.width / 2, y: y - SIZE.height / 2 },
      data: { frame },
      ...SIZE,
      measured: SIZE,
    };
  });
  const markerEnd = { type: MarkerType.ArrowClosed };
  return {
    nodes,
    edges: edges.map((edge) => ({
      ...edge,
      markerEnd,
      data: { points: graph.edge(edge.source, edge.target).points },
    })),
  };
}

export default function Lineage({ id }: { id: string }) {
  const query = useGet<Trace>(`traces/${segment(id)}`);
  const [picked, pick] = useState(id);
  const [notes, showNotes] = useState(false);
  const frames = useMemo(() => {
    const all = query.data?.frames ?? [];
    const cited = new Set([id, ...all.flatMap((frame) => [...frame.parents, ...frame.references])]);
    return all.filter((frame) => notes || frame.kind !== "note" || cited.has(frame.frame_id));
  }, [query.data, notes, id]);
  const { nodes, edges } = useMemo(() => drawn(frames.slice(-MOST_DRAWN)), [frames]);
  if (!query.data) return <Pending query={query} />;
  const frame =
    frames.find((each) => each.frame_id === picked) ??
    frames.findLast((each) => each.kind === "reply") ??
    frames[0];
  const run = id.startsWith("ctx-") ? id : query.data.context_id;
  return (
    <div className="page tall wide">
      <header className="heading">
        <div>
          <p className="crumbs">
            <Link href="/">{t("Runs")}</Link> / <Link href={`/runs/${run}`}>{shortId(run)}</Link>
          </p>
          <h1>
            {t("Lineage")}
            <Badge color="teal" leftSection={<ShieldCheck size={12} />}>
              {t("{n} frames, all checked", { n: count(query.data.frames.length) })}
            </Badge>
          </h1>
        </div>
        <Group gap="xs">
          <Checkbox
            label={t("Show notes")}
            mr="sm"
            checked={notes}
            onChange={(event) => showNotes(event.target.checked)}
          />
          <AuditLinks id={id} />
        </Group>
      </header>
      {frames.length > MOST_DRAWN && (
        <Alert p="xs">
          {t("The last {n} frames are drawn. The evidence pack has them all.", { n: MOST_DRAWN })}
        </Alert>
      )}
      <div className="card split">
        <div className="graph">
          <Canvas<FrameNode>
            key={String(notes)}
            nodes={nodes.map((node) => ({ ...node, selected: node.id === frame?.frame_id }))}
            edges={edges}
            nodeTypes={NODES}
            edgeTypes={EDGES}
            onNodesChange={(changes) => {
              for (const change of changes) if (change.type === "select" && change.selected) pick(change.id);
            }}
          />
        </div>
        {frame && <FrameFacts key={frame.frame_id} frame={frame} trace={query.data} within={run} />}
      </div>
    </div>
  );
}

function FrameFacts({ frame, trace, within }: { frame: Frame; trace: Trace; within: string }) {
  const missing = frame.erased
    ? t("The payload was erased. Its hash is still signed.")
    : trace.withheld && t("Your role may not see payloads.");
  return (
    <aside className="panel form" aria-label={t("Frame")}>
      <h2>
        {frame.skill} <Badge color="gray">{label(frame.kind)}</Badge>
      </h2>
      <dl className="facts">
        <dt>{t("Signature")}</dt>
        <dd>
          <span data-tone="teal" className="state">
            {t("The seal is valid: the router checked the signature of {sender}", { sender: frame.sender })}
          </span>
        </dd>
        <dt>{t("Frame")}</dt>
        <dd>
          <code className="whole">{frame.frame_id}</code>
        </dd>
        <dt>{t("User")}</dt>
        <dd>{frame.user.id}</dd>
        <dt>{t("Anchor")}</dt>
        <dd title={frame.anchor_timestamp}>{moment(frame.anchor_timestamp)}</dd>
        <dt>{t("Sent")}</dt>
        <dd title={frame.timestamp}>{moment(frame.timestamp)}</dd>
        <dt>{t("Rules")}</dt>
        <dd>{frame.rules.join(", ") || "–"}</dd>
      </dl>
      <h3>
        {t("Provenance")}{" "}
        <small>{t("{n} of {all} steps", { n: frame.provenance.length, all: frame.chain_length })}</small>
      </h3>
      <ol className="provenance">
        {frame.provenance.map((step) => (
          <li key={step.step + step.timestamp + step.data_hash}>
            <strong>{step.step}</strong>{" "}
            <small>{[step.service, clock(step.timestamp), ...step.permissions].join(" · ")}</small>
            <code title={step.data_hash}>{step.data_hash}</code>
          </li>
        ))}
      </ol>
      <Fold title={t("Payload")} className="group" open>
        {missing ? <small>{missing}</small> : <Value value={frame.payload} within={within} depth={2} />}
      </Fold>
      <Fold title={t("Metadata and signature")} className="group">
        <Value value={{ ...frame.metadata, signature: frame.signature }} within={within} />
      </Fold>
    </aside>
  );
}
