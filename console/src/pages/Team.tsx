import { Anchor, Badge, Button, Group, Table, Tabs } from "@mantine/core";
import { useInfiniteQuery } from "@tanstack/react-query";
import { CircleCheck, Filter } from "lucide-react";
import type { ReactNode } from "react";
import { Link } from "wouter";
import { get, segment, useGet, usePost } from "../api";
import { count, moment, t } from "../language";
import { Empty, Failure, Fold, Pending } from "../parts/States";
import type { Data } from "../types";
import { label } from "../wording";

const EVERY = { every: 4000 };
const SERVICES = ["gateway", "router", "engine", "memory", "auditor"];

interface Agent {
  responsibility_scope: string;
  standby: string | null;
  roles: string[] | null;
  skills: Record<
    string,
    { description: string; version: string; input_schema: Data; output_schema: Data; requires: unknown[] }
  >;
}

interface TeamView {
  agents: Record<string, Agent>;
  rules: {
    rule_id: string;
    description: string;
    condition?: string;
    match: Data;
    actions: { type: string }[];
  }[];
  router: {
    backlog: Record<string, number>;
    open_circuits: string[];
    rules_fired: Record<string, number>;
    received: { kind: string; receiver: string; count: number }[];
  };
}

interface DeadLetter {
  frame_id: string;
  receiver: string;
  skill: string;
  user: string;
  sent_at: string;
  reason: string;
  error: { message: string } | null;
  run_id: string | null;
}

type Replicas = Record<string, { running: number }[]>;

export function Team() {
  const query = useGet<TeamView>("team", undefined, EVERY);
  const replicas = useGet<Replicas>("team/replicas", undefined, EVERY).data;
  const team = query.data;
  if (!team) return <Pending query={query} />;
  return (
    <div className="page">
      <header className="heading">
        <h1>{t("Team")}</h1>
        <Group gap={6}>
          {replicas &&
            SERVICES.map((name) => (
              <Badge
                key={name}
                color={replicas[name]?.length ? "teal" : "red"}
              >{`${name} × ${replicas[name]?.length ?? 0}`}</Badge>
            ))}
        </Group>
      </header>
      <Tabs defaultValue="agents" keepMounted={false}>
        <Tabs.List mb="md">
          <Tabs.Tab value="agents">{t("Agents")}</Tabs.Tab>
          <Tabs.Tab value="rules">{t("Rules")}</Tabs.Tab>
          <Tabs.Tab value="refused">{t("Refused")}</Tabs.Tab>
          <Tabs.Tab value="dead">{t("Dead letters")}</Tabs.Tab>
        </Tabs.List>
        <Tabs.Panel value="agents" className="tiles">
          {Object.entries(team.agents).map(([name, agent]) => (
            <AgentCard key={name} {...{ name, agent, replicas }} router={team.router} />
          ))}
        </Tabs.Panel>
        <Tabs.Panel value="rules">
          <Rules team={team} />
        </Tabs.Panel>
        <Tabs.Panel value="refused">
          <Refusals />
        </Tabs.Panel>
        <Tabs.Panel value="dead">
          <DeadLetters />
        </Tabs.Panel>
      </Tabs>
    </div>
  );
}

function AgentCard({
  name,
  agent,
  replicas,
  router,
}: {
  name: string;
  agent: Agent;
  replicas?: Replicas;
  router: TeamView["router"];
}) {
  const own = replicas && (replicas[name] ?? []);
  const open = router.open_circuits.includes(name);
  const requests = router.received.filter((each) => each.receiver === name && each.kind === "request");
  const figures: [string, number | undefined][] = [
    [t("Replicas"), own?.length],
    [t("Working on"), own?.reduce((sum, each) => sum + each.running, 0)],
    [t("Backlog"), router.backlog[name]],
    [t("Requests"), requests.reduce((sum, each) => sum + each.count, 0)],
  ];
  return (
    <article className="card padded form" aria-label={name}>
      <Group justify="space-between" gap={4}>
        <h2>{name}</h2>
        <Badge color={open || own?.length === 0 ? "red" : "teal"}>
          {open ? t("Circuit open") : own?.length === 0 ? t("No replica") : t("Circuit closed")}
        </Badge>
      </Group>
      <dl className="figures">
        {figures.map(([title, figure]) => (
          <div key={title}>
            <dt>{title}</dt>
            <dd>{figure === undefined ? "–" : count(figure)}</dd>
          </div>
        ))}
      </dl>
      <p className="dim">{agent.responsibility_scope}</p>
      {agent.standby && <small>{t("Standby: {name}", { name: agent.standby })}</small>}
      {agent.roles && <small>{t("Works for: {roles}", { roles: agent.roles.join(", ") })}</small>}
      <div>
        {Object.entries(agent.skills).map(
          ([skill, { description, version, input_schema, output_schema, requires }]) => (
            <Fold
              key={skill}
              className="group"
              title={
                <>
                  <span className="grow">{skill}</span>
                  <small>{version}</small>
                </>
              }
            >
              <p className="dim">{description}</p>
              <pre className="contract">
                {JSON.stringify({ requires, input_schema, output_schema }, null, 2)}
              </pre>
            </Fold>
          ),
        )}
      </div>
    </article>
  );
}

