"""A control for the search: high-power fields at random places on the tissue."""

import numpy as np

from slideseek.tasks.agents.records import Decision, Task
from slideseek.tasks.agents.review import Review
from slideseek.tasks.slides.sampling import tissue_points


class RandomSupervisor:
    def decide(self, review: Review) -> Decision:
        chart = review.chart
        draw = tissue_points(chart.grid, np.random.default_rng([len(review.rounds), *chart.regions[0].box]))
        tasks = [Task(box=chart.field_box(*draw(), 20), magnification=20) for _ in range(review.fields_left)]
        return Decision(reasoning="Fields are drawn at random, as a control.", tasks=tasks)
