"""Files in the shape of DOVE_Lite, with its full grid of 3,822 formats or the start of it."""

from itertools import product
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

AXES = {
    "dimensions_4: instruction_phrasing_text": [
        f"These are questions with several options, in wording {n}.\n\n{{question}}\n{{choices}}\nAnswer:"
        for n in range(13)
    ],
    "dimensions_3: choices_order": [
        *("none", "shortest_to_longest", "longest_to_shortest", "alphabetical", "reverse_alphabetical"),
        *("correct_first", "correct_last"),
    ],
    "dimensions_2: separator": ["\\s", "\n", ", ", "; ", " | ", " OR ", " or "],
    "dimensions_1: enumerator": ["capitals", "lowercase", "numbers", "roman", "keyboard", "greek"],
}
LABELS = [*"ABCD", *"abcd", *"1234", "I", "II", "III", "IV", *"!@#$", *"αβγδ"]
GREEK_LOSS = 0.1


def write_lite(folder, models, subjects, questions=100, formats=3822):
    """A file for each model and subject, each one row group. `models` maps names to P(correct).

    Greek labels cost every model `GREEK_LOSS`, and nothing else matters. Gives the number of rows.
    """
    rng = np.random.default_rng(0)
    cells = np.array(list(product(*(range(len(values)) for values in AXES.values())))[:formats])
    question, cell = np.divmod(np.arange(questions * formats), formats)
    axes = {
        name: pa.array(values).take(cells[cell, place]) for place, (name, values) in enumerate(AXES.items())
    }
    template, enumerator = next(iter(axes.values())), cells[cell, -1]
    for number, subject in enumerate(subjects):
        ease = rng.uniform(-0.2, 0.2, questions)[question]
        texts = pa.array(
            [f" Question {n} of {subject}: " + "word " * (20 + n % 60) for n in range(questions)]
        )
        options = pa.array([f"option {k} of {subject} {n}" for n in range(questions) for k in range(4)])
        for model, chance in models.items():
            right = rng.random(len(cell)) < chance + ease - GREEK_LOSS * (enumerator == 5)
            picked = np.where(right, 0, rng.integers(1, 4, len(cell)))
            answer, gold = (
                pc.binary_join_element_wise(
                    pa.array(LABELS).take(4 * enumerator + k), options.take(4 * question + k), ". "
                )
                for k in (picked, 0)
            )
            columns = {
                "evaluation_id": pa.array(rng.integers(2**62, size=len(cell))).cast(pa.string()),
                "dataset": pa.repeat(f"mmlu.{subject}", len(cell)),
                "sample_index": number * questions + question,
                "model": pa.repeat(model, len(cell)),
                "quantization": pa.repeat("float16", len(cell)),
                **axes,
                "dimensions_5: shots": np.zeros(len(cell), dtype=int),
                "raw_input": pc.binary_join_element_wise(template, texts.take(question), ""),
                "generated_text": answer,
                "cumulative_logprob": -rng.random(len(cell)),
                "closest_answer": answer,
                "ground_truth": gold,
                "score": right.astype(float),
            }
            path = Path(folder, model.rpartition("/")[2], "en", "0_shot", f"mmlu.{subject}.parquet")
            path.parent.mkdir(parents=True, exist_ok=True)
            pq.write_table(pa.table(columns), path, row_group_size=len(cell))
    return len(models) * len(subjects) * len(cell)
