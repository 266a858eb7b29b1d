/** English and Chinese. A phrase is its own key, and the compiler refuses one that has no translation. */

import { chinese } from "./chinese";

export type Phrase = keyof typeof chinese;

const SETTING = "hf.language";

export const language = (localStorage.getItem(SETTING) ?? navigator.language).startsWith("zh")
  ? "zh-CN"
  : "en";

export function switchLanguage() {
  localStorage.setItem(SETTING, language === "en" ? "zh" : "en");
  location.reload();
}

export const t = (phrase: Phrase, values: Record<string, unknown> = {}) =>
  (language === "en" ? phrase : chinese[phrase]).replace(/\{(\w+)\}/g, (_, name) =>
    String(values[name] ?? ""),
  );

/** `sceneGroupId`, `scene_group_id` and `SCENE_GROUP_ID` as words. */
export function words(name: string) {
  const spaced = name
    .replace(/([a-z])([A-Z])/g, "$1 $2")
    .replaceAll("_", " ")
    .toLowerCase();
  return spaced.charAt(0).toUpperCase() + spaced.slice(1);
}

/** Text that comes from the server: translated if it is one of the platform's own, else as it is. */
export const known = (text: string) => (Object.hasOwn(chinese, text) ? t(text as Phrase) : text);

/** The wording of a code, or the code itself as words if it is new to this console. */
export const worded = (table: Record<string, Phrase>, code: string, values?: Record<string, unknown>) =>
  Object.hasOwn(table, code) ? t(table[code] as Phrase, values) : known(words(code));

const locale = navigator.language.startsWith(language.slice(0, 2))
  ? navigator.language.split("@")[0]
  : language;
const CLOCK = new Intl.DateTimeFormat(locale, { timeStyle: "medium", hourCycle: "h23" });
const DAY = new Intl.DateTimeFormat(locale, { dateStyle: "medium", timeStyle: "medium", hourCycle: "h23" });

export const clock = (at: number | string) => CLOCK.format(new Date(at));
export const moment = (at: number | string) => DAY.format(new Date(at));
export const count = (number: number) => number.toLocaleString(locale);

export function span(ms: number) {
  const seconds = Math.floor(ms / 1000);
  const [minutes, hours] = [Math.floor(seconds / 60), Math.floor(seconds / 3600)];
  if (ms < 1000) return t("{n} ms", { n: Math.max(0, Math.round(ms)) });
  if (ms < 60_000) return t("{n} s", { n: ms < 10_000 ? Math.round(ms / 100) / 10 : seconds });
  if (hours < 1) return t("{a} min {b} s", { a: minutes, b: seconds % 60 });
  if (hours < 24) return t("{a} h {b} min", { a: hours, b: minutes % 60 });
  return t("{a} d {b} h", { a: Math.floor(hours / 24), b: hours % 24 });
}

export function bytes(size: number) {
  if (size < 1000) return `${size} B`;
  return size < 1e6 ? `${Math.round(size / 1e3)} kB` : `${(size / 1e6).toFixed(1)} MB`;
}
