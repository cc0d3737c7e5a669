import pytest

from orchestrator.config import ArmConfig, JobConfig
from orchestrator.plan import Planner
from trainers.models.scripts import MULTILINGUAL


@pytest.mark.parametrize(
    ("word", "chosen", "backbone"),
    [("карта", {}, MULTILINGUAL), ("card", {}, None), ("карта", {"backbone": "mine"}, "mine")],
)
def test_text_in_another_script_gets_the_multilingual_encoder(word, chosen, backbone, tmp_path):
    rows = [f"{word} {number},intent {number % 2}" for number in range(40)]
    (tmp_path / "bank.csv").write_text("\n".join(["text,intent", *rows]), "utf-8")
    planner = Planner(JobConfig.parse({"data": [str(tmp_path / "bank.csv")], "set": chosen}))
    [arm] = planner.arms([ArmConfig(method="ple")])
    assert arm.settings.get("backbone") == backbone
