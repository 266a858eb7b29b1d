/** Forms made from a JSON Schema: a run's input, a task's form, and every panel of the designer. */

import { ActionIcon, Button, Checkbox, Chip, Group, Input, NativeSelect, TagsInput } from "@mantine/core";
import { Plus, Trash2 } from "lucide-react";
import { createContext, lazy, Suspense, use } from "react";
import { known, t } from "../language";
import { Fold } from "../parts/States";
import { type Data, isData, type Schema } from "../types";
import { label as worded } from "../wording";
import { FileInput, type InputProps, ScalarInput } from "./Inputs";
import { grouped, type Kind, kindOf, listed, resolve, variantOf } from "./schema";

const DataInput = lazy(() => import("./DataInput"));

/** The schema that references point into, and the values to suggest for a field of a given name. */
export const Form = createContext<{ root?: Schema; hints?: Record<string, string[]> }>({});

interface Props {
  schema: Schema;
  value: unknown;
  /** Undefined leaves the field out. */
  onChange: (value: unknown) => void;
}

/** What the form shows is what it sends: a box that is not ticked is false, and a default is filled in. */
export function withDefaults(schema: Schema, value: unknown) {
  if (!schema.properties) return value ?? {};
  const implied = Object.entries(schema.properties).flatMap(([name, each]) => {
    const shown =
      each.default ?? (each.type === "boolean" && schema.required?.includes(name) ? false : undefined);
    return shown === undefined ? [] : [[name, shown]];
  });
  return { ...Object.fromEntries(implied), ...grouped(schema, value) };
}

export function changed(data: Data, name: string, value: unknown): Data {
  const { [name]: _, ...rest } = data;
  return value === undefined ? rest : { ...data, [name]: value };
}

/** The properties of an object, or `only` some, in that order. */
export function Fields({ schema, value, onChange, only }: Props & { only?: string[] }) {
  const form = use(Form);
  const data = grouped(schema, value);
  if (!schema.properties)
    return <Field name="input" schema={{ type: "object" }} value={value} onChange={onChange} />;
  return (
    <Form value={{ root: schema, ...form }}>
      {(only ?? Object.keys(schema.properties)).map((name) => (
        <Field
          key={name}
          name={name}
          schema={schema.properties?.[name] ?? {}}
          required={schema.required?.includes(name)}
          value={data[name]}
          onChange={(member) => onChange(changed(data, name, member))}
        />
      ))}
    </Form>
  );
}

export function Field({ name, required, ...props }: Props & { name: string; required?: boolean }) {
  const { root = {}, hints } = use(Form);
  const schema = resolve(props.schema, root);
  const kind = fitting(kindOf(schema, root), props.value);
  // A title that only repeats the name in capitals is a generator's.
  const own =
    schema.title &&
    schema.title.replace(/\W/g, "").toLowerCase() !== name.replace(/[\W_]/g, "").toLowerCase();
  const label = own ? known(String(schema.title)) : worded(name);
  const description = schema.description && known(String(schema.description));
  const input = {
    ...props,
    schema,
    label,
    description,
    required: required && schema.default == null,
    hints: hints?.[name],
  };
  return (
    <div data-field={name} data-kind={kind}>
      <Control kind={kind} {...input} />
    </div>
  );
}

/** A value in another shape than the schema's is edited as plain data, so that nothing of it is hidden. */
function fitting(kind: Kind, value: unknown): Kind {
  const nested = (each: unknown) => typeof each === "object" && each !== null;
  if (["choice", "switch", "number", "text"].includes(kind) && nested(value)) return "data";
  if ((kind === "words" || kind === "set") && listed(value).some(nested)) return "data";
  return (kind === "list" && isData(value)) || (kind === "group" && Array.isArray(value)) ? "data" : kind;
}

