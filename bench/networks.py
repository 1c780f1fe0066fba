"""Time JPEG-to-JPEG processes: networks against eager torch, and `enhance` against baselines."""

import sys

import torch
from harness import (
    WORK,
    get_peer_command,
    make_photo,
    print_header,
    print_row,
    time_command,
    time_commands,
)

from lle_cli.networks.weights import read_tensors, write_tensors
from lle_plugins.net.retinexformer.model import Retinexformer
from lle_weights import FOLDER

torch.save(Retinexformer(width=40).state_dict(), WORK / "full-width.pth")
CASES = [
    *((name, "default", "12mp", 3) for name in ("sclm", "sci", "zero-dce-pp")),
    ("retinexformer", "full-width.pth", "1080p", 1),
]

print_header("Network", "Weights", "Size", "Seconds", "MB", "Eager torch, s", "MB", "Ratio")
for name, weights, size, rounds in CASES:
    source = make_photo(size, "jpg")
    commands = {
        "lle": f"LLE_CACHE=cache lle net {name} --weights {weights} {source} -o out.jpg",
        "eager": f"{get_peer_command('eager.py')} {name} {weights} eager.jpg {source}",
    }
    if weights != "default":
        time_command(commands["lle"])  # The first call exports.
    lle_timing, eager = time_commands(commands, rounds).values()
    figures = lle_timing.seconds, round(lle_timing.megabytes), eager.seconds, round(eager.megabytes)
    print_row(name, weights, size, *figures, eager.seconds / lle_timing.seconds)

print_header("Command", "Seconds")
tensors, record = read_tensors(FOLDER / "sclm" / "default.safetensors")
record["options"]["pool"] = 2  # Weights of the shipped shape would need no export.
write_tensors(WORK / "mine", tensors, **record)
small, large = make_photo("1080p", "jpg"), make_photo("12mp", "jpg")
custom_weights_command = f"LLE_CACHE=cache lle net sclm --weights mine {small} -o out.jpg"
print_row(
    "sclm, weights of another shape, 1080p, first call",
    time_command(custom_weights_command).seconds,
)
opencv_script = get_peer_command("guided_opencv.py", contrib=True)
for title, timing in time_commands(
    {
        "sclm, weights of another shape, 1080p, later calls": custom_weights_command,
        "enhance, 1080p": f"lle enhance {small} -o out.jpg",
        "import torch": f"{sys.executable} -c 'import torch'",
        "enhance, 12 MP": f"lle enhance {large} -o out.jpg",
        "OpenCV guided script, 12 MP": f"{opencv_script} cv.jpg {large}",
    }
).items():
    print_row(title, timing.seconds)

parallel_command = (
    f"LLE_CACHE=cold LLE_THREADS=1 lle net sclm --weights mine {make_photo('small', 'jpg')}"
)
timing = time_command(
    f"mkdir parallel; seq 200 | xargs -P 200 -I % env {parallel_command} -o parallel/%.png"
)
results = [path.read_bytes() for path in (WORK / "parallel").iterdir()]
assert (len(results), len(set(results))) == (200, 1)
print_row("200 small calls at once on a cold export cache, all with one result", timing.seconds)
