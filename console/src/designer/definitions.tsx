import { Badge } from "@mantine/core";
import { t } from "../language";

export interface Definition {
  path: string;
  source: "built_in" | "file" | "published" | "none";
  text: string;
  hash: string;
  workflow: string | null;
  versions: { number: number; by: string; at: number; comment: string; text: string | null }[];
  file_text: string | null;
  file_changed: boolean;
}

export interface Definitions {
  files: Definition[];
  skills: string[];
  agents: string[];
  problems: string[];
}

export interface Finding {
  file: string;
  line: number;
  message: string;
  warning: boolean;
}

export function InForce({ file }: { file: Definition }) {
  const version = file.versions.find(({ text }) => text === file.text)?.number;
  const text = {
    built_in: t("In force: built in"),
    file: t("In force: the project's file"),
    published: t("In force: published version {n}", { n: version }),
    none: t("Not in force"),
  }[file.source];
  return (
    <Badge color={{ published: "violet", file: "teal", built_in: "gray", none: "orange" }[file.source]}>
      {text}
    </Badge>
  );
}
