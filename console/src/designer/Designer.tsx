import "./designer.css";

import { Alert, Badge, Button, Group, Modal, TextInput } from "@mantine/core";
import { Filter, Plus, Workflow } from "lucide-react";
import { useState } from "react";
import { Link, useLocation } from "wouter";
import { useGet, useMe } from "../api";
import { draftKey } from "../drafts";
import { t } from "../language";
import { Pending } from "../parts/States";
import type { Schema } from "../types";
import { type Definition, type Definitions, InForce } from "./definitions";
import { Editor } from "./Editor";

const unwritten = (path: string): Definition => ({
  path,
  source: "none",
  text: "",
  hash: "",
  workflow: null,
  versions: [],
  file_text: null,
  file_changed: false,
});

export default function Designer({ path }: { path?: string }) {
  const query = useGet<Definitions>("definitions", undefined, { every: 5000 });
  const schemas = useGet<{ workflow: Schema; rule: Schema }>("definitions/schemas");
  if (!query.data) return <Pending query={query} />;
  const { files, problems } = query.data;
  const refusal = problems.length > 0 && (
    <Alert
      color="red"
      title={t("The latest files are refused, so the last good ones stay in force")}
      className="lines"
    >
      {problems.join("\n")}
    </Alert>
  );
  if (path && !schemas.data) return <Pending query={schemas} />;
  return path && schemas.data ? (
    <div className="page tall wide">
      {refusal}
      <Editor
        file={files.find((each) => each.path === path) ?? unwritten(path)}
        all={query.data}
        schemas={schemas.data}
      />
    </div>
  ) : (
    <div className="page">
      <h1>{t("Designer")}</h1>
      {refusal}
      <Folder folder="workflows" files={files} />
      <Folder folder="rules" files={files} />
    </div>
  );
}

function Folder({ folder, files }: { folder: "workflows" | "rules"; files: Definition[] }) {
  const [, navigate] = useLocation();
  const [name, setName] = useState<string>();
  const [title, create, Icon] =
    folder === "rules"
      ? [t("Rules"), t("New rule file"), Filter]
      : [t("Workflows"), t("New workflow"), Workflow];
  const prefix = draftKey(useMe().id, "file ").slice(0, -2);
  const drafts = Object.keys(localStorage).flatMap((key) =>
    key.startsWith(prefix) ? key.slice(prefix.length, -2) : [],
  );
  const paths = [...new Set([...files.map(({ path }) => path), ...drafts])].filter((path) =>
    path.startsWith(folder),
  );
  return (
    <section>
      <Group justify="space-between" mb="xs">
        <h2>{title}</h2>
        <Button variant="default" size="xs" leftSection={<Plus size={14} />} onClick={() => setName("")}>
          {create}
        </Button>
      </Group>
      <div className="tiles">
        {paths.map((path) => {
          const file = files.find((each) => each.path === path) ?? unwritten(path);
          return (
            <Link key={path} href={`/designer/${path}`} className="card tile">
              <span className="type" data-tone="indigo">
                <Icon size={15} aria-hidden />
              </span>
              <span>
                <strong>{file.workflow ?? path.replace(/^.*\/|\.\w+$/g, "")}</strong>
                <code>{path}</code>
                <Group gap={6} mt={8}>
                  <InForce file={file} />
                  {drafts.includes(path) && <Badge color="orange">{t("Draft")}</Badge>}
                  {file.file_changed && <Badge color="red">{t("The file has changed")}</Badge>}
                </Group>
              </span>
            </Link>
          );
        })}
      </div>
      <Modal
        opened={name !== undefined}
        onClose={() => setName(undefined)}
        title={create}
        closeButtonProps={{ "aria-label": t("Close") }}
      >
        <form
          className="form"
          onSubmit={(event) => {
            event.preventDefault();
            navigate(`/designer/${folder}/${name}.yaml`);
          }}
        >
          <TextInput
            data-autofocus
            label={t("Name")}
            description={t("Letters, digits, - and _")}
            required
            pattern="\w[\w\-]{0,63}"
            value={name ?? ""}
            onChange={(event) => setName(event.target.value)}
          />
          <Button type="submit">{t("Create")}</Button>
        </form>
      </Modal>
    </section>
  );
}
