/** The user's own event stream. It keeps every list fresh and feeds the bell. */

import { ActionIcon, Button, CloseButton, Drawer, Indicator } from "@mantine/core";
import { useDisclosure, useSessionStorage } from "@mantine/hooks";
import { Bell, Pin } from "lucide-react";
import { useEffect, useState } from "react";
import { Link } from "wouter";
import { address, listen, queries, useMe } from "./api";
import { clock, t } from "./language";
import { useInbox } from "./pages/Inbox";
import { Empty, shortId } from "./parts/States";
import type { RunEvent, Task } from "./types";
import { headline, remark, toneOf } from "./wording";

const KEPT = 50;
const ESCALATION = "guard_escalation";
const TASK_NEWS = ["human_confirm", "human_decided", "task_withdrawn", ESCALATION];
const SEVERE = [ESCALATION, "run_failed", "notification_failed"];
const WORTH_TELLING = [...TASK_NEWS, ...SEVERE, "run_completed", "fallback_triggered", "skill_failure"];

export type NewsItem = RunEvent & { key: string; pinned: boolean; unread: boolean; undecided?: boolean };

function added(items: NewsItem[], events: RunEvent[]) {
  const closing = events.filter(({ type }) => type === "human_decided" || type === "task_withdrawn");
  const closed = new Set(
    closing.filter((event) => event.operation !== "DELEGATE").map((event) => event.confirmId),
  );
  const fresh = events.map(({ show: _, form: __, ...event }) => ({
    ...event,
    key: `${event.run_id} ${event.id}`,
    pinned: SEVERE.includes(event.type),
    unread: true,
  }));
  const all = [...fresh.reverse(), ...items].map((item) =>
    item.confirmId && closed.has(item.confirmId) ? { ...item, pinned: false } : item,
  );
  return [true, false].flatMap((pinned) => all.filter((item) => item.pinned === pinned).slice(0, KEPT));
}

export function useNews() {
  const key = `hf.news.1.${useMe().id}`;
  const [items, setItems] = useSessionStorage<NewsItem[]>({
    key,
    defaultValue: [],
    getInitialValueInEffect: false,
  });
  const [connected, setConnected] = useState(true);
  useEffect(() => {
    // A busy system sends thousands of events a second, so they are acted on in rounds.
    const stale = new Set<string>();
    let told: RunEvent[] = [];
    const round = setInterval(() => {
      for (const path of stale) {
        if (queries.isFetching({ queryKey: [path] })) continue;
        queries.invalidateQueries({ queryKey: [path] });
        stale.delete(path);
      }
      const batch = told;
      told = [];
      if (batch.length) setItems((before) => added(before, batch));
    }, 500);
    const stop = listen({
      url: () => address("events"),
      onConnected: setConnected,
      onEvents: (events) => {
        for (const event of events) {
          if (event.type === "skill_progress") continue;
          stale.add("runs");
          if (!event.run_id || TASK_NEWS.includes(event.type)) stale.add("tasks");
          const toldTwice = event.type === "human_confirm" && event.reasonCode;
          if (WORTH_TELLING.includes(event.type) && !toldTwice) told.push(event);
        }
      },
    });
    return () => {
      stop();
      clearInterval(round);
    };
  }, [setItems]);
  return { items, setItems, connected };
}

/** An escalation stays on top until it is decided, even if it began while this page was closed. */
function withEscalations(items: NewsItem[], tasks: Task[]): NewsItem[] {
  const told = new Map(items.filter(({ type }) => type === ESCALATION).map((item) => [item.confirmId, item]));
  const open = tasks
    .filter((task) => task.reasonCode)
    .reverse()
    .map(({ confirmId, reasonCode, runId, activityId, failedActivityId, createdAt }) => ({
      key: confirmId,
      type: ESCALATION,
      at: +new Date(createdAt),
      run_id: runId,
      activityId: failedActivityId ?? activityId,
      confirmId,
      reasonCode,
      unread: false,
      ...told.get(confirmId),
      pinned: true,
      undecided: true,
    }));
  const shown = new Set(open.map(({ key }) => key));
  return [...open, ...items.filter(({ key }) => !shown.has(key))];
}

export function Notifications({ news: { items: heard, setItems } }: { news: ReturnType<typeof useNews> }) {
  const items = withEscalations(heard, useInbox().data?.pages.flatMap((page) => page.tasks) ?? []);
  const [opened, { open, close }] = useDisclosure(false, {
    onClose: () => setItems((all) => all.map((item) => ({ ...item, unread: false }))),
  });
  const severe = items.find((item) => item.pinned);
  const unread = items.filter((item) => item.unread || item.pinned).length;
  return (
    <>
      <Indicator label={unread} disabled={!unread} size={16} offset={5} color={severe ? "red" : undefined}>
        <ActionIcon variant="subtle" color="gray" size="lg" aria-label={t("Notifications")} onClick={open}>
          <Bell size={19} />
        </ActionIcon>
      </Indicator>
      <span className="unseen" role="alert">
        {severe?.unread && headline(severe)}
      </span>
      <Drawer
        opened={opened}
        onClose={close}
        position="right"
        title={t("Notifications")}
        closeButtonProps={{ "aria-label": t("Close") }}
        overlayProps={{ backgroundOpacity: 0.25 }}
      >
        {items.length === 0 && (
          <Empty
            icon={Bell}
            title={t("Nothing new")}
            text={t("Tasks, failures and finished runs appear here as they happen.")}
          />
        )}
        <ul className="news">
          {items.map((item) => (
            <li key={item.key} data-tone={toneOf(item)} data-pinned={item.pinned || undefined}>
              {item.pinned ? <Pin size={14} aria-label={t("Pinned")} /> : <span className="dot" />}
              <Link href={`/runs/${item.run_id}`} onClick={close}>
                <strong>{headline(item)}</strong>
                <span className="clamp">{remark(item) || String(item.title ?? "")}</span>
                <small>
                  {[clock(item.at), shortId(item.run_id), item.activityId].filter(Boolean).join(" · ")}
                </small>
              </Link>
              {!item.undecided && (
                <CloseButton
                  size="sm"
                  aria-label={t("Dismiss")}
                  onClick={() => setItems((all) => all.filter(({ key }) => key !== item.key))}
                />
              )}
            </li>
          ))}
        </ul>
        {items.filter((item) => !item.undecided).length > 1 && (
          <Button variant="subtle" mt="sm" fullWidth onClick={() => setItems([])}>
            {t("Dismiss all")}
          </Button>
        )}
      </Drawer>
    </>
  );
}
