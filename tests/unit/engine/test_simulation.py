import pytest

from hyperframes.engine.core.machine import Machine
from tests.unit.engine.simulation import Simulation, stable

SEEDS = [
    pytest.param(range(80), id="quick"),
    pytest.param(range(80, 4000), id="long", marks=[pytest.mark.long, pytest.mark.timeout(1800)]),
]


def for_each_seed(seeds, check):
    for seed in seeds:
        try:
            check(seed)
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise


@pytest.mark.parametrize("seeds", SEEDS)
def test_every_run_ends_and_keeps_the_guarantees_at_each_step(seeds):
    endings = set()
    for_each_seed(seeds, lambda seed: endings.add(Simulation(seed, tame=False, rough=True).finish().status))
    assert endings == {"COMPLETED", "FAILED", "TERMINATED"}


@pytest.mark.parametrize("seeds", SEEDS)
def test_crashes_duplicates_and_lost_commits_do_not_change_the_result(seeds):
    def compare(seed):
        calm, rough = (Simulation(seed, tame=True, rough=rough).finish() for rough in (False, True))
        assert stable(rough.output) == stable(calm.output)

    for_each_seed(seeds[::4], compare)


def test_the_simulation_notices_an_outbox_that_is_never_looked_at_again(monkeypatch):
    def send(self, name, entry, *, again=False):
        self.effects.sends[name] = entry, again

    monkeypatch.setattr(Machine, "send", send)
    with pytest.raises(AssertionError, match="would be forgotten"):
        for_each_seed(range(20), lambda seed: Simulation(seed, tame=True, rough=True).finish())
