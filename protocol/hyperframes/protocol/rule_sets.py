"""Finding the rules that could fire on a frame, without trying the others."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable

from hyperframes.protocol.expressions import Path, Pin, equality_key
from hyperframes.protocol.rules import Rule, RuleScope

_STEADY_ROOTS = ("input", "user", "frame")
"""Metadata changes as rules fire, and the anchor with each rule's time zone."""
_WORTH_A_LOOK_UP = 4


class Matching:
    """The rules whose `match` covers one kind of frame, filed by the value that each wants at some path."""

    def __init__(self, rules: list[Rule]) -> None:
        self.rules = rules
        self._unfiled: list[int] = []
        self._filed: dict[tuple[str | int, ...], tuple[Path, dict[Hashable, list[int]]]] = {}
        pins = [_steady_pins(rule) for rule in rules]
        on_path = Counter(pin.path.steps for each in pins for pin in each)
        on_value = Counter((pin.path.steps, key) for each in pins for pin in each for key in pin.keys)

        def rivals(pin: Pin) -> int:
            return sum(on_value[pin.path.steps, key] for key in pin.keys)

        for number, each in enumerate(pins):
            if shared := [pin for pin in each if on_path[pin.path.steps] >= _WORTH_A_LOOK_UP]:
                path, keys = min(shared, key=rivals)
                _, by_key = self._filed.setdefault(path.steps, (path, defaultdict(list)))
                for key in keys:
                    by_key[key].append(number)
            else:
                self._unfiled.append(number)

    def candidates(self, scope: RuleScope) -> list[Rule]:
        """In their order. No other rule's condition holds."""
        if not self._filed:
            return self.rules
        numbers = self._unfiled.copy()
        for path, by_key in self._filed.values():
            numbers += by_key.get(equality_key(path.find(scope)), ())
        return [self.rules[number] for number in sorted(numbers)]


def _steady_pins(rule: Rule) -> list[Pin]:
    return [pin for pin in rule.test.pins if pin.path.root in _STEADY_ROOTS] if rule.test else []


class RuleSet:
    """Rules in the order in which they apply."""

    def __init__(self, rules: Iterable[Rule]) -> None:
        self.rules = [rule for rule in rules if rule.enabled]
        self._matching: dict[tuple[str, str, str, str], Matching] = {}
        self._built: dict[tuple[str, ...], Matching] = {}

    def matching(self, kind: str, sender: str, receiver: str, skill: str) -> Matching:
        """Call it only with names that the contracts know, since each answer is kept."""
        key = kind, sender, receiver, skill
        if (found := self._matching.get(key)) is None:
            rules = [rule for rule in self.rules if rule.match.covers(*key)]
            names = tuple(rule.rule_id for rule in rules)
            found = self._matching[key] = self._built[names] = self._built.get(names) or Matching(rules)
        return found
