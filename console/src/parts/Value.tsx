/** Any payload, laid out for reading. Its text is only ever text. */

import { ActionIcon, Button, Modal } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { Download, Eye, FileText, Lock } from "lucide-react";
import { useEffect, useState } from "react";
import { address, request, segment, useDownload, useMe } from "../api";
import { bytes, t } from "../language";
import { type Artifact, isAdmin, isArtifact, isData } from "../types";
import { Failure, Fold, Paged, Pending } from "./States";

const DEPTH_SHOWN = 3;
const TEXT_SHOWN = 100_000;
const MOST_PREVIEWED = 50e6;
const SHOWN_AS_IT_IS = /^(application\/pdf|image\/(png|jpeg|gif|webp))$/;
const SHOWN_AS_TEXT = /^(application\/json|text\/(csv|plain|markdown))/;

/** `within` is the run or task that shows the value, which is what opens its files to others than their owner. */
export function Value({ value, within, depth = 0 }: { value: unknown; within: string; depth?: number }) {
  if (isArtifact(value)) return <File artifact={value} within={within} />;
  if (typeof value === "string" && value) return <span className="lines">{value}</span>;
  const entries = Array.isArray(value) || isData(value) ? Object.entries(value) : [];
  if (value == null)
    return (
      <span className="dim" title="null">
        –
      </span>
    );
  if (entries.length === 0) return <span className="literal">{JSON.stringify(value)}</span>;
  const files = Array.isArray(value) && value.every(isArtifact);
  const body = (
    <div className={files ? "files" : "value"}>
      <Paged items={entries} size={40}>
        {([name, member]) =>
          files ? (
            <File key={name} artifact={member} within={within} />
          ) : (
            <div key={name}>
              <span className="key">{Array.isArray(value) ? Number(name) + 1 : name}</span>
              <Value value={member} within={within} depth={depth + 1} />
            </div>
          )
        }
      </Paged>
    </div>
  );
  return depth < DEPTH_SHOWN || files ? (
    body
  ) : (
    <Fold title={t("{n} entries", { n: entries.length })}>{body}</Fold>
  );
}

export function artifactsIn(value: unknown): Artifact[] {
  if (isArtifact(value)) return [value];
  const found = Array.isArray(value) || isData(value) ? Object.values(value).flatMap(artifactsIn) : [];
  return [...new Map(found.map((artifact) => [artifact.artifact_id, artifact])).values()];
}

const urlOf = (artifact: Artifact, within: string) =>
  address(`artifacts/${segment(artifact.artifact_id)}`, { run_id: within });

export const canPreview = ({ media_type: type, size }: Artifact) =>
  size < MOST_PREVIEWED &&
  (type === "application/pdf"
    ? navigator.pdfViewerEnabled
    : SHOWN_AS_IT_IS.test(type) || SHOWN_AS_TEXT.test(type));

export function File({ artifact, within }: { artifact: Artifact; within: string }) {
  const me = useMe();
  const download = useDownload();
  const [previewing, setPreviewing] = useState(false);
  const { name, roles } = artifact;
  const allowed = !Array.isArray(roles) || isAdmin(me) || roles.some((role) => me.roles.includes(role));
  const fetchIt = () => download.mutate({ url: urlOf(artifact, within), name });
  return (
    <div>
      <div className="file">
        {allowed ? <FileText size={20} aria-hidden /> : <Lock size={20} aria-hidden />}
        <span>
          <strong>{name}</strong>
          <small>{allowed ? bytes(artifact.size) : t("Your role may not open this")}</small>
        </span>
        {allowed && canPreview(artifact) && (
          <ActionIcon
            variant="subtle"
            size="lg"
            aria-label={t("Preview {name}", { name })}
            onClick={() => setPreviewing(true)}
          >
            <Eye size={17} />
          </ActionIcon>
        )}
        {allowed && (
          <ActionIcon
            variant="subtle"
            size="lg"
            aria-label={t("Download {name}", { name })}
            loading={download.isPending}
            onClick={fetchIt}
          >
            <Download size={17} />
          </ActionIcon>
        )}
      </div>
      <Failure error={download.error} />
      {previewing && (
        <Modal
          opened
          onClose={() => setPreviewing(false)}
          title={name}
          size={1000}
          closeButtonProps={{ "aria-label": t("Close") }}
        >
          <Preview artifact={artifact} within={within} />
          <Button mt="sm" variant="default" leftSection={<Download size={16} />} onClick={fetchIt}>
            {t("Download")}
          </Button>
        </Modal>
      )}
    </div>
  );
}

export function Preview({ artifact, within }: { artifact: Artifact; within: string }) {
  const type = artifact.media_type;
  const content = useQuery({
    queryKey: ["artifact", artifact.artifact_id],
    staleTime: Number.POSITIVE_INFINITY,
    queryFn: async () => {
      const blob = await (await request(urlOf(artifact, within))).blob();
      // The type is set here, from a short list, so that no file can ever be taken for a page of this site.
      return SHOWN_AS_IT_IS.test(type) ? new Blob([blob], { type }) : blob.slice(0, TEXT_SHOWN).text();
    },
  });
  const [url, setUrl] = useState<string>();
  useEffect(() => {
    if (!(content.data instanceof Blob)) return;
    const made = URL.createObjectURL(content.data);
    setUrl(made);
    return () => URL.revokeObjectURL(made);
  }, [content.data]);
  if (typeof content.data === "string") {
    const cut = artifact.size > TEXT_SHOWN ? `\n… ${t("Download the file to see the rest.")}` : "";
    return <pre className="preview">{content.data + cut}</pre>;
  }
  if (!url) return <Pending query={content} />;
  if (type !== "application/pdf") return <img src={url} alt={artifact.name} className="picture" />;
  return <iframe src={`${url}#navpanes=0&view=FitH`} title={artifact.name} className="preview" />;
}
