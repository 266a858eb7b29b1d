/** Publishing a version, withdrawing one, and the differences between them. */

import { Button, Group, Modal, TextInput } from "@mantine/core";
import { structuredPatch } from "diff";
import { useMemo, useState } from "react";
import { queries, useMe, usePost } from "../api";
import { moment, t } from "../language";
import { Failure, Fold } from "../parts/States";
import { isAdmin } from "../types";
import type { Definition } from "./definitions";

function Difference({ before, after }: { before: string; after: string }) {
  const lines = useMemo(() => {
    const { hunks } = structuredPatch("", "", before, after, "", "", { context: 3, stripTrailingCr: true });
    return hunks
      .flatMap((hunk) => [`@ ${t("Line {n}", { n: hunk.newStart })}`, ...hunk.lines])
      .filter((line) => !line.startsWith("\\"));
  }, [before, after]);
  if (lines.length === 0) return <small>{t("No difference")}</small>;
  const tones: Record<string, string> = { "+": "teal", "-": "red", "@": "gray" };
  return (
    <pre className="difference">
      {lines.map((line, index) => (
        // biome-ignore lint/suspicious/noArrayIndexKey: lines repeat, and never move.
        <div key={index} data-tone={tones[line.charAt(0)]}>{`${line.charAt(0)} ${line.slice(1)}`}</div>
      ))}
    </pre>
  );
}

const usePublish = (then: () => void) =>
  usePost<Definition>("definitions/versions", async () => {
    await Promise.all(
      ["definitions", "workflows"].map((path) => queries.invalidateQueries({ queryKey: [path] })),
    );
    then();
  });

export function Publish(props: {
  file: Definition;
  text: string;
  onPublished: () => void;
  onClose: () => void;
}) {
  const { text, onPublished, onClose } = props;
  // What is replaced is what this dialog has shown, even if another version comes while it is open.
  const [file] = useState(props.file);
  const [comment, setComment] = useState("");
  const publish = usePublish(() => {
    onPublished();
    onClose();
  });
  const number = (file.versions[0]?.number ?? 0) + 1;
  return (
    <Modal
      opened
      onClose={onClose}
      size={760}
      title={t("Publish version {n}", { n: number })}
      closeButtonProps={{ "aria-label": t("Close") }}
    >
      <form
        className="form"
        onSubmit={(event) => {
          event.preventDefault();
          publish.mutate({ path: file.path, text, base: file.hash, comment });
        }}
      >
        <p className="dim">
          {t("It replaces what is in force, as shown here. Runs that have begun keep their own version.")}
        </p>
        <Difference before={file.text} after={text} />
        <TextInput
          data-autofocus
          label={t("What changed")}
          maxLength={1000}
          value={comment}
          onChange={(event) => setComment(event.target.value)}
        />
        <Failure error={publish.error} />
        <Group justify="end">
          <Button type="submit" loading={publish.isPending}>
            {t("Publish")}
          </Button>
        </Group>
      </form>
    </Modal>
  );
}

export function Versions({
  file,
  onRestore,
  onClose,
}: {
  file: Definition;
  onRestore: (text: string) => void;
  onClose: () => void;
}) {
  const withdraw = usePublish(onClose);
  const admin = isAdmin(useMe());
  const { versions, file_text: own } = file;
  return (
    <Modal
      opened
      onClose={onClose}
      size={760}
      title={t("Versions")}
      closeButtonProps={{ "aria-label": t("Close") }}
    >
      <div className="form">
        {versions.length === 0 && <p className="dim">{t("No version of this file has been published.")}</p>}
        {versions.map(({ number, by, at, comment, text }, index) => (
          <Fold
            key={number}
            className="card rule"
            open={index === 0}
            title={
              <>
                <strong>{text === null ? t("Withdrawn") : t("Version {n}", { n: number })}</strong>
                <span className="grow dim">{comment}</span>
                <small>{`${by} · ${moment(at)}`}</small>
              </>
            }
          >
            <Difference before={versions[index + 1]?.text ?? own ?? ""} after={text ?? own ?? ""} />
            {text !== null && text !== file.text && (
              <Button
                variant="default"
                size="xs"
                onClick={() => {
                  onRestore(text);
                  onClose();
                }}
              >
                {t("Open as a draft")}
              </Button>
            )}
          </Fold>
        ))}
        {admin && versions[0]?.text != null && (
          <Fold
            className="group"
            title={own === null ? t("Take it out of force") : t("Go back to the project's file")}
          >
            <Difference before={file.text} after={own ?? ""} />
            <Failure error={withdraw.error} />
            <Button
              color="red"
              loading={withdraw.isPending}
              onClick={() => withdraw.mutate({ path: file.path, text: null, base: file.hash })}
            >
              {t("Withdraw the published version")}
            </Button>
          </Fold>
        )}
      </div>
    </Modal>
  );
}
