"""`--realtime`, with a method that is slower than its source."""

import json
import threading

import pytest
from ffmpeg_helpers import make_clip, read_timestamps
from helpers import assert_command_fails, curve_plugin, install, run_shell

from lle_cli.video.threads import read_newest

pytestmark = pytest.mark.usefixtures("working_directory")


def test_late_frames_are_dropped_and_counted_and_the_last_keeps_its_time(monkeypatch):
    install(
        monkeypatch,
        "slow",
        "curve.slow = slow",
        slow=curve_plugin("return time.sleep(0.5) or image / 2"),
    )
    make_clip("in.y4m")
    done = run_shell("lle curve slow <(cat in.y4m) --realtime -o out.mkv --json")
    source_times, output_times = read_timestamps("in.y4m"), read_timestamps("out.mkv")
    dropped_count = len(source_times) - len(output_times)
    assert dropped_count > 0
    assert output_times[-1] == pytest.approx(source_times[-1])
    (omission,) = json.loads(done.out)["omitted"]
    assert omission.startswith(f"{dropped_count} of its {len(source_times)} frames")
    assert omission in done.err


def test_a_file_is_refused():
    make_clip("in.mp4")
    assert_command_fails("lle curve gamma --realtime in.mp4 -o out.mp4", 2, "--realtime", "pipe")


def test_a_reader_that_keeps_up_gets_every_item_and_then_the_error():
    is_requested = threading.Semaphore(1)

    def generate_items():
        for item in range(5):
            is_requested.acquire()
            yield item
        raise ValueError("damaged")

    items = []
    with pytest.raises(ValueError, match="damaged"):
        for item in read_newest(generate_items()):
            items.append(item)
            is_requested.release()
    assert items == list(range(5))
