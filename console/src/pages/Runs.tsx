import { Button, NativeSelect, SegmentedControl, TextInput } from "@mantine/core";
import { useDebouncedValue, useSessionStorage } from "@mantine/hooks";
import { useInfiniteQuery, useQuery } from "@tanstack/react-query";
import { useVirtualizer } from "@tanstack/react-virtual";
import { ArrowUp, ListChecks, Play, Search } from "lucide-react";
import { useEffect, useMemo, useRef, useState } from "react";
import { Link, useLocation } from "wouter";
import { get, segment, useGet, useMe } from "../api";
import { count, moment, t } from "../language";
import { Elapsed, Empty, Failure, Pending, StateBadge, shortId } from "../parts/States";
import { inspects, type Run } from "../types";
import { label, waitingFor } from "../wording";
import { useWorkflows } from "./Start";

const STATUSES = ["RUNNING", "WAITING", "COMPLETED", "FAILED", "TERMINATED"];
const ROW = 56;
const NO_FILTER = { status: "", workflow: "", user: "" };

type Filter = typeof NO_FILTER;
type Page = { runs: Run[]; cursor: string | null };

export function Runs() {
  const [, navigate] = useLocation();
  const [filter, setFilter] = useSessionStorage({
    key: "hf.runs.1",
    defaultValue: NO_FILTER,
    getInitialValueInEffect: false,
  });
  const [applied] = useDebouncedValue(filter, 150);
  const workflows = useWorkflows().data?.workflows.map(({ id }) => id) ?? [];
  const everyone = inspects(useMe());
  const find = (text: string) => {
    if (/^ctx-[0-9a-f-]{32,}(\.[0-9a-f-]+)?$/.test(text)) navigate(`/runs/${text}`);
    else if (/^HF-[\w-]{50}$/.test(text)) navigate(`/lineage/${text}`);
    else if (everyone) setFilter({ ...filter, user: text });
  };
  const hint = everyone ? t("User, run id or frame id") : t("Run id or frame id");
  return (
    <div className="page tall">
      <header className="heading">
        <h1>{t("Runs")}</h1>
        <Button component={Link} href="/start" leftSection={<Play size={16} />}>
          {t("Start a run")}
        </Button>
      </header>
      <div className="filters">
        <div className="sideways">
          <SegmentedControl
            aria-label={t("Status")}
            data={[
              { value: "", label: t("All") },
              ...STATUSES.map((value) => ({ value, label: label(value) })),
            ]}
            value={filter.status}
            onChange={(status) => setFilter({ ...filter, status })}
          />
        </div>
        <NativeSelect
          aria-label={t("Workflow")}
          data={[{ value: "", label: t("All workflows") }, ...workflows]}
          value={filter.workflow}
          onChange={(event) => setFilter({ ...filter, workflow: event.target.value })}
        />
        <TextInput
          aria-label={hint}
          placeholder={hint}
          leftSection={<Search size={15} />}
          defaultValue={filter.user}
          onChange={(event) => find(event.target.value.trim())}
        />
      </div>
      <RunList key={JSON.stringify(applied)} filter={applied} />
    </div>
  );
}

/** The top of the list is live. Once the reader has scrolled on, it holds still and grows downwards. */
function useRuns(filter: Filter) {
  const [held, hold] = useState<Page>();
  const live = useGet<Page>("runs", { ...filter, limit: 50 }, { enabled: !held });
  const older = useInfiniteQuery({
    queryKey: ["older runs", filter, held?.cursor],
    queryFn: ({ pageParam }) => get<Page>("runs", { ...filter, limit: 500, cursor: pageParam }),
    initialPageParam: held?.cursor,
    getNextPageParam: (page) => page.cursor,
    enabled: Boolean(held?.cursor),
    staleTime: Number.POSITIVE_INFINITY,
    structuralSharing: false,
    gcTime: 0,
  });
  const head = held ?? live.data;
  const runs = useMemo(
    () => (head?.runs ?? []).concat(...(older.data?.pages.map((page) => page.runs) ?? [])),
    [head, older.data],
  );
  const more = Boolean((older.data?.pages.at(-1) ?? head)?.cursor);
  return { live, older, held, hold, runs, more };
}

