import { Button } from "@mantine/core";
import { Activity, FileArchive } from "lucide-react";
import { address, segment, useDownload, useGet, useMe } from "../api";
import { t } from "../language";
import { audits } from "../types";
import { Failure } from "./States";

export const useSettings = () => useGet<{ grafana_url: string | null; publishing: boolean }>("console").data;

/** From a run or frame to its evidence pack and to its trace. */
export function AuditLinks({ id }: { id: string }) {
  const grafana = useSettings()?.grafana_url?.replace(/\/+$/, "");
  const download = useDownload();
  const pack = { url: address(`evidence/${segment(id)}`), name: `evidence-${id}.zip` };
  return (
    <>
      {audits(useMe()) && (
        <Button
          variant="default"
          leftSection={<FileArchive size={16} />}
          loading={download.isPending}
          onClick={() => download.mutate(pack)}
        >
          {t("Evidence pack")}
        </Button>
      )}
      {grafana && (
        <Button
          variant="default"
          component="a"
          href={`${grafana}/d/hyperframes-chain?var-id=${segment(id)}`}
          target="_blank"
          rel="noreferrer"
          leftSection={<Activity size={16} />}
        >
          {t("Trace in Grafana")}
        </Button>
      )}
      <Failure error={download.error} />
    </>
  );
}
