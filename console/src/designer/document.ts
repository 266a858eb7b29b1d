/**
 * Changing a file through its data. The text is the one source of truth: an edit is a new value, and only what
 * differs is written, so comments, spellings and fields that the designer knows nothing of all stay.
 */

import {
  type Document,
  isMap,
  isNode,
  isScalar,
  isSeq,
  type Node,
  parseDocument,
  visit,
  YAMLMap,
  YAMLSeq,
} from "yaml";
import { DIALECT, writeValue } from "../forms/yaml";
import type { Path } from "../graph/layout";
import { isData } from "../types";

const AS_YAML = { lineWidth: 0, flowCollectionPadding: false };
const AS_JSON = {
  flowCollectionPadding: false,
  collectionStyle: "flow",
  defaultStringType: "QUOTE_DOUBLE",
  defaultKeyType: "QUOTE_DOUBLE",
  doubleQuotedAsJSON: true,
  singleQuote: false,
  blockQuote: false,
} as const;

export class Source {
  /** Undefined while the text is not well-formed. */
  readonly data: unknown;
  private readonly document: Document;

  constructor(
    readonly text: string,
    private readonly json: boolean,
  ) {
    this.document = this.parse();
    try {
      this.data = this.document.errors.length ? undefined : this.document.toJS();
    } catch {
      this.data = undefined;
    }
  }

  private parse(): Document {
    return parseDocument(this.text, DIALECT);
  }

  /** The offset in the text at which this part of the data stands. */
  offset(path: Path) {
    return (this.document.getIn(path, true) as Node | undefined)?.range?.[0];
  }

  /** The text of this data, which shares with `this.data` every part that has not changed. */
  with(data: unknown): string {
    const document = this.parse();
    visit(document, { Seq: (_, list) => handCommentToFirst(list) });
    const nodes = new Map<unknown, unknown>();
    index(document.contents, this.data, nodes);
    document.contents = rewrite(document, nodes, document.contents, this.data, data) as Node;
    try {
      const text = document.toString(this.json ? AS_JSON : AS_YAML);
      if (canonical(new Source(text, this.json).data) === canonical(data)) return text;
    } catch {
      // An anchor was removed, or now follows its alias.
    }
    // With anchors, a change in one place can be a change in another. Writing everything out keeps the meaning.
    return `${this.json ? JSON.stringify(data, null, 2) : writeValue(data)}\n`;
  }
}

const canonical = (value: unknown) =>
  JSON.stringify(value, (_, each) =>
    isData(each) ? Object.fromEntries(Object.entries(each).sort(([a], [b]) => (a < b ? -1 : 1))) : each,
  );

/** The parser gives a comment above a list's first item to the list, where it would stay when the item moves. */
function handCommentToFirst(list: YAMLSeq) {
  const [first] = list.items;
  if (list.flow || !list.commentBefore || !isNode(first) || first.commentBefore) return;
  [first.commentBefore, list.commentBefore] = [list.commentBefore, undefined];
}

/** Note which node each object came from, so that one which is moved takes its comments along. */
function index(node: unknown, value: unknown, nodes: Map<unknown, unknown>) {
  if (!(isMap(node) && isData(value)) && !(isSeq(node) && Array.isArray(value))) return;
  nodes.set(value, node);
  for (const [key, member] of Object.entries(value)) index(node.get(key, true), member, nodes);
}

function rewrite(
  document: Document,
  nodes: Map<unknown, unknown>,
  node: unknown,
  before: unknown,
  after: unknown,
): unknown {
  if (node && before === after) return node;
  if (nodes.has(after)) return nodes.get(after);
  if (isData(after)) {
    const old = isMap(node) && isData(before) ? before : {};
    const map = isMap(node) && old === before ? node : new YAMLMap();
    for (const key of Object.keys(old)) if (!(key in after)) map.delete(key);
    for (const [key, member] of Object.entries(after)) {
      if (old[key] !== member) map.set(key, rewrite(document, nodes, map.get(key, true), old[key], member));
    }
    if (Object.keys(old).length === 0) map.flow = false;
    return map;
  }
  if (Array.isArray(after)) {
    const old: unknown[] = isSeq(node) && Array.isArray(before) ? before : [];
    const list = isSeq(node) && old === before ? node : new YAMLSeq();
    const changed = list.items
      .map((item, at) => ({ item, was: old[at] }))
      .filter(({ was }) => !after.includes(was));
    const kept = new Map(list.items.map((item, at) => [old[at], item]));
    list.items = after.map((member) => {
      if (typeof member === "object" && kept.has(member)) return kept.get(member);
      const paired = nodes.has(member) || old.includes(member) ? undefined : changed.shift();
      return rewrite(document, nodes, paired?.item, paired?.was, member);
    });
    if (old.length === 0) list.flow = after.every((member) => typeof member !== "object");
    return list;
  }
  return Object.assign(
    document.createNode(after),
    isScalar(node) ? { comment: node.comment, commentBefore: node.commentBefore } : {},
  );
}

export const valueAt = (data: unknown, path: Path): unknown =>
  path.reduce((value, key) => (value as Record<string | number, unknown> | undefined)?.[key], data);

/** A copy of `data` in which one part is replaced, and all others are shared. */
export function replaced(data: unknown, [key, ...rest]: Path, value: unknown): unknown {
  if (key === undefined) return value;
  const member = replaced(valueAt(data, [key]), rest, value);
  return Array.isArray(data) ? data.with(Number(key), member) : { ...(data as object), [key]: member };
}
