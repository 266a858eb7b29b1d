/** A value of no fixed shape, as YAML or JSON. Where text will do too, it may be typed as it is. */

import { Button, Textarea } from "@mantine/core";
import { useState } from "react";
import { t } from "../language";
import { type InputProps, useTyped } from "./Inputs";
import { readValue, writeValue } from "./yaml";

export default function DataInput({ textual, ...props }: InputProps & { textual: boolean }) {
  const { label, description, required, value, schema } = props;
  const [wantsData, setWantsData] = useState(false);
  const isText = value === undefined || typeof value === "string";
  const plain = textual && isText && !wantsData;
  const asText = useTyped(props, String, (text) => text);
  const asData = useTyped(props, writeValue, readValue);
  const typed = plain ? asText : asData;
  return (
    <div className="data">
      <Textarea
        {...{ label, description, required }}
        {...typed}
        onFocus={() => setWantsData(!plain)}
        rows={Math.min(10, Math.max(plain ? 1 : 2, typed.value.split("\n").length))}
        placeholder={
          plain ? (typeof schema.default === "string" ? schema.default : "") : t("name: value (YAML or JSON)")
        }
        spellCheck={false}
        resize="vertical"
      />
      {textual && isText && (
        <Button variant="subtle" size="compact-xs" color="gray" onClick={() => setWantsData(plain)}>
          {plain ? t("Write as data") : t("Write as text")}
        </Button>
      )}
    </div>
  );
}
