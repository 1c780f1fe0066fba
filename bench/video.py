"""`enhance` on 1080p video beside FFmpeg's filters, with the same encoder settings, and its memory.

`python bench/video.py SCALE` multiplies the lengths of the clips.
"""

import sys

from harness import DATA, print_header, print_row, time_command

SCALE = float(sys.argv[1]) if sys.argv[1:] else 1
SOURCE = DATA / "video" / "dark" / "garden-1080p.mp4"
FFMPEG = "ffmpeg -v error -y"
X264 = "-c:v libx264 -preset veryfast -crf 18"

print_header("1080p", "Frames", "Frames a second", "Times FFmpeg's time", "Peak MB")
for frames, filters, options in (
    (30, "bm3d=sigma=10,eq=gamma=2", "enhance"),
    (150, "hqdn3d,eq=gamma=2", "enhance --denoise 0"),
    (150, "hqdn3d,eq=gamma=2", "curve gamma"),
):
    frames = max(round(frames * SCALE), 2)
    time_command(f"{FFMPEG} -i {SOURCE} -frames:v {frames} {X264} in.mp4")
    peer = time_command(f"{FFMPEG} -i in.mp4 -vf {filters} {X264} peer.mp4")
    ours = time_command(f"lle {options} in.mp4 -o out.mp4")
    for name, (seconds, megabytes) in ((f"FFmpeg {filters}", peer), (f"lle {options}", ours)):
        print_row(name, frames, frames / seconds, seconds / peer.seconds, round(megabytes))

print_header("Minutes at 160×90 and 2 frames a second, with sound", "Peak MB")
time_command(f"{FFMPEG} -i {SOURCE} -f lavfi -i sine=r=8000 -t 5 -vf fps=2,scale=160:90 piece.mp4")
for minutes in (3 * SCALE, 30 * SCALE):
    time_command(f"{FFMPEG} -stream_loop -1 -i piece.mp4 -t {60 * minutes} -c copy long.mp4")
    print_row(f"{minutes:g}", round(time_command("lle curve gamma long.mp4 -o out.mp4").megabytes))
