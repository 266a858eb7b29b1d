import pytest

from hyperframes.agents.report.inputs import Finance
from hyperframes.agents.report.written import unfounded
from hyperframes.protocol.project import load_project
from hyperframes.sdk.watch import read_files
from tests.projects import write_project
from tests.unit.report.summaries import campaign

FINANCE = Finance.model_validate(campaign()["finance"])


@pytest.mark.parametrize(
    "text",
    [
        "PROMO-2024-SUMMER spent £5,499,500.25 in 3 transactions, for an ROI of 45.47%.",
        "Spend was about £5.5 million (5.50m), 91.7% of the £6 million budget, and revenue was 8000000.",
        "From 2024-09-02 to 30 September 2024, or September 2, 2024 on; Sundgård came to -£500.05.",
        "2024年9月支出约550万英镑，投资回报率为45.5％，十分理想。",
        "Larkfield Media may be the one to watch in 2024.",
    ],
)
def test_the_figures_may_be_rounded_scaled_and_dated(text):
    assert unfounded(text, FINANCE) == []


@pytest.mark.parametrize(
    "text",
    [
        "Spend was £5,499,500.26.",
        "Spend was £5.4 million.",
        "Spend was £5.5 billion.",
        "Spend was £2 million.",
        "ROI was 54.5%.",
        "ROI was -45.5%.",
        "ROI was 300%.",
        "Sundgård came to £500.05.",
        "It ended on 29 September 2024.",
        "It ended in 2025.",
        "Spend was seven million.",
        "Revenue doubled.",
        "支出约七百万。",
        "支出为７７７元。",
    ],
)
def test_any_other_number_is_caught(text):
    assert unfounded(text, FINANCE)


def test_a_loss_may_not_be_told_as_a_gain():
    losing = FINANCE.model_copy(update={"roi": -0.9672})
    assert (unfounded("ROI was 96.7%.", losing), unfounded("ROI was −96.7%.", losing)) == (["96.7%"], [])


def test_the_step_exists_only_with_a_default_model(tmp_path):
    def steps():
        return [
            step.id for step in load_project(read_files(tmp_path)).workflows["campaign-report"].activities
        ]

    assert steps()[:2] == ["finance", "report"]
    write_project(tmp_path, {"agents.yaml": "agents: {llm-agent: {default_model: openai/m}}"})
    assert steps()[:3] == ["finance", "summary", "report"]
