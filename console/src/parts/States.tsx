/** Loading, empty, failed and status: how every page says where things stand. */

import { Alert, Badge, Button, EmptyState, Loader } from "@mantine/core";
import {
  Ban,
  Circle,
  CircleAlert,
  CircleCheck,
  CircleSlash,
  CircleX,
  Clock,
  LoaderCircle,
  type LucideIcon,
  SearchX,
} from "lucide-react";
import { Component, memo, type ReactNode, useEffect, useState } from "react";
import { span, t } from "../language";
import { label } from "../wording";

const LOOKS = {
  RUNNING: ["blue", LoaderCircle],
  WAITING: ["orange", Clock],
  ESCALATED: ["red", CircleAlert],
  COMPLETED: ["teal", CircleCheck],
  FAILED: ["red", CircleX],
  TERMINATED: ["gray", Ban],
  CANCELLED: ["gray", Ban],
  SKIPPED: ["gray", CircleSlash],
  PLANNED: ["gray", Circle],
} as const;

export type State = keyof typeof LOOKS;

export const tone = (state: State) => LOOKS[state][0];

export function StateIcon({ state, size = 17 }: { state: State; size?: number }) {
  const [color, Icon] = LOOKS[state];
  return (
    <Icon
      size={size}
      className="state"
      data-tone={color}
      data-state={state}
      role="img"
      aria-label={label(state)}
    />
  );
}

export const StateBadge = memo(({ state }: { state: State }) => {
  const [color, Icon] = LOOKS[state];
  return (
    <Badge color={color} leftSection={<Icon size={12} data-state={state} aria-hidden />} className="status">
      {label(state)}
    </Badge>
  );
});

export const shortId = (id: string) => id.replace(/^ctx-(.{8}).{24}/, "$1");

export function Empty(props: { title: string; text?: string; icon?: LucideIcon; children?: ReactNode }) {
  const Icon = props.icon ?? SearchX;
  return (
    <EmptyState py={56} px="md" variant="light" icon={<Icon />} title={props.title} description={props.text}>
      {props.children && <EmptyState.Actions>{props.children}</EmptyState.Actions>}
    </EmptyState>
  );
}

export function Failure({ error }: { error: Error | null }) {
  return (
    error && (
      <Alert color="red" icon={<CircleAlert />} p="sm" className="lines">
        {error.message}
      </Alert>
    )
  );
}

/** Stands in for data that has not come, or could not be had. */
export function Pending({ query }: { query?: { error: Error | null; refetch: () => unknown } }) {
  if (!query?.error) return <Loader size="sm" className="pending" role="status" aria-label={t("Loading")} />;
  return (
    <Empty icon={CircleAlert} title={t("This could not be loaded")} text={query.error.message}>
      <Button variant="default" onClick={() => query.refetch()}>
        {t("Try again")}
      </Button>
    </Empty>
  );
}

export class Boundary extends Component<{ children: ReactNode }, { error: Error | null }> {
  override state = { error: null };
  static getDerivedStateFromError = (error: Error) => ({ error });
  override render() {
    const { error } = this.state;
    return error ? <Pending query={{ error, refetch: () => location.reload() }} /> : this.props.children;
  }
}

export function useNow() {
  const [now, setNow] = useState(Date.now);
  useEffect(() => {
    const timer = setInterval(() => setNow(Date.now()), 1000);
    return () => clearInterval(timer);
  }, []);
  return now;
}

function Ticking({ from }: { from: number }) {
  return span(Math.floor((useNow() - from) / 1000) * 1000);
}

/** How long something took, or has taken so far. */
export function Elapsed({ from, to }: { from: number | string | null; to?: number | string | null }) {
  if (!from) return null;
  return to ? span(+new Date(to) - +new Date(from)) : <Ticking from={+new Date(from)} />;
}

/** The first of many, and a button for more. */
export function Paged<T>({
  items,
  size,
  children,
}: {
  items: T[];
  size: number;
  children: (item: T) => ReactNode;
}) {
  const [shown, setShown] = useState(size);
  return (
    <>
      {items.slice(0, shown).map(children)}
      {items.length > shown && (
        <Button variant="subtle" size="xs" m={4} onClick={() => setShown(shown + 5 * size)}>
          {t("Show more ({n} left)", { n: items.length - shown })}
        </Button>
      )}
    </>
  );
}

export function Fold(props: { title: ReactNode; open?: boolean; className?: string; children: ReactNode }) {
  const [chosen, setChosen] = useState<boolean>();
  const open = chosen ?? props.open ?? false;
  return (
    <details
      className={`fold ${props.className ?? ""}`}
      open={open}
      onToggle={(event) => event.currentTarget.open !== open && setChosen(!open)}
    >
      <summary>{props.title}</summary>
      {open && <div className="fold-body">{props.children}</div>}
    </details>
  );
}
