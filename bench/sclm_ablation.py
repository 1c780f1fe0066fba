"""Train SCLM with each design option varied in turn, and compare on validation data."""

from functools import cache

from harness import DATA, WORK, print_header, print_row

from lle_cli.training import trainer
from lle_plugins.net.sclm import lle_method

trainer.load_corpus = cache(trainer.load_corpus)
LOL = DATA / "lol" / "train"
PAIRS = {"low": LOL / "low", "high": LOL / "high", "scenes": LOL / "scenes.csv"}
MIXED = {**PAIRS, "photos": (DATA / "photos",), "simulated": 0.7, "most_stops": 4.5, "lit": 0.1}
SIMULATED = {**MIXED, "simulated": 1, "lit": 0}

BASE = {"topology": "diverse", "activation": "residual", "adaptation": "median", "pool": 3}
CHANGES = {
    "topology": ["asymmetric", "triple", "plain"],
    "adaptation": ["none", "min-max", "sigmoid"],
    "pool": [0, 1, 7],
    "activation": ["sigmoid", "clamp"],
    "luma": ["video"],
}
RUNS = {
    "base": ({}, MIXED),
    "base, another seed": ({}, {**MIXED, "seed": 1}),
    **{f"--{name} {v}": ({name: v}, MIXED) for name, values in CHANGES.items() for v in values},
    "simulated only, 0.7 to 4.5 stops": ({}, SIMULATED),
    "simulated only, 2 stops": ({}, {**SIMULATED, "least_stops": 2, "most_stops": 2}),
}

print_header("Run", "Validation L1", "Pairs, dB", "Darkened photos, dB", "Well lit, dB")
for title, (options, data) in RUNS.items():
    report = trainer.train(lle_method(), BASE | options, output=WORK / "sclm", steps=800, **data)
    error = f"{report['error']:.4f}" if data.get("simulated") != 1 else "-"
    print_row(
        title, error, *(report[f"psnr_{name}"] for name in ("pairs", "darkened", "untouched"))
    )
