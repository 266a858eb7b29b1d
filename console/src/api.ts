/** The gateway's HTTP API. Paths are relative, so that the console also works behind a path prefix. */

import { keepPreviousData, QueryClient, useMutation, useQuery } from "@tanstack/react-query";
import { useRef } from "react";
import { t } from "./language";
import { randomWord, token } from "./session";
import type { Artifact, Me, RunEvent } from "./types";

type Query = Record<string, string | number | boolean | null | undefined>;

export class Problem extends Error {
  constructor(
    message: string,
    readonly status: number,
    readonly code: string,
  ) {
    super(message);
  }
}

const passing = (error: unknown) =>
  error instanceof Problem && (error.status === 0 || error.status === 429 || error.status > 501);

export const queries = new QueryClient({
  defaultOptions: {
    queries: { retry: (count, error) => passing(error) && count < 3, networkMode: "always" },
    mutations: { networkMode: "always" },
  },
});

/** A number with more digits than JavaScript keeps stays text, so nobody approves a rounded amount. */
export const parseJson = (text: string) =>
  /[\d.]{16}/.test(text)
    ? JSON.parse(text, (_, value, context?: { source?: string }) =>
        typeof value === "number" && (context?.source?.length ?? 0) > 15 && context?.source !== String(value)
          ? context?.source
          : value,
      )
    : JSON.parse(text);

export function address(path: string, query: Query = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "");
  const search = new URLSearchParams(given.map(([name, value]) => [name, String(value)]));
  return `v1/${path}${given.length ? `?${search}` : ""}`;
}

export const segment = encodeURIComponent;

export async function request(url: string, init: RequestInit = {}) {
  const headers = { ...init.headers, Authorization: `Bearer ${token() ?? ""}` };
  const response = await fetch(url, { ...init, headers }).catch(() => {
    throw new Problem(t("The gateway does not answer. Check your connection."), 0, "offline");
  });
  if (response.ok) return response;
  if (response.status === 401 && url !== "v1/me") queries.invalidateQueries({ queryKey: ["me"] });
  const problem = await response.json().catch(() => ({}));
  throw new Problem(problem.detail ?? `HTTP ${response.status}`, response.status, problem.code ?? "");
}

export const get = async <T>(path: string, query?: Query): Promise<T> =>
  parseJson(await (await request(address(path, query))).text());

export async function post<T>(path: string, body: unknown, key?: string): Promise<T> {
  const headers = { "Content-Type": "application/json", ...(key ? { "Idempotency-Key": key } : {}) };
  return (await request(address(path), { method: "POST", body: JSON.stringify(body), headers })).json();
}

export async function upload(file: File): Promise<Artifact> {
  // The gateway tells the type from the name: Windows calls a CSV file an Excel sheet.
  const headers = { "Content-Type": "application/octet-stream" };
  return (
    await request(address("artifacts", { name: file.name }), { method: "POST", body: file, headers })
  ).json();
}

export function save(content: Blob, name: string) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  link.download = name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

export const useDownload = () =>
  useMutation({
    mutationFn: async ({ url, name }: { url: string; name: string }) =>
      save(await (await request(url)).blob(), name),
  });

export const useGet = <T>(path: string, query?: Query, options: { every?: number; enabled?: boolean } = {}) =>
  useQuery({
    queryKey: query ? [path, query] : [path],
    queryFn: () => get<T>(path, query),
    refetchInterval: options.every,
    enabled: options.enabled,
  });

/** A POST that changes nothing. The last answer stays on show while the next is fetched. */
export const useAsk = <T>(path: string, body: unknown) =>
  useQuery({
    queryKey: [path, body],
    queryFn: () => post<T>(path, body),
    placeholderData: keepPreviousData,
    gcTime: 0,
  });

/** A POST whose idempotency key is kept until it is answered, so that trying again cannot do it twice. */
export function usePost<T>(path: string, onSuccess?: (answer: T) => void) {
  const unanswered = useRef<{ text: string; key: string }>(null);
  return useMutation({
    mutationFn: (body: unknown) => {
      const text = path + JSON.stringify(body);
      if (unanswered.current?.text !== text) unanswered.current = { text, key: randomWord() };
      return post<T>(path, body, unanswered.current.key);
    },
    onSuccess,
    onSettled: (_, error) => {
      if (!passing(error)) unanswered.current = null;
    },
  });
}

/** Pages are shown only once this is known. */
export const useMe = () => queries.getQueryData<Me>(["me"]) as Me;

export interface Listener {
  url: () => string;
  onEvents: (events: RunEvent[]) => void;
  onConnected?: (connected: boolean) => void;
}

/**
 * Follow server-sent events until the log ends, reconnecting as needed. Gives the function that stops it.
 * A hidden tab lets go, because over HTTP/1.1 a browser keeps only six connections to one host.
 */
export function listen(listener: Listener) {
  let attempt = new AbortController();
  const restart = () => {
    attempt.abort();
    attempt = new AbortController();
    if (!document.hidden) persist(listener, attempt.signal);
  };
  restart();
  document.addEventListener("visibilitychange", restart);
  return () => {
    document.removeEventListener("visibilitychange", restart);
    attempt.abort();
  };
}

async function persist(listener: Listener, signal: AbortSignal) {
  while (!signal.aborted) {
    try {
      if (await read(listener, signal)) return;
    } catch (error) {
      if (error instanceof Problem && error.status >= 400 && error.status < 429) return;
    }
    if (!signal.aborted) listener.onConnected?.(false);
    await new Promise((resolve) => setTimeout(resolve, 700 + 1000 * Math.random()));
  }
}

async function read({ url, onEvents, onConnected }: Listener, signal: AbortSignal) {
  const response = await request(url(), { signal });
  const reader = (response.body as ReadableStream).pipeThrough(new TextDecoderStream()).getReader();
  onConnected?.(true);
  let rest = "";
  while (true) {
    // The gateway pings every 15 s, so a longer silence is a connection that died unnoticed.
    const watchdog = setTimeout(() => reader.cancel(), 40_000);
    const { value } = await reader.read().finally(() => clearTimeout(watchdog));
    if (value === undefined || signal.aborted) return false;
    const lines = (rest + value).split("\n");
    rest = lines.pop() ?? "";
    const events = lines.filter((line) => line.startsWith("data:")).map((line) => parseJson(line.slice(5)));
    if (events.length) onEvents(events);
    if (lines.includes(": end")) return true;
  }
}
