/** One file: its text, and beside it a view made from that text. Either may be edited. */

import { ActionIcon, Alert, Badge, Button, Group, SegmentedControl } from "@mantine/core";
import { useDebouncedValue } from "@mantine/hooks";
import { CircleAlert, CircleCheck, Download, History, Play, Redo2, Undo2, UploadCloud } from "lucide-react";
import { useMemo, useRef, useState } from "react";
import { Link } from "wouter";
import { save, segment, useAsk, useMe } from "../api";
import { useDraft } from "../drafts";
import { Form } from "../forms/Fields";
import { t } from "../language";
import { useSettings } from "../parts/AuditLinks";
import { Empty } from "../parts/States";
import { isAdmin, isData, type Schema } from "../types";
import { type Definition, type Definitions, type Finding, InForce } from "./definitions";
import { Source } from "./document";
import { RulesView } from "./RulesView";
import { type TextControls, TextEditor } from "./TextEditor";
import { Publish, Versions } from "./Versions";
import { WorkflowView } from "./WorkflowView";

interface Props {
  file: Definition;
  all: Definitions;
  schemas: { workflow: Schema; rule: Schema };
}

export function Editor({ file, all, schemas }: Props) {
  const { path } = file;
  const rules = path.startsWith("rules/");
  const [draft, keep] = useDraft<{ text: string; base: string }>(`file ${path}`);
  const blank = rules ? "[]\n" : `id: "${path.replace(/^.*\/|\.\w+$/g, "")}"\nactivities: []\n`;
  const text = draft?.text ?? (file.source === "none" ? blank : file.text);
  const setText = (next: string) =>
    keep(next === file.text ? undefined : { text: next, base: draft?.base ?? file.hash });
  const source = useMemo(() => new Source(text, path.endsWith(".json")), [text, path]);
  const [settled] = useDebouncedValue(text, 300);
  const check = useAsk<{ problems: Finding[] }>("definitions/check", { path, text: settled });
  const problems = useMemo(
    () =>
      check.error
        ? [{ file: path, line: 1, message: check.error.message, warning: false }]
        : (check.data?.problems ?? []),
    [check.error, check.data, path],
  );
  const checked = settled === text && !check.isFetching;
  const editor = useRef<TextControls>(null);
  const [pane, setPane] = useState("view");
  const hints = {
    skill: all.skills,
    skillId: all.skills,
    tools: all.skills,
    agent: all.agents,
    receiver: all.agents,
    workflow: all.files.flatMap(({ workflow }) => workflow ?? []),
  };
  const view = {
    source,
    onChange: (data: unknown) => setText(source.with(data)),
    problems: problems.filter((each) => each.file === path),
  };
  const readable = rules ? source.data !== undefined : isData(source.data);
  return (
    <>
      <Toolbar
        file={file}
        text={text}
        edited={draft !== undefined}
        valid={checked && problems.every((each) => each.warning)}
        editor={editor}
        setText={setText}
        discard={() => keep(undefined)}
      />
      {draft && draft.base !== file.hash && (
        <Alert color="orange" p="xs">
          {t(
            "What is in force has changed since you began this draft. Publishing shows the difference first.",
          )}
        </Alert>
      )}
      {file.file_changed && (
        <Alert color="orange" p="xs">
          {t(
            "The project's file has been edited, but the published version stays in force. Withdraw it under Versions to use the file.",
          )}
        </Alert>
      )}
      <SegmentedControl
        className="panes"
        value={pane}
        onChange={setPane}
        data={[
          { value: "view", label: rules ? t("Rules") : t("Canvas") },
          { value: "text", label: t("Text") },
        ]}
      />
      <div className="card editor" data-pane={pane}>
        <div className="text-pane">
          <TextEditor ref={editor} text={text} onChange={setText} problems={view.problems} />
          <Problems
            problems={problems}
            checked={checked}
            path={path}
            onPick={(line) => editor.current?.showLine(line)}
          />
        </div>
        <Form value={{ root: rules ? schemas.rule : schemas.workflow, hints }}>
          {!readable ? (
            <Empty
              icon={CircleAlert}
              title={t("The text cannot be read yet")}
              text={t("Correct it, and this view comes back.")}
            />
          ) : rules ? (
            <RulesView {...view} path={path} skills={all.skills} />
          ) : (
            <WorkflowView {...view} onPick={(offset) => editor.current?.show(offset)} />
          )}
        </Form>
      </div>
    </>
  );
}

