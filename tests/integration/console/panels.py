"""Filling in a generated form, with a value for every field that its schema has."""

from itertools import count, cycle

# Each would come back as something else if it were written into YAML carelessly.
AWKWARD = ("010", "1_000", "true", "a: b # c", "${input.n}", "- 中文", "null")
DATA = {"n": 1.5, "day": "2024-06-01", "on": [True, None, "010", "7"]}
WRITTEN = 'n: 1.5\nday: 2024-06-01\non:\n  - true\n  - null\n  - 010\n  - "7"'

_UNFOLD = """async (panel) => {
    for (let closed; (closed = panel.querySelector("details:not([open]) > summary")); ) {
        closed.click();
        while (!closed.nextSibling) await new Promise((done) => setTimeout(done));
    }
}"""
_DEPTH = "(place) => document.evaluate('count(ancestor-or-self::*[@data-field])', place).numberValue"
_SHOWN = """(panel) => [...panel.querySelectorAll("[data-field]")].map((field) => [
    field.dataset.field,
    field.dataset.kind === "words" ? field.innerText : [...field.querySelectorAll("input, select, textarea")]
        .filter((input) => input.closest("[data-field]") === field)
        .map((input) => (input.type === "checkbox" ? input.checked : input.value)),
])"""


class Panel:
    def __init__(self, root, schema):
        self.root, self.definitions = root, schema["$defs"]
        self.texts, self.numbers = cycle(AWKWARD), count(1)

    def shown(self):
        self.root.evaluate(_UNFOLD)
        return self.root.evaluate(_SHOWN)

    def names(self):
        """Of the fields that are in no group."""
        self.root.evaluate(_UNFOLD)
        outermost = self.root.locator("[data-field]:not([data-field] *)")
        return set(outermost.evaluate_all("(fields) => fields.map((field) => field.dataset.field)"))

    def fill(self, fields, within=None):
        """Gives the values that it has entered."""
        place = within or self.root
        place.evaluate(_UNFOLD)
        # A group within may have a field of the same name.
        own = f"count(ancestor::*[@data-field])={place.evaluate(_DEPTH)}"
        return {
            name: self._enter(
                place.locator(f"xpath=.//*[@data-field='{name}'][{own}]"), self._resolved(schema)
            )
            for name, schema in fields.items()
        }

    def _resolved(self, schema):
        choices = [each for each in schema.get("anyOf", ()) if each.get("type") != "null"]
        if "$ref" in schema:
            return self.definitions[schema["$ref"].rpartition("/")[2]]
        typed = [each for each in choices if each.get("type") in ("array", "string")]
        return self._resolved((typed or choices)[0]) if choices else schema

    def _enter(self, field, schema):
        kinds = schema.get("type", [])
        if "properties" in schema:
            return self.fill(schema["properties"], field)
        if "enum" in schema:
            field.locator("select").select_option(schema["enum"][-1])
            return schema["enum"][-1]
        if kinds == "array":
            return self._enter_list(field, self._resolved(schema["items"]))
        control = field.locator("input, textarea")
        if kinds == "boolean":
            control.click()
            return control.is_checked()
        if kinds in ("integer", "number") or "string" in kinds:
            numeric = kinds in ("integer", "number")
            value = next(self.numbers) if numeric else next(self.texts)
            control.fill(str(value))
            return value
        if kinds != "object":
            field.get_by_role("button", name="Write as data").click()
        control.fill(WRITTEN)
        return DATA

    def _enter_list(self, field, item):
        if "enum" in item:
            field.get_by_text(item["enum"][-1], exact=True).click()
            return item["enum"][-1:]
        if item.get("type") == "string":
            control = field.locator("input:not([type=hidden])")
            control.fill(text := next(self.texts))
            control.press("Enter")
            control.blur()
            return [text]
        entries = []
        for tag, reference in item.get("discriminator", {}).get("mapping", {None: None}).items():
            field.get_by_role("button", name="Add").last.click()
            entry = field.locator(".entry").nth(len(entries))
            fields = dict(self._resolved({"$ref": reference})["properties"] if tag else item["properties"])
            if tag:
                entry.locator("[data-field=type] select").select_option(tag)
                del fields["type"]
            entries.append(self.fill(fields, entry) | ({"type": tag} if tag else {}))
        return entries
