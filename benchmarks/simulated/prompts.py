"""Models that answer under several prompt formats, with effects that are known."""

from functools import cache
from itertools import islice

import numpy as np
import pandas as pd

from coupled.tasks.design import balanced_cells

AXES = {
    "template": tuple(f"t{index}" for index in range(8)),
    "enumerator": ("capitals", "lowercase", "numbers", "roman", "keyboard", "greek"),
    "separator": ("newline", "space", "comma", "semicolon"),
    "order": ("source", "reversed", "shortest", "alphabetical"),
}
RARE_WORSE = {"enumerator": (1, 1, 1, -1, -1, -1)}  # a step for each value, to be scaled by `size`


@cache
def sample_formats(count, seed=0):
    cells = islice(balanced_cells([len(values) for values in AXES.values()], seed), count)
    return pd.DataFrame(cells, columns=list(AXES))


def format_study(seed, formats, questions=200, models=None, planted=None, quirks=0.0, seeds=1):
    """The rows, and each model's true score under each of `formats` (the axes' values, as integers).

    `models` maps a name to its mean score and the size of the `planted` steps for it. `quirks` is the
    standard deviation of effects that single formats have, which belong to no axis. Each question also
    reacts to each axis in its own way, which moves no mean but makes related formats err together.
    """
    rng = np.random.default_rng(seed)
    steps = sum(
        (np.take(step, formats[axis]) for axis, step in (planted or {}).items()), np.zeros(len(formats))
    )
    own = rng.uniform(-0.15, 0.15, (questions, 1))
    for axis in formats:
        own = own + rng.uniform(-0.2, 0.2, (questions, len(AXES[axis])))[:, formats[axis]] / formats.shape[1]
    luck = rng.random((questions, 1, seeds))
    index = pd.MultiIndex.from_product([range(questions), range(len(formats)), range(seeds)])
    question, column, repeat = index.codes
    shared = pd.DataFrame({"question_id": question, "format": column, "seed": repeat})
    shared = shared.astype({"question_id": "str", "format": "str"}).assign(dataset="simulated")
    for axis in formats:
        shared[f"prompt.{axis}"] = pd.Categorical.from_codes(formats[axis].to_numpy()[column], AXES[axis])

    frames, truth = [], {}
    for model, (mean, size) in (models or {"model": (0.5, 0.0)}).items():
        truth[model] = mean + size * steps + quirks * rng.uniform(-1, 1, len(formats)) * 3**0.5
        # Coupled noise: half of the draws are shared with the other formats and models.
        draws = np.where(
            rng.random((questions, len(formats), seeds)) < 0.5,
            luck,
            rng.random((questions, len(formats), seeds)),
        )
        right = (draws < (truth[model] + own)[:, :, None]).ravel()
        answer = np.where(right, "A", rng.choice(list("BCD"), len(right)))
        frames.append(shared.assign(model=model, score=right.astype(float), answer=answer))
    return pd.concat(frames, ignore_index=True), truth
