/** Reading a JSON Schema far enough to choose an input for it. */

import { isData, type Schema } from "../types";

export type Kind =
  | "file"
  | "choice"
  | "switch"
  | "number"
  | "text"
  | "set"
  | "words"
  | "list"
  | "group"
  | "variant"
  | "data"
  | "any";

export const typesOf = (schema: Schema): string[] =>
  [schema.type ?? [], (schema.anyOf ?? []).flatMap(typesOf)].flat().filter((type) => type !== "null");

/** With its reference followed, and "or null" left out. Of "a list, or a shorter spelling of it", the list. */
export function resolve(schema: Schema, root: Schema): Schema {
  const { $ref, anyOf, ...own } = schema;
  const others = anyOf?.filter((each) => each.type !== "null");
  const inner = $ref
    ? root.$defs?.[$ref.replace("#/$defs/", "")]
    : others?.length === 1 || (others?.length === 2 && others[0]?.items)
      ? others[0]
      : undefined;
  if (!inner) return schema;
  const { title: _, ...found } = resolve(inner, root);
  return { ...found, ...own };
}

export function kindOf(schema: Schema, root: Schema): Kind {
  const types = typesOf(schema);
  if (schema.properties?.artifact_id || schema.required?.includes("artifact_id")) return "file";
  if (schema.discriminator) return "variant";
  if (schema.enum || schema.const !== undefined) return "choice";
  if (schema.properties) return "group";
  if (types.length === 0 || types.length > 3) return "any";
  if (types.every((type) => type === "boolean")) return "switch";
  if (types.every((type) => type === "number" || type === "integer")) return "number";
  if (types.every((type) => ["string", "number", "integer"].includes(type))) return "text";
  if (types.join() !== "array" || !schema.items) return types.includes("string") ? "any" : "data";
  const item = resolve(schema.items, root);
  if (item.enum) return "set";
  return item.type === "string" ? "words" : "list";
}

export const listed = (value: unknown): unknown[] =>
  Array.isArray(value) ? value : value == null ? [] : [value];

/** In a definition, a bare word stands for its group's first setting: `assignee: ana` is `{user: ana}`. */
export function grouped(schema: Schema, value: unknown) {
  if (isData(value)) return value;
  return value == null ? {} : { [Object.keys(schema.properties ?? {})[0] ?? ""]: value };
}

/** A number only if that loses no digit. */
export const asNumber = (text: string) =>
  /^-?\d+(\.\d+)?$/.test(text) && text.replace(/\D/g, "").length <= 15 ? Number(text) : undefined;

export const variantOf = (schema: Schema, root: Schema, type: unknown) =>
  resolve({ $ref: schema.discriminator?.mapping[String(type)] ?? "" }, root);
