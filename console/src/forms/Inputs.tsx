import { CloseButton, Input, Loader, TextInput } from "@mantine/core";
import { useMutation } from "@tanstack/react-query";
import { FileCheck, Upload } from "lucide-react";
import { useEffect, useId, useRef, useState } from "react";
import { upload } from "../api";
import { bytes, t } from "../language";
import { isArtifact, type Schema } from "../types";
import { asNumber, typesOf } from "./schema";

export interface InputProps {
  schema: Schema;
  label: string;
  description?: string;
  required?: boolean;
  hints?: string[];
  value: unknown;
  onChange: (value: unknown) => void;
}

/**
 * Text that stands for a value. It stays as it is typed, and is written anew only when something else
 * changes the value. While `read` throws, the browser will not submit the form.
 */
export function useTyped(
  { value, onChange }: InputProps,
  write: (value: unknown) => string,
  read: (text: string) => unknown,
) {
  const [typed, setTyped] = useState<{ text: string; means?: string; error?: string }>();
  const current = typed?.means === JSON.stringify(value) ? typed : undefined;
  return {
    value: current?.text ?? (value === undefined ? "" : write(value)),
    error: current?.error,
    ref: (element: HTMLInputElement | HTMLTextAreaElement | null) =>
      element?.setCustomValidity(current?.error ?? ""),
    onChange: ({ target: { value: text } }: { target: { value: string } }) => {
      try {
        const next = text === "" ? undefined : read(text);
        setTyped({ text, means: JSON.stringify(next) });
        onChange(next);
      } catch (error) {
        setTyped({ text, means: JSON.stringify(value), error: (error as Error).message.split("\n")[0] });
      }
    },
  };
}

export function ScalarInput(props: InputProps) {
  const { schema, hints, label, description, required } = props;
  const types = typesOf(schema);
  const textual = types.includes("string");
  const list = useId();
  const typed = useTyped(
    props,
    (value) => String(value ?? ""),
    (text) => {
      if (types.join() === "string") return text;
      const number = asNumber(text.trim());
      // Where text will do too, 007 and 1.10 keep their zeros.
      if (textual) return String(number) === text ? (number ?? text) : text;
      if (number === undefined) throw new Error(t("Write a number of up to 15 digits, with no separators"));
      return number;
    },
  );
  const suggested = hints ?? schema.examples?.map(String);
  return (
    <>
      <TextInput
        {...{ label, description, required }}
        {...typed}
        type={schema.format === "date" ? "date" : "text"}
        placeholder={String(schema.default ?? "")}
        list={suggested && list}
        autoComplete="off"
      />
      {suggested && (
        <datalist id={list}>
          {suggested.map((each) => (
            <option key={each} value={each} />
          ))}
        </datalist>
      )}
    </>
  );
}

export function FileInput({ value, onChange, label, description, required }: InputProps) {
  const id = useId();
  // Other fields may be filled in while the file is on its way.
  const latest = useRef(onChange);
  useEffect(() => {
    latest.current = onChange;
  });
  const sending = useMutation({
    mutationKey: ["upload"],
    mutationFn: upload,
    onSuccess: (stored) => latest.current(stored),
  });
  return (
    <Input.Wrapper {...{ id, label, description, required }} error={sending.error?.message}>
      {isArtifact(value) ? (
        <div className="file chosen">
          <FileCheck size={20} aria-hidden />
          <span>
            <strong>{value.name}</strong>
            <small>{bytes(value.size)}</small>
          </span>
          <CloseButton aria-label={t("Remove")} onClick={() => onChange(undefined)} />
        </div>
      ) : (
        <div className="drop">
          {sending.isPending ? <Loader size={18} /> : <Upload size={18} aria-hidden />}
          {sending.isPending ? t("Uploading…") : t("Drop a file here, or choose one")}
          <input
            id={id}
            type="file"
            required={required}
            onChange={({ target }) => {
              if (target.files?.[0]) sending.mutate(target.files[0]);
              target.value = "";
            }}
          />
        </div>
      )}
    </Input.Wrapper>
  );
}