interface ToolbarProps {
  file: Definition;
  text: string;
  edited: boolean;
  valid: boolean;
  editor: { current: TextControls | null };
  setText: (text: string) => void;
  discard: () => void;
}

function Toolbar({ file, text, edited, valid, editor, setText, discard }: ToolbarProps) {
  const [dialog, open] = useState<"publish" | "versions">();
  const [admin, publishing] = [isAdmin(useMe()), useSettings()?.publishing];
  const name = file.path.replace(/^.*\//, "");
  return (
    <header className="heading">
      <div>
        <p className="crumbs">
          <Link href="/designer">{t("Designer")}</Link> / <code>{file.path}</code>
        </p>
        <h1>
          {file.workflow ?? name} <InForce file={file} />{" "}
          {edited && <Badge color="orange">{t("Draft, not in force")}</Badge>}
          {!(admin && publishing) && (
            <Badge color="gray">{admin ? t("Publishing is off") : t("Only an admin may publish")}</Badge>
          )}
        </h1>
      </div>
      <Group gap="xs">
        <ActionIcon
          variant="subtle"
          color="gray"
          size="lg"
          aria-label={t("Undo")}
          onClick={() => editor.current?.undo()}
        >
          <Undo2 size={17} />
        </ActionIcon>
        <ActionIcon
          variant="subtle"
          color="gray"
          size="lg"
          aria-label={t("Redo")}
          onClick={() => editor.current?.redo()}
        >
          <Redo2 size={17} />
        </ActionIcon>
        {edited && (
          <Button variant="subtle" color="gray" onClick={discard}>
            {t("Discard draft")}
          </Button>
        )}
        <Button variant="default" leftSection={<History size={16} />} onClick={() => open("versions")}>
          {t("Versions")}
        </Button>
        <Button
          variant="default"
          leftSection={<Download size={16} />}
          onClick={() => save(new Blob([text]), name)}
        >
          {t("Export")}
        </Button>
        {!edited && file.workflow ? (
          <Button component={Link} href={`/start/${segment(file.workflow)}`} leftSection={<Play size={16} />}>
            {t("Start a run")}
          </Button>
        ) : (
          <Button
            leftSection={<UploadCloud size={16} />}
            disabled={!(edited && valid && admin && publishing)}
            onClick={() => open("publish")}
          >
            {t("Publish")}
          </Button>
        )}
      </Group>
      {dialog === "publish" && (
        <Publish file={file} text={text} onPublished={discard} onClose={() => open(undefined)} />
      )}
      {dialog === "versions" && <Versions file={file} onRestore={setText} onClose={() => open(undefined)} />}
    </header>
  );
}

function Problems(props: {
  problems: Finding[];
  checked: boolean;
  path: string;
  onPick: (line: number) => void;
}) {
  return (
    <div className="problems" role="status" aria-busy={!props.checked}>
      {props.problems.length === 0 && (
        <p data-tone="teal">
          <CircleCheck size={15} className="state" aria-hidden />{" "}
          {props.checked ? t("No problems") : t("Checking…")}
        </p>
      )}
      {props.problems.map(({ file, line, message, warning }) => (
        <button
          key={file + line + message}
          type="button"
          data-tone={warning ? "orange" : "red"}
          onClick={() => props.onPick(line)}
        >
          <CircleAlert size={15} className="state" aria-hidden />
          <span>
            <small>{file === props.path ? t("Line {n}", { n: line }) : `${file}:${line}`}</small> {message}
          </span>
        </button>
      ))}
    </div>
  );
}
