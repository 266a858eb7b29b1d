/** Where each activity of a workflow is drawn. Blocks nest, so their layout follows from the definition alone. */

import { type Edge, MarkerType, type Node } from "@xyflow/react";

export type Path = (string | number)[];

export interface Route {
  to: string;
  label?: string;
  error?: boolean;
}

export interface Step {
  /** Unique in the graph, as an id need not be while it is edited. */
  key: string;
  id: string;
  type: string;
  name?: string;
  detail?: string;
  routes: Route[];
  blocks: Block[];
}

export interface Block {
  name: string;
  path: Path;
  steps: Step[];
}

export type StepNode = Node<{ step: Step }, "step">;
export type GapNode = Node<{ path: Path; index: number }, "gap">;
export type FlowNode = StepNode | GapNode | Node<{ text: string }, "caption" | "end">;

export const END = "END";
const [WIDTH, HEIGHT, PAD, CAPTION, GAP_SIZE] = [208, 52, 14, 20, 20];
const ABOVE_BLOCKS = 200;

export class Layout {
  readonly nodes: FlowNode[] = [];
  readonly edges: Edge[] = [];
  readonly height: number;
  private readonly gap: number;
  private readonly sizes = new Map<Step, { width: number; height: number }>();

  /** When `editable`, there is a gap node wherever an activity can go. */
  constructor(
    root: Block,
    private readonly editable: boolean,
  ) {
    this.gap = editable ? 44 : 26;
    this.height = this.block(root, 0, 0, 0) + (editable ? 0 : this.gap) + 26;
    this.add({ id: END, type: "end", data: { text: END } }, 0, this.height - 26, 64, 26);
    this.connect(root, [], true);
  }

  private width(block: Block) {
    return Math.max(WIDTH, ...block.steps.map((step) => this.size(step).width));
  }

  private size(step: Step): { width: number; height: number } {
    const tall = (block: Block) =>
      block.steps.reduce(
        (sum, each) => sum + this.size(each).height + this.gap,
        this.editable ? this.gap : PAD - this.gap,
      );
    const size = this.sizes.get(step) ?? {
      width: step.blocks.reduce(
        (sum, block) => sum + this.width(block) + PAD,
        step.blocks.length ? PAD : WIDTH,
      ),
      height: HEIGHT + Math.max(0, ...step.blocks.map((block) => tall(block) + (block.name ? CAPTION : 0))),
    };
    this.sizes.set(step, size);
    return size;
  }

  private add(
    node: Pick<FlowNode, "id" | "type" | "data">,
    centre: number,
    y: number,
    width: number,
    height: number,
    zIndex = ABOVE_BLOCKS + 1,
  ) {
    const fixed = node.type === "step" ? {} : { draggable: false, selectable: false, focusable: false };
    const position = { x: centre - width / 2, y };
    this.nodes.push({
      ...node,
      ...fixed,
      position,
      width,
      height,
      measured: { width, height },
      zIndex,
    } as FlowNode);
  }

  /** Gives the y at which the block ends. */
  private block(block: Block, centre: number, top: number, depth: number) {
    let y = top;
    const gap = (index: number) => {
      const node = {
        id: `+${JSON.stringify([block.path, index])}`,
        type: "gap",
        data: { path: block.path, index },
      } as const;
      if (this.editable) this.add(node, centre, y + (this.gap - GAP_SIZE) / 2 - 2, GAP_SIZE, GAP_SIZE);
      if (this.editable || (index > 0 && index < block.steps.length)) y += this.gap;
    };
    block.steps.forEach((step, index) => {
      gap(index);
      const { width, height } = this.size(step);
      this.add(
        { id: step.key, type: "step", data: { step } },
        centre,
        y,
        width,
        height,
        step.blocks.length ? depth : undefined,
      );
      let left = centre - width / 2 + PAD;
      for (const inner of step.blocks) {
        const middle = left + this.width(inner) / 2;
        const caption = {
          id: `${step.key} ${inner.name}`,
          type: "caption",
          data: { text: inner.name },
        } as const;
        if (inner.name) this.add(caption, middle, y + HEIGHT, WIDTH, CAPTION);
        this.block(inner, middle, y + HEIGHT + (inner.name ? CAPTION : 0), depth + 1);
        left += this.width(inner) + PAD;
      }
      y += height;
    });
    gap(block.steps.length);
    return y;
  }

  private connect(block: Block, around: Step[], outermost = false) {
    const within = (steps: Step[]): Step[] =>
      steps.flatMap((step) => [step, ...step.blocks.flatMap((inner) => within(inner.steps))]);
    const known = outermost ? within(block.steps) : around;
    block.steps.forEach((step, index) => {
      const following = block.steps[index + 1]?.key ?? (outermost ? END : undefined);
      if (following && step.type !== "FAIL" && step.routes.every((route) => route.error))
        this.edge(step, following, "bottom");
      step.routes.forEach((route, order) => {
        const target =
          block.steps.find(({ id }) => id === route.to) ?? known.find(({ id }) => id === route.to);
        const key = target?.key ?? (route.to === END && outermost ? END : undefined);
        const back = target && known.indexOf(target) <= known.indexOf(step);
        const straight = key === following && !route.error && !route.label;
        if (key) this.edge(step, key, straight ? "bottom" : back ? "left" : "right", route, order);
      });
      for (const inner of step.blocks) this.connect(inner, known);
    });
  }

  private edge(from: Step, target: string, side: string, route?: Route, order = 0) {
    const edge = {
      id: `${from.key}>${target}>${route ? order : ""}`,
      source: from.key,
      target,
      sourceHandle: side,
      targetHandle: side === "bottom" ? "top" : `to-${side}`,
      type: "smoothstep",
      pathOptions: {
        borderRadius: 12,
        offset: side === "bottom" ? 4 : (route?.label ? 64 : 26) + 18 * order,
      },
      label: route?.label && route.label.length > 22 ? `${route.label.slice(0, 21)}…` : route?.label,
      className: route?.error ? "error" : side === "left" ? "back" : "",
      markerEnd: { type: MarkerType.ArrowClosed, width: 14, height: 14 },
      zIndex: ABOVE_BLOCKS,
      selectable: false,
      focusable: false,
    };
    this.edges.push(edge);
  }
}
