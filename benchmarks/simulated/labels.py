"""A model that answers multiple-choice questions of which some have a wrong label."""

import numpy as np
import pandas as pd

LETTERS = np.array(list("ABCD"))


def mislabelled_study(seed, questions=1000, seeds=50, known=(0.9, 1.0), planted=0.05):
    """The rows, and the ids of the questions with a wrong label.

    On 95% of questions the model's chance of the true answer lies in `known`, and on the rest anywhere
    below that. Its mistakes favour one distractor, as real ones do, and 1% of its replies are unparsed.
    """
    rng = np.random.default_rng(seed)
    chance = rng.uniform(*known, questions)
    hard = rng.choice(questions, questions // 20, replace=False)
    chance[hard] = rng.uniform(0, known[0], len(hard))
    truth = rng.integers(4, size=questions)
    spoilt = rng.choice(questions, round(planted * questions), replace=False)
    gold = truth.copy()
    gold[spoilt] = (truth[spoilt] + rng.integers(1, 4, len(spoilt))) % 4

    shares = np.column_stack([chance, (1 - chance)[:, None] * rng.dirichlet([0.5] * 3, questions)])
    away = (rng.random((questions, seeds, 1)) > shares.cumsum(axis=1)[:, None, :3]).sum(axis=2)
    answers = (truth[:, None] + away) % 4
    parsed = rng.random(answers.shape) > 0.01
    rows = pd.DataFrame(
        {
            "model": "model",
            "question_id": np.repeat([f"q{index}" for index in range(questions)], seeds),
            "seed": np.tile(np.arange(seeds), questions),
            "answer": np.where(parsed, LETTERS[answers], None).ravel(),
            "target": np.repeat(LETTERS[gold], seeds),
            "score": (parsed & (answers == gold[:, None])).ravel().astype(float),
        }
    )
    return rows, {f"q{index}" for index in spoilt}
