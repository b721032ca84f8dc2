import numpy as np
import pytest
import yaml
from PIL import Image

from slideseek.configs.errors import InputError
from slideseek.data_catalog.synthetic import NORMAL, SOLID, draw_tissue
from slideseek.flows import pipeline
from slideseek.flows.launch import FailedItemsError
from slideseek.flows.tracking import store
from tests.support.slides import tissue_slide
from tests.support.tiny_models import make_parts

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("running_services")]


def test_stages_share_one_run_skip_when_done_and_a_weak_model_is_not_promoted(tmp_path):
    for number, kind in enumerate([NORMAL, SOLID] * 3):
        (tmp_path / "patches" / kind).mkdir(parents=True, exist_ok=True)
        Image.fromarray(draw_tissue(kind, 64, np.random.default_rng(number))).save(
            tmp_path / f"patches/{kind}/{number}.png"
        )
    tissue_slide(tmp_path / "a.tiff")
    stages = {
        "curate": {"sources": ["patches"]},
        "train": {"model": make_parts(tmp_path), "register_as": "pipeline-test"},
        "evaluate": {"benchmarks": ["patches"]},
        "screen": {"inputs": ["a.tiff"], "max_fields": 2},
    }

    def run(**changes):
        (tmp_path / "pipeline.yaml").write_text(yaml.safe_dump(stages | changes))
        return pipeline(tmp_path / "pipeline.yaml", tmp_path / "out")

    with pytest.raises(InputError, match="max_feilds"):
        run(screen={"inputs": ["a.tiff"], "max_feilds": 2})
    for slip in ({"screen": {"inputs": ["typo"]}}, {"evaluate": {"benchmarks": ["typo"]}}):
        with pytest.raises(InputError, match="typo"):
            run(**slip)
    assert not (tmp_path / "out").exists()
    with pytest.raises(FailedItemsError, match="not promoted"):
        run()
    assert not (tmp_path / "out/screening").exists()
    summary = run(promote={"at_least": 0})
    assert (summary.training.was_up_to_date, summary.cohort.screened) == (True, 1)
    client, experiment = store()
    parent = client.search_runs([experiment], "run_name = 'pipeline'", order_by=["start_time DESC"])[0]
    children = client.search_runs([experiment], f"tags.mlflow.parentRunId = '{parent.info.run_id}'")
    assert {child.info.run_name for child in children} == {"curate", "train", "evaluate", "screen"}
    assert parent.data.tags["model"] == "models:/pipeline-test/1"
