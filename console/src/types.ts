/** What the gateway answers. The names are those of its OpenAPI page. */

export type Data = Record<string, unknown>;
export type RunStatus = "RUNNING" | "WAITING" | "COMPLETED" | "FAILED" | "TERMINATED";

export interface Me {
  id: string;
  roles: string[];
}

export interface Schema {
  $ref?: string;
  $defs?: Record<string, Schema>;
  type?: string | string[];
  title?: string;
  description?: string;
  default?: unknown;
  examples?: unknown[];
  const?: unknown;
  enum?: unknown[];
  format?: string;
  anyOf?: Schema[];
  oneOf?: Schema[];
  discriminator?: { propertyName: string; mapping: Record<string, string> };
  properties?: Record<string, Schema>;
  required?: string[];
  items?: Schema;
}

export interface Workflow {
  id: string;
  name: string | null;
  description: string;
  input_schema: Schema | null;
}

export interface Artifact {
  artifact_id: string;
  name: string;
  media_type: string;
  size: number;
  roles?: string[] | null;
}

export interface Waiting {
  run_id: string;
  activity_id: string;
  cause: string;
  on: string;
  attempt: number;
  clears: string;
}

export interface Run {
  run_id: string;
  status: RunStatus;
  workflow: string;
  definition: string;
  user: string;
  context_id: string;
  parent_run_id: string | null;
  started_at: string | null;
  ended_at: string | null;
  output: unknown;
  error: { code: string; message: string; activity_id: string | null; bad_input: boolean } | null;
  waiting: Waiting[];
  last_event_id: number;
  spent: Record<string, number>;
}

export interface Task {
  confirmId: string;
  runId: string;
  workflow: string;
  activityId: string;
  humanMode: string;
  availableOperations: string[];
  reasonCode: string | null;
  failedActivityId: string | null;
  title: string;
  show: unknown;
  shownHash: string;
  form: Schema | null;
  targets: Record<string, string[]>;
  assignee: { users?: string[]; roles?: string[] };
  requester: string;
  escalated: boolean;
  createdAt: string;
  deadline: string;
}

export interface RunEvent extends Data {
  id?: number;
  type: string;
  at: number;
  run_id: string;
  activityId?: string;
  instance?: string;
  confirmId?: string;
}

export const isData = (value: unknown): value is Data =>
  typeof value === "object" && value !== null && !Array.isArray(value);

export const isArtifact = (value: unknown): value is Artifact =>
  isData(value) &&
  typeof value.artifact_id === "string" &&
  typeof value.name === "string" &&
  typeof value.size === "number";

export const hasEnded = (status: RunStatus) => status !== "RUNNING" && status !== "WAITING";
export const isAdmin = (me: Me) => me.roles.includes("admin");
export const audits = (me: Me) => isAdmin(me) || me.roles.includes("auditor");
export const inspects = (me: Me) => audits(me) || me.roles.includes("operator");
