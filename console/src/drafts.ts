import { useCallback, useState } from "react";
import { useMe } from "./api";

export const draftKey = (user: string, name: string) => `hf.draft.1.${JSON.stringify([user, name])}`;

/** State that outlives a reload, until it is set to undefined. Give its component a `key` of the same name. */
export function useDraft<T>(name: string) {
  const key = draftKey(useMe().id, name);
  const [value, setValue] = useState<T | undefined>(
    () => JSON.parse(localStorage.getItem(key) ?? "null") ?? undefined,
  );
  const keep = useCallback(
    (next: T | undefined) => {
      setValue(next);
      if (next === undefined) localStorage.removeItem(key);
      else localStorage.setItem(key, JSON.stringify(next));
    },
    [key],
  );
  return [value, keep] as const;
}