function Control({ kind, ...input }: InputProps & { kind: Kind }) {
  const { root = {} } = use(Form);
  const { schema, value, onChange, hints, ...wrapper } = input;
  const setList = (items: unknown[]) => onChange(items.length ? items : undefined);
  switch (kind) {
    case "file":
      return <FileInput {...input} />;
    case "text":
    case "number":
      return <ScalarInput {...input} />;
    case "choice":
      return <Choice {...input} />;
    case "switch":
      return (
        <Checkbox
          {...wrapper}
          required={false}
          checked={Boolean(value ?? schema.default)}
          onChange={(event) => onChange(event.target.checked)}
        />
      );
    case "words":
      return (
        <TagsInput
          {...wrapper}
          required={wrapper.required && !value}
          data={hints}
          splitChars={[]}
          placeholder={t("Type, then press Enter")}
          value={listed(value).map(String)}
          onChange={setList}
        />
      );
    case "set": {
      const options = resolve(schema.items ?? {}, root).enum ?? [];
      const pick = (texts: string[]) =>
        setList(texts.map((text) => options.find((each) => String(each) === text) ?? text));
      return (
        <Input.Wrapper {...wrapper} labelElement="div">
          <Chip.Group multiple value={listed(value).map(String)} onChange={pick}>
            <Group gap={6} mt={4}>
              {options.map(String).map((option) => (
                <Chip key={option} value={option} size="xs" variant="light">
                  {option}
                </Chip>
              ))}
            </Group>
          </Chip.Group>
        </Input.Wrapper>
      );
    }
    case "list":
      return <List {...input} onChange={(items) => setList(items as unknown[])} />;
    case "group":
      return (
        <Fold title={wrapper.label} open={value !== undefined || wrapper.required} className="group">
          <Fields
            schema={schema}
            value={value}
            onChange={(next) => onChange(Object.keys(next as Data).length ? next : undefined)}
          />
        </Fold>
      );
    case "variant":
      return <Variant {...input} />;
    default:
      return (
        <Suspense>
          <DataInput {...input} textual={kind === "any"} />
        </Suspense>
      );
  }
}

function Choice({ schema, value, onChange, hints: _, ...wrapper }: InputProps) {
  const options = [...new Set([...(schema.enum ?? [schema.const]), value])].filter((each) => each != null);
  const unset = schema.default == null ? "" : t("Default: {value}", { value: schema.default });
  return (
    <NativeSelect
      {...wrapper}
      data={[{ value: "", label: unset }, ...options.map(String)]}
      value={String(value ?? "")}
      onChange={(event) => onChange(options.find((each) => String(each) === event.target.value))}
    />
  );
}

function Variant({ schema, value, onChange }: Props) {
  const { root = {} } = use(Form);
  const { propertyName: tag = "type", mapping = {} } = schema.discriminator ?? {};
  const type = isData(value) ? value[tag] : undefined;
  const chosen = variantOf(schema, root, type);
  const others = Object.keys(chosen.properties ?? {}).filter((name) => name !== tag);
  return (
    <>
      <Field
        name={tag}
        required
        schema={{ enum: Object.keys(mapping) }}
        value={type}
        onChange={(next) => onChange({ [tag]: next })}
      />
      {chosen.properties && <Fields schema={chosen} only={others} value={value} onChange={onChange} />}
    </>
  );
}

function List({ schema, value, onChange, hints: _, ...wrapper }: InputProps) {
  const { root = {} } = use(Form);
  const items = listed(value);
  const item = resolve(schema.items ?? {}, root);
  const kind = kindOf(item, root);
  const Item = kind === "group" ? Fields : kind === "variant" ? Variant : undefined;
  return (
    <Input.Wrapper {...wrapper} labelElement="div">
      {items.map((each, index) => {
        const props = {
          schema: item,
          value: each ?? undefined,
          onChange: (next: unknown) => onChange(items.with(index, next ?? null)),
        };
        return (
          // biome-ignore lint/suspicious/noArrayIndexKey: an entry has no identity but its place.
          <div className="entry form" key={index}>
            <ActionIcon
              variant="subtle"
              color="gray"
              size="sm"
              aria-label={t("Remove")}
              onClick={() => onChange(items.toSpliced(index, 1))}
            >
              <Trash2 size={14} />
            </ActionIcon>
            {Item ? <Item {...props} /> : <Field name={String(index + 1)} {...props} />}
          </div>
        );
      })}
      <Button
        display="block"
        variant="subtle"
        size="compact-xs"
        leftSection={<Plus size={13} />}
        onClick={() => onChange([...items, Item ? {} : null])}
      >
        {t("Add")}
      </Button>
    </Input.Wrapper>
  );
}
