"""Segment Anything, through transformers."""

from functools import cache
from typing import Any

from slideseek.configs.drivers import DriverSettings
from slideseek.tasks.drivers.interface import View
from slideseek.tasks.slides.geometry import Plane


class SamDriver:
    local = True

    def __init__(self, settings: DriverSettings) -> None:
        self._name, self.features = settings.model or "facebook/sam-vit-base", {"segment": self._segment}

    def _segment(self, view: View) -> Plane:
        import torch

        processor, model = _load(self._name)
        inputs = processor(view.pixels, input_points=[[list(view.point or ())]], return_tensors="pt")
        with torch.inference_mode():
            output = model(
                **{name: inputs[name].to(model.device, model.dtype) for name in ("pixel_values", "input_points")}
            )
        masks = processor.post_process_masks(
            output.pred_masks.cpu(), inputs["original_sizes"], inputs["reshaped_input_sizes"]
        )
        best: Plane = masks[0][0, int(output.iou_scores.argmax())].numpy()
        return best


@cache
def _load(name: str) -> tuple[Any, Any]:
    from transformers import SamModel, SamProcessor

    from slideseek.models.pretrained import choose_device, load_strictly, loading

    with loading(name):
        return SamProcessor.from_pretrained(name), load_strictly(SamModel, name, device_map=choose_device(None)).eval()
