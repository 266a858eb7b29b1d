import {
  Box,
  Columns2,
  Equal,
  type LucideIcon,
  OctagonX,
  Radio,
  Repeat,
  Sparkles,
  Split,
  Timer,
  UserCheck,
  Workflow,
  Zap,
} from "lucide-react";

const LOOKS: Record<string, [LucideIcon, string]> = {
  TASK: [Zap, "indigo"],
  HUMAN: [UserCheck, "orange"],
  LLM_AGENT: [Sparkles, "violet"],
  PARALLEL: [Columns2, "teal"],
  FOR_EACH: [Repeat, "teal"],
  SUBPROCESS: [Workflow, "blue"],
  AGENT_EVENT: [Radio, "blue"],
  TIMER: [Timer, "blue"],
  CHOICE: [Split, "gray"],
  SET: [Equal, "gray"],
  FAIL: [OctagonX, "red"],
};

export function TypeIcon({ type }: { type: string }) {
  const [Icon, tone] = (Object.hasOwn(LOOKS, type) && LOOKS[type]) || [Box, "gray"];
  return (
    <span className="type" data-tone={tone}>
      <Icon size={15} aria-hidden />
    </span>
  );
}
