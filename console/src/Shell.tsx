import { ActionIcon, Badge, Menu, useComputedColorScheme, useMantineColorScheme } from "@mantine/core";
import {
  CircleUser,
  Inbox as InboxIcon,
  Languages,
  ListChecks,
  LogOut,
  Moon,
  PenTool,
  Play,
  Sun,
  Users,
} from "lucide-react";
import { lazy, Suspense } from "react";
import { Link, Route, Router, Switch, useLocation } from "wouter";
import { useHashLocation } from "wouter/use-hash-location";
import { Problem, useGet, useMe } from "./api";
import { language, switchLanguage, t } from "./language";
import logo from "./logo.svg";
import { Notifications, useNews } from "./Notifications";
import { Inbox, useInbox } from "./pages/Inbox";
import { Runs } from "./pages/Runs";
import { SignIn } from "./pages/SignIn";
import { Start } from "./pages/Start";
import { Team } from "./pages/Team";
import { Boundary, Empty, Pending } from "./parts/States";
import { RunPage } from "./run/RunPage";
import { signOut, token } from "./session";
import { inspects, type Me } from "./types";

const Lineage = lazy(() => import("./pages/Lineage"));
const Designer = lazy(() => import("./designer/Designer"));

export function Console({ refusal }: { refusal: string }) {
  const me = useGet<Me>("me", undefined, { enabled: token() !== null });
  if (token() === null) return <SignIn refusal={refusal} />;
  if (me.error instanceof Problem && me.error.status === 401)
    return <SignIn refusal={refusal || me.error.message} />;
  if (!me.data) return <Pending query={me} />;
  return (
    <Router hook={useHashLocation}>
      <Shell />
    </Router>
  );
}

function Shell() {
  const [path] = useLocation();
  const news = useNews();
  return (
    <>
      <header className="bar">
        <Link href="/" className="brand">
          <img src={logo} alt="" width={26} height={26} />
          HyperFrames
        </Link>
        <Navigation path={path} />
        <div className="bar-end">
          <Notifications news={news} />
          <Preferences />
        </div>
      </header>
      {!news.connected && (
        <p className="offline" role="status">
          {t("The connection is lost. Reconnecting; nothing that you have typed is gone.")}
        </p>
      )}
      <main>
        <Boundary key={path}>
          <Suspense fallback={<Pending />}>
            <Switch>
              <Route path="/" component={Runs} />
              <Route path="/start/:workflow?">{({ workflow }) => <Start chosen={workflow} />}</Route>
              <Route path="/inbox">{() => <Inbox news={news.items} />}</Route>
              <Route path="/runs/:id">{({ id }) => <RunPage id={id} />}</Route>
              <Route path="/lineage/:id">{({ id }) => <Lineage id={id} />}</Route>
              <Route path="/team" component={Team} />
              <Route path="/designer/:folder?/:file?">
                {({ folder, file }) => <Designer path={file && `${folder}/${file}`} />}
              </Route>
              <Route>
                <Empty title={t("There is no such page")} />
              </Route>
            </Switch>
          </Suspense>
        </Boundary>
      </main>
    </>
  );
}

function Navigation({ path }: { path: string }) {
  const inbox = useInbox().data?.pages[0];
  const waiting = inbox?.tasks.length ? `${inbox.tasks.length}${inbox.cursor ? "+" : ""}` : "";
  const pages = [
    { href: "/", name: t("Runs"), Icon: ListChecks },
    { href: "/start", name: t("Start"), Icon: Play },
    { href: "/inbox", name: t("Inbox"), Icon: InboxIcon, badge: waiting },
    { href: "/team", name: t("Team"), Icon: Users },
    { href: "/designer", name: t("Designer"), Icon: PenTool },
  ].slice(0, inspects(useMe()) ? 5 : 3);
  const current = pages.findLast(({ href }) => path.startsWith(href));
  return (
    <nav>
      <title>{`${waiting && `(${waiting}) `}${current?.name} · HyperFrames`}</title>
      {pages.map(({ href, name, Icon, badge }) => (
        <Link key={href} href={href} aria-current={href === current?.href ? "page" : undefined}>
          <Icon size={17} aria-hidden />
          {name}
          {badge && (
            <Badge variant="filled" size="sm" radius="xl" px={6}>
              {badge}
            </Badge>
          )}
        </Link>
      ))}
    </nav>
  );
}

function Preferences() {
  const me = useMe();
  const dark = useComputedColorScheme() === "dark";
  const { setColorScheme } = useMantineColorScheme({ keepTransitions: true });
  return (
    <Menu position="bottom-end" width={230} shadow="md">
      <Menu.Target>
        <ActionIcon variant="subtle" color="gray" size="lg" aria-label={t("Account and settings")}>
          <CircleUser size={19} />
        </ActionIcon>
      </Menu.Target>
      <Menu.Dropdown>
        <Menu.Label>{[me.id, ...me.roles].join(" · ")}</Menu.Label>
        <Menu.Item
          leftSection={dark ? <Sun size={16} /> : <Moon size={16} />}
          onClick={() => setColorScheme(dark ? "light" : "dark")}
        >
          {dark ? t("Light theme") : t("Dark theme")}
        </Menu.Item>
        <Menu.Item leftSection={<Languages size={16} />} onClick={switchLanguage}>
          {language === "en" ? "中文" : "English"}
        </Menu.Item>
        <Menu.Item leftSection={<LogOut size={16} />} onClick={signOut}>
          {t("Sign out")}
        </Menu.Item>
      </Menu.Dropdown>
    </Menu>
  );
}
