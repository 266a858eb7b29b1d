import { Anchor, Button } from "@mantine/core";
import { useInfiniteQuery } from "@tanstack/react-query";
import { CircleCheck, Inbox as InboxIcon } from "lucide-react";
import { useState } from "react";
import { Link } from "wouter";
import { get } from "../api";
import { clock, moment, t } from "../language";
import type { NewsItem } from "../Notifications";
import { Empty, Pending, shortId } from "../parts/States";
import { TaskCard } from "../parts/TaskCard";
import type { Task } from "../types";
import { headline } from "../wording";

export const useInbox = () =>
  useInfiniteQuery({
    queryKey: ["tasks", "inbox"],
    queryFn: ({ pageParam }) =>
      get<{ tasks: Task[]; cursor: string | null }>("tasks", { limit: 30, cursor: pageParam }),
    initialPageParam: "",
    getNextPageParam: (page) => page.cursor,
  });

export function Inbox({ news }: { news: NewsItem[] }) {
  const inbox = useInbox();
  // A card that is decided leaves a line in its place, so that the next one's buttons do not slide under a finger.
  const [seen] = useState(() => new Map<string, Task>());
  if (!inbox.data) return <Pending query={inbox} />;
  const open = new Map(inbox.data.pages.flatMap((page) => page.tasks).map((task) => [task.confirmId, task]));
  for (const [id, task] of open) seen.set(id, task);
  return (
    <div className="page narrow">
      <h1>{t("Inbox")}</h1>
      {[...seen].map(([id, task]) => {
        const decided = news.find((item) => item.confirmId === id && item.type === "human_decided");
        return (
          <article key={id}>
            <p className="context">
              <Anchor component={Link} href={`/runs/${task.runId}`} inherit>
                {task.workflow} · {shortId(task.runId)}
              </Anchor>
              <span>{moment(task.createdAt)}</span>
            </p>
            {open.has(id) ? (
              <TaskCard task={task} mine />
            ) : (
              <p className="card decided" role="status" data-tone="teal">
                <CircleCheck size={17} className="state" aria-hidden />
                {decided
                  ? `${headline(decided)} · ${clock(decided.at)}`
                  : t("This task is no longer yours to decide.")}
              </p>
            )}
          </article>
        );
      })}
      {inbox.hasNextPage && (
        <Button variant="default" loading={inbox.isFetchingNextPage} onClick={() => inbox.fetchNextPage()}>
          {t("Show more")}
        </Button>
      )}
      {open.size === 0 && !inbox.hasNextPage && (
        <Empty
          icon={InboxIcon}
          title={t("Nothing waits for you")}
          text={t("Approvals and escalations that you may decide appear here at once.")}
        />
      )}
    </div>
  );
}
