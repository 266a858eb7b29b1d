/** A workflow's data as a graph, and the edits that the canvas makes to it. */

import { changed } from "../forms/Fields";
import { listed } from "../forms/schema";
import type { Block, Path, Route, Step } from "../graph/layout";
import { t } from "../language";
import { type Data, isData } from "../types";
import { replaced, valueAt } from "./document";

/** The fields that hold other activities. The canvas edits these, and the panel all others. */
export const NESTING = ["activities", "activitysSet", "branches"];

/** What a new activity starts with, where its type alone would leave nothing to draw or to fill in. */
const SEEDS: Record<string, Data> = {
  PARALLEL: { branches: { first: [], second: [] } },
  FOR_EACH: { activities: [] },
  TIMER: { duration: "1m" },
};

/** Where in an activity its settings may stand. An earlier place wins. */
const HOMES = [[], ["config"], ["harnessConfig"], ["config", "harnessConfig"]];

const homesIn = (activity: unknown) => HOMES.filter((home) => isData(valueAt(activity, home)));

export function settingsOf(activity: unknown): Data {
  const {
    config: _,
    harnessConfig: __,
    ...settings
  } = Object.assign(
    {},
    ...homesIn(activity)
      .reverse()
      .map((home) => valueAt(activity, home)),
  );
  return settings;
}

const homesOf = (activity: unknown, name: string) =>
  homesIn(activity).filter((home) => name in (valueAt(activity, home) as Data));

/** The activity with these settings, each left where it was written. */
export function withSettings(activity: unknown, settings: Data) {
  const before = settingsOf(activity);
  let result = activity;
  for (const name of Object.keys({ ...before, ...settings })) {
    const [value, homes] = [settings[name], homesOf(activity, name)];
    if (before[name] === value) continue;
    for (const home of value === undefined ? homes : [homes[0] ?? []]) {
      result = replaced(result, home, changed(valueAt(result, home) as Data, name, value));
    }
  }
  return result;
}

const text = (value: unknown) =>
  typeof value === "string" || typeof value === "number" ? String(value) : undefined;

const routesIn = (value: unknown, error: boolean): Route[] =>
  listed(value).map((route) => ({
    to: String(isData(route) ? route.to : route),
    label: (isData(route) ? text(route.condition) : undefined) ?? (error ? t("on error") : undefined),
    error,
  }));

export function blockAt(data: unknown, path: Path, name = ""): Block {
  const steps = listed(valueAt(data, path)).map((activity, index): Step => {
    const own = settingsOf(activity);
    const inside = (field: string) => [...path, index, ...(homesOf(activity, field)[0] ?? []), field];
    const scene = Array.isArray(own.activitysSet) || (own.taskMode === "SCENE_GROUP" && !own.sceneGroupId);
    const blocks = isData(own.branches)
      ? Object.keys(own.branches).map((branch) => blockAt(data, [...inside("branches"), branch], branch))
      : own.type === "FOR_EACH" || scene
        ? [blockAt(data, inside(scene ? "activitysSet" : "activities"))]
        : [];
    return {
      key: JSON.stringify([...path, index]),
      id: text(own.id) ?? "",
      type: text(own.type) ?? "",
      name: text(own.name),
      detail: text(own.skill ?? own.workflow ?? own.sceneGroupId ?? own.items ?? own.duration),
      routes: [
        ...routesIn(own.next, false),
        ...routesIn(own.defaultFlow, false),
        ...routesIn(own.onError, true),
      ],
      blocks,
    };
  });
  return { name, path, steps };
}

export const stepsIn = (block: Block): Step[] =>
  block.steps.flatMap((step) => [step, ...step.blocks.flatMap(stepsIn)]);

export const isWithin = (path: Path, outer: Path) => outer.every((key, depth) => path[depth] === key);

const spliced = (data: unknown, list: Path, index: number, remove: number, ...added: unknown[]) =>
  replaced(data, list, listed(valueAt(data, list)).toSpliced(index, remove, ...added));

export function added(data: unknown, list: Path, index: number, type: string) {
  const taken = new Set(stepsIn(blockAt(data, ["activities"])).map((step) => step.id));
  let number = 1;
  while (taken.has(`${type.toLowerCase()}${number}`)) number++;
  return spliced(data, list, index, 0, {
    id: `${type.toLowerCase()}${number}`,
    type,
    ...structuredClone(SEEDS[type]),
  });
}

export const removed = (data: unknown, path: Path) =>
  spliced(data, path.slice(0, -1), Number(path.at(-1)), 1);

/** The data with an activity moved to a gap, and the path at which it then is. */
export function moved(data: unknown, from: Path, list: Path, index: number): [unknown, Path] {
  const depth = from.length - 1;
  const to = [...list, index];
  // Taking it out moves up whatever came after it.
  if (isWithin(to, from.slice(0, -1)) && Number(to[depth]) > Number(from[depth]))
    to[depth] = Number(to[depth]) - 1;
  return [spliced(removed(data, from), to.slice(0, -1), Number(to.at(-1)), 0, valueAt(data, from)), to];
}

/** The first route drawn is the way on. Each further one waits for its condition. */
export function connected(data: unknown, from: Path, to: string) {
  const activity = valueAt(data, from) as Data;
  const own = settingsOf(activity);
  const route = own.defaultFlow ? { next: [...listed(own.next), { to }] } : { defaultFlow: to };
  return replaced(data, from, withSettings(activity, { ...own, ...route }));
}