function Listing({ head, body, note }: { head: string[]; body: ReactNode[][]; note: string }) {
  return (
    <>
      <div className="card sideways">
        <Table data={{ head, body }} verticalSpacing="sm" horizontalSpacing="md" miw={680} />
      </div>
      <p className="note">{note}</p>
    </>
  );
}

function Rules({ team: { rules, router } }: { team: TeamView }) {
  if (rules.length === 0)
    return <Empty icon={Filter} title={t("No rules")} text={t("Write one in the designer.")} />;
  const body = rules.map((rule) => [
    <div key="rule">
      <strong>{rule.rule_id}</strong>
      <p className="dim">{rule.description}</p>
    </div>,
    <div key="when">
      <p>{Object.values(rule.match).join(" · ") || t("Every request")}</p>
      <code>{rule.condition}</code>
    </div>,
    rule.actions.map(({ type }) => type).join(", "),
    count(router.rules_fired[rule.rule_id] ?? 0),
  ]);
  return (
    <Listing
      head={[t("Rule"), t("When"), t("Actions"), t("Fired")]}
      body={body}
      note={t("Counts are those of one router since it started.")}
    />
  );
}

function Refusals() {
  const query = useGet<{ refusals: { at: number; by: string; to: string; skill?: string; code: string }[] }>(
    "team/refusals",
    undefined,
    EVERY,
  );
  if (!query.data) return <Pending query={query} />;
  const body = query.data.refusals.map(({ at, by, to, skill, code }) => [
    moment(at),
    by,
    [to, skill].filter(Boolean).join("."),
    <Badge key="code" color="red">
      {code}
    </Badge>,
  ]);
  if (body.length === 0)
    return (
      <Empty
        icon={CircleCheck}
        title={t("No frame has been refused")}
        text={t("Frames that break a contract, a rule or a signature check appear here.")}
      />
    );
  return (
    <Listing
      head={[t("Time"), t("Sender"), t("Receiver"), t("Reason")]}
      body={body}
      note={t("The last hundred. In a flood, only a sample is recorded.")}
    />
  );
}

function DeadLetters() {
  const query = useInfiniteQuery({
    queryKey: ["dead-letters"],
    queryFn: ({ pageParam }) =>
      get<{ dead_letters: DeadLetter[]; cursor: string | null }>("dead-letters", { cursor: pageParam }),
    initialPageParam: "",
    getNextPageParam: (page) => page.cursor,
  });
  if (!query.data) return <Pending query={query} />;
  const body = query.data.pages
    .flatMap((page) => page.dead_letters)
    .map((letter) => [
      moment(letter.sent_at),
      <Anchor
        key="what"
        component={Link}
        href={letter.run_id ? `/runs/${letter.run_id}` : `/lineage/${letter.frame_id}`}
        inherit
      >
        {`${letter.receiver}.${letter.skill}`}
      </Anchor>,
      letter.user,
      <span key="why" className="lines">
        {letter.error?.message ?? label(letter.reason)}
      </span>,
      <Resend key={letter.frame_id} letter={letter} />,
    ]);
  if (body.length === 0 && !query.hasNextPage) {
    return (
      <Empty
        icon={CircleCheck}
        title={t("No dead letters")}
        text={t("Requests of the last 30 days that failed or expired, and that nothing will try again.")}
      />
    );
  }
  return (
    <>
      <Listing
        head={[t("Time"), t("Skill"), t("User"), t("Reason"), t("Actions")]}
        body={body}
        note={t("Requests of the last 30 days that failed or expired, and that nothing will try again.")}
      />
      {query.hasNextPage && (
        <Button
          variant="default"
          mt="sm"
          loading={query.isFetchingNextPage}
          onClick={() => query.fetchNextPage()}
        >
          {t("Show more")}
        </Button>
      )}
    </>
  );
}

function Resend({ letter }: { letter: DeadLetter }) {
  const resend = usePost(`dead-letters/${segment(letter.frame_id)}/resend`);
  if (resend.isSuccess) return <Badge color="teal">{t("Sent again")}</Badge>;
  return (
    <>
      <Button variant="default" size="xs" loading={resend.isPending} onClick={() => resend.mutate({})}>
        {t("Resend")}
      </Button>
      <Failure error={resend.error} />
    </>
  );
}
