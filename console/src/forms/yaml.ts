/** YAML read as the platform reads it: `no`, `010` and `2024-06-01` stay text, and a number keeps its digits. */

import { Document, parseDocument, type Scalar, type ScalarTag } from "yaml";
import { t } from "../language";

function tag(
  name: string,
  test: RegExp,
  identify: (value: unknown) => boolean,
  read: (text: string) => unknown,
): ScalarTag {
  return {
    tag: `tag:yaml.org,2002:${name}`,
    default: true,
    test,
    identify,
    resolve: read,
    stringify: ({ source, value }: Scalar) =>
      source && read(source) === value ? source : JSON.stringify(value),
  };
}

export const DIALECT = {
  schema: "failsafe",
  merge: true,
  aliasDuplicateObjects: false,
  customTags: [
    "null" as const,
    "bool" as const,
    tag("int", /^[-+]?(0|[1-9][0-9_]*)$/, Number.isInteger, (text) => Number(text.replaceAll("_", ""))),
    tag("float", /^[-+]?\d+((\.\d+)?[eE][-+]?\d+|\.\d+)$/, (value) => typeof value === "number", Number),
  ],
};

export function readValue(text: string): unknown {
  const document = parseDocument(text, DIALECT);
  if (document.errors[0]) throw document.errors[0];
  return document.toJS({
    reviver: (_, value) => {
      if (typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER) {
        throw new Error(t("This number is too long to keep exactly; put it in quotes"));
      }
      return value;
    },
  });
}

export const writeValue = (value: unknown) =>
  new Document(value, DIALECT).toString({ lineWidth: 0 }).replace(/\n$/, "");