function RunList({ filter }: { filter: Filter }) {
  const { live, older, held, hold, runs, more } = useRuns(filter);
  const scroller = useRef<HTMLDivElement>(null);
  const rows = useVirtualizer({
    count: runs.length,
    getScrollElement: () => scroller.current,
    estimateSize: () => ROW,
    overscan: 8,
  });
  const shown = rows.getVirtualItems();
  // A row that scrolls out of sight is reused for one that comes in, which costs far less than a new one.
  const [slots, setSlots] = useState(0);
  if (shown.length > slots) setSlots(shown.length);
  const wantsMore = more && (shown.at(-1)?.index ?? 0) >= runs.length - (held ? 200 : 10);
  useEffect(() => {
    if (!wantsMore || older.isFetching || older.error) return;
    if (held) older.fetchNextPage();
    else hold(live.data);
  });
  if (!live.data) return <Pending query={live} />;
  if (runs.length === 0 && !more) {
    return Object.values(filter).some(Boolean) ? (
      <Empty title={t("No run matches")} text={t("Try another status, workflow or user.")} />
    ) : (
      <Empty
        icon={ListChecks}
        title={t("No runs yet")}
        text={t("Start one, and follow it here as it goes.")}
      />
    );
  }
  return (
    <div className="card runs">
      <div className="run-row head" aria-hidden>
        <span>{t("Status")}</span>
        <span>{t("Workflow")}</span>
        <span>{t("Now")}</span>
        <span>{t("User")}</span>
        <span>{t("Started")}</span>
        <span>{t("Took")}</span>
      </div>
      <div ref={scroller} className="scroller">
        <div style={{ height: rows.getTotalSize() }}>
          {shown.map(({ index, start }) => (
            <Row key={index % slots} run={runs[index] as Run} top={start} settled={!rows.isScrolling} />
          ))}
        </div>
      </div>
      <Failure error={older.error} />
      <footer>
        <small>{t("Runs listed: {n}", { n: count(runs.length) + (more ? "+" : "") })}</small>
        {held ? (
          <Button
            variant="subtle"
            size="compact-xs"
            leftSection={<ArrowUp size={13} />}
            onClick={() => {
              scroller.current?.scrollTo(0, 0);
              requestAnimationFrame(() => hold(undefined));
            }}
          >
            {t("Back to the live list")}
          </Button>
        ) : (
          <small data-tone="teal">
            <span className="dot" /> {t("Live")}
          </small>
        )}
      </footer>
    </div>
  );
}

/** The list does not say what a run waits for, so that is asked of the few that are on show. */
function WaitingFor({ run, settled }: { run: Run; settled: boolean }) {
  const { data } = useQuery({
    queryKey: ["waits", run.run_id, run.last_event_id],
    queryFn: () => get<Run>(`runs/${segment(run.run_id)}`),
    enabled: settled,
    staleTime: 30_000,
    gcTime: 1000,
  });
  const wait = data?.waiting[0];
  return wait && waitingFor(wait);
}

function Row({ run, top, settled }: { run: Run; top: number; settled: boolean }) {
  const link = useRef<HTMLAnchorElement>(null);
  // biome-ignore lint/correctness/useExhaustiveDependencies: the focus must not pass to the row's next run.
  useEffect(() => {
    if (document.activeElement === link.current) link.current?.blur();
  }, [run.run_id]);
  return (
    <Link ref={link} href={`/runs/${run.run_id}`} className="run-row" style={{ top, height: ROW }}>
      <span>
        <StateBadge state={run.status} />
      </span>
      <span>
        <strong>{run.workflow}</strong>
        <code>{shortId(run.run_id)}</code>
      </span>
      <span className="dim">
        {run.error?.message ?? (run.status === "WAITING" && <WaitingFor run={run} settled={settled} />)}
      </span>
      <span>{run.user}</span>
      <span className="dim">{run.started_at && moment(run.started_at)}</span>
      <span className="dim">
        <Elapsed from={run.started_at} to={run.ended_at} />
      </span>
    </Link>
  );
}
