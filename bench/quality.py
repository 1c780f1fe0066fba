"""Scores of 8-bit results on data that nothing was trained on. Arguments are chains to score."""

import json
import subprocess
import sys
from statistics import fmean

from harness import CHAIN, DATA, WORK, print_header, print_row

from lle_cli.files.directories import index_images_by_stem
from lle_cli.training.corpus import load_corpus, read_scenes, split_corpus

CHAINS = [
    "enhance",
    *(f"net {name}" for name in ("retinexformer", "iat", "enlightengan", "retinexnet", "ruas")),
    *(f"net {name}" for name in ("mbllen", "sclm", "sci", "zero-dce", "zero-dce-pp")),
    f"net sci --weights {DATA}/checkpoints/sci/medium.pt",
    f"net zero-dce --weights {DATA}/checkpoints/zero-dce/Epoch99.pth",
    f"net iat --weights {DATA}/checkpoints/iat/best_Epoch_lol_v1.pth",
    f"net mbllen --weights {DATA}/checkpoints/mbllen/LOL_img_lowlight.h5",
    f"net ruas --weights {DATA}/checkpoints/ruas/lol.pt",
    f"net retinexnet --weights {DATA}/checkpoints/retinexnet-pytorch",
    CHAIN,
    "curve gamma --target 0.45",
    *(f"curve {name}" for name in ("he", "clahe", "bpdhe", "ldr", "exact")),
    "retinex lime --denoise",
    *(f"retinex {name}" for name in ("lime", "srie", "pie", "robust", "npe")),
    *(f"retinex {name}" for name in ("ssr", "msr", "msrcr", "msrcp", "homomorphic")),
]
LOL, SICE, TRAIN = DATA / "lol" / "test", DATA / "sice", DATA / "lol" / "train"


def score(chain, low, high, *options):
    """The record of `lle score` for each picture."""
    arguments = [
        "lle",
        "score",
        "psnr,ssim",
        low,
        "--ref",
        high,
        "--chain",
        chain,
        "--json",
        *options,
    ]
    done = subprocess.run(arguments, check=True, stdout=subprocess.PIPE)
    return [json.loads(line) for line in done.stdout.splitlines()]


def format_means(records):
    return f"{fmean(r['psnr'] for r in records):.2f} / {fmean(r['ssim'] for r in records):.3f}"


def link_subset(directory, examples):
    """A directory of links to those pictures of `directory` that are among the `examples`."""
    paths, links = index_images_by_stem(directory), WORK / directory.name
    for path in (paths[example.stem] for example in examples):
        link = links / path.relative_to(directory)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(path.resolve())
    return links


corpus = load_corpus(TRAIN / "low", TRAIN / "high", [DATA / "photos"])
held_out = split_corpus(corpus, 0.1, read_scenes(TRAIN / "scenes.csv"))[1]
well_lit = link_subset(DATA / "photos", held_out.photos[0])
chains = sys.argv[1:] or CHAINS

print_header("Chain", "LOL", "LOL, mean matched", "SICE", "Well lit, kept")
for chain in chains:
    lol = score(chain, LOL / "low", LOL / "high")
    matched = score(chain, LOL / "low", LOL / "high", "--match-mean")
    sice = score(chain, SICE / "low", SICE / "high")
    # A photo that is left exactly alone has an infinite PSNR, which JSON gives as null.
    kept = fmean(r["psnr"] is None or r["psnr"] >= 35 for r in score(chain, well_lit, well_lit))
    title = chain.replace(f"{DATA}/checkpoints/", "").replace("|", "\\|")
    print_row(f"`{title}`", *map(format_means, (lol, matched, sice)), f"{kept:.0%}")
