"""Batches with `lle run` and `--out-dir`: planning, workers, clusters and signals."""

import os
import select
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from helpers import (
    DATA,
    ROOT,
    UNPRIVILEGED,
    assert_command_fails,
    curve_plugin,
    install,
    load,
    make_test_image,
    needs_data,
    needs_linux,
    read_all_files,
    run_shell,
    save,
    wait_for,
)
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from lle_cli import chains

pytestmark = pytest.mark.usefixtures("working_directory")
CHAIN = "illum max-rgb | refine guided -r 4 | divide"
WEIGHTS = ROOT / "weights/lle_weights/sci/default.safetensors"


def list_files(directory):
    return sorted(str(p.relative_to(directory)) for p in Path(directory).rglob("*") if p.is_file())


@pytest.fixture
def image_names(working_directory):
    for number in range(8):
        save(f"shots/{number}.png", make_test_image(seed=number))
    return list_files("shots")


@pytest.mark.parametrize(
    ("chain", "pipe"),
    [
        (CHAIN, "lle illum max-rgb in.png | lle refine guided -r 4 | lle divide in.png"),
        (
            "lle illum luma|lle refine guided --guide -r 4|lle divide {} -g 1|lle curve gamma -g 2",
            "lle illum luma in.png | lle refine guided --guide in.png -r 4"
            "| lle divide in.png -g 1 --depth float | lle curve gamma -g 2",
        ),
        (
            "curve le -a 0.2 | illum mean-rgb | divide | net sci",
            "lle curve le -a 0.2 in.png --depth float -o le.tif; lle illum mean-rgb le.tif"
            "| lle divide le.tif | lle net sci",
        ),
    ],
)
def test_chain_equals_float_pipeline(chain, pipe):
    run_shell(
        f"lle run '{chain}' in.png --out-dir out --depth float; {pipe} --depth float > pipe.tif"
    )
    assert_array_equal(load("out/in.png.tif"), load("pipe.tif"))
    rounded = chains.apply(chain, np.round(load("in.png") * 255).astype(np.uint8))
    assert_allclose(rounded / 255, load("pipe.tif").clip(0, 1), atol=0.501 / 255)


def test_outputs_keep_relative_directory_and_format():
    names = ["IMG 1.JPG", "trip/été.png", "trip/deep/-x.webp"]
    for name in names:
        save(f"in/{name}", make_test_image())
    Image.open("in.png").save("in/old.gif")
    run_shell("echo x | tee 'in/IMG 1.xmp' in/._hidden.JPG in/Thumbs.db; ln -s .. in/trip/loop")

    assert "4 written" in run_shell("lle curve gamma in --out-dir in/bright").err
    assert "4 skipped" in run_shell("lle curve gamma in --out-dir in/bright --skip-existing").err

    assert list_files("in/bright") == sorted([*names, "IMG 1.xmp", "old.gif.png"])
    assert [Image.open(f"in/bright/{name}").format for name in names] == ["JPEG", "PNG", "WEBP"]


@needs_data
def test_read_only_formats_get_an_appended_extension():
    run_shell(f"lle curve le -a 0 {DATA}/raw/*.kdc {DATA}/formats/known/*.heic --out-dir out")
    assert list_files("out") == ["kodak-dc50.kdc.tif", "o6_p3_10.heic.jpg"]


@pytest.mark.parametrize("separator", ["\\n", "\\r\\n", "\\0"])
def test_files_from_accepts_each_separator(separator):
    save("a/b c.png", make_test_image())
    run_shell(
        f"printf '%s{separator}' in.png 'a/b c.png' | "
        f"lle run '{CHAIN}' --files-from - --out-dir out --format jpg"
    )
    assert list_files("out") == ["b c.jpg", "in.jpg"]


def test_listed_files_with_equal_names_keep_relative_directories():
    names = ["1.png", "mon/0.png", "tue/0.png"]
    for seed, name in enumerate(names):
        save(f"shots/{name}", make_test_image(seed=seed))
    run_shell("echo rating > shots/tue/0.xmp; chmod 700 shots/tue")
    Path("picks").write_text(f"shots/1.png\nshots/../shots/mon/0.png\n{Path.cwd()}/shots/tue/0.png")

    run_shell("lle curve gamma -g 1 in.png --files-from picks --out-dir out -j 1")
    assert list_files("out") == ["1.png", "in.png", "mon/0.png", "tue/0.png", "tue/0.xmp"]
    assert all(np.array_equal(load(f"out/{name}"), load(f"shots/{name}")) for name in names)
    assert Path("out/tue").stat().st_mode & 0o077 == 0
    assert_command_fails(
        "lle curve le --files-from picks --out-dir shots --overwrite", 2, "is an input too"
    )


@pytest.mark.parametrize(
    ("chain", "status", "text"),
    [
        ("illum max-rbg | divide", 2, "'illum max-rgb'"),
        ("illum luma | curve le", 2, "does not produce"),
        ("divide", 2, "no stage before"),
        ("illum luma | refine guided -r 0 | divide", 2, "--radius"),
        ("illum luma | | divide", 2, "empty"),
        ('curve "le', 2, "quotation"),
        ("curve le other.png", 2, "other.png"),
        ("curve le -o x.png", 2, "--output"),
        ("score psnr", 2, "score psnr"),
        ("net sci --map-out m.tif", 2, "--map-out"),
        ("net sci --weights absent", 1, "absent"),
        ("illum luma | divide absent.png", 1, "absent.png"),
    ],
)
def test_invalid_chain_fails_before_output_directory_is_created(chain, status, text):
    assert_command_fails(f"lle run '{chain}' in.png --out-dir out", status, text)
    assert not Path("out").exists()


def test_existing_output_requires_overwrite(image_names):
    before = Path("shots/0.png").read_bytes()
    run_shell("mkdir out other; echo old > out/0.png; cp in.png other/0.png; ln -s shots alias")
    assert_command_fails("lle curve le shots --out-dir out", 2, "out/0.png", "--overwrite")
    assert_command_fails("lle curve le shots --out-dir alias --overwrite", 2, "is an input")
    assert_command_fails("lle curve le shots other --out-dir new", 2, "shots/0.png", "other/0.png")
    assert (list_files("out"), Path("shots/0.png").read_bytes()) == (["0.png"], before)

    run_shell("lle curve le shots --out-dir out --overwrite")
    assert load("out/0.png").mean() > 0.4


@pytest.mark.parametrize(
    ("setup", "arguments"),
    [
        (
            "cp in.png out/0.png",
            "run 'illum luma | refine guided --guide out/0.png | divide' shots",
        ),
        ("ln -s ../in.png out/0.png", "run 'illum luma | divide in.png' shots"),
        ("ln in.png out/0.png", "denoise guided --light in.png shots"),
        ("echo shots/0.png > out/0.png", "curve le --files-from out/0.png"),
        ("echo shots/0.png > out/0.png", "curve le --files-from - < out/0.png"),
        (f"cp {WEIGHTS} out/0.png", "net sci --weights out/0.png shots"),
    ],
)
def test_batch_never_replaces_an_input(image_names, setup, arguments):
    run_shell(f"mkdir out; {setup}")
    before = read_all_files()
    assert_command_fails(
        f"lle {arguments} --out-dir out --overwrite", 2, "out/0.png", "is an input"
    )
    assert read_all_files() == before


@pytest.mark.parametrize("out_dir", ["shots/best", "alias"])
def test_output_directory_inside_input_is_not_overwritten(image_names, out_dir):
    run_shell("mkdir shots/best; cp in.png shots/best/1.png; ln -s shots/best alias")
    before = read_all_files()
    assert_command_fails(
        f"lle curve le shots --out-dir {out_dir} --overwrite", 2, "1.png", "original"
    )
    assert read_all_files() == before


def test_outputs_that_collide_through_symlinks_are_rejected(image_names):
    run_shell("mkdir out; echo old > out/0.png; ln -s 0.png out/1.png")
    assert_command_fails(
        "lle curve le shots --out-dir out --overwrite", 2, "shots/0.png", "shots/1.png"
    )


@pytest.mark.parametrize("names", [("a.png", "A.PNG"), ("\u00e9.png", "e\u0301.png")])
def test_output_names_collide_on_case_insensitive_file_system(names, monkeypatch):
    sources = [f"{number}/{name}" for number, name in enumerate(names)]
    for source in sources:
        save(source, make_test_image())
    if not Path("IN.PNG").exists():
        assert chains.run("curve le", sources, "both", jobs=1).written == 2

    def exists_ignoring_case(path):
        return os.path.exists(path.parent / path.name.lower())  # noqa: PTH110

    monkeypatch.setattr(Path, "exists", exists_ignoring_case)
    with pytest.raises(ValueError, match="would both be written"):
        chains.run("curve le", sources, "out", overwrite=True)


def test_unsupported_media_files_are_reported():
    others = ["a.psd", "b.EXR", "c.jp2", "d.MOV", "e.mp4"]
    run_shell(f"mkdir in; cd in; touch {' '.join(others)} a.xmp; cp ../in.png .; cp in.png scan")

    for command in ("lle curve le in --out-dir out", "lle score colour in"):
        stderr = run_shell(command).err
        assert all(f"in/{name}: is skipped" in stderr for name in [*others, "scan"]), stderr
        assert "a.xmp" not in stderr
    assert "0 written, 7 skipped" in run_shell("lle curve le in --out-dir out --skip-existing").err


def test_image_only_command_reports_skipped_video():
    run_shell("mkdir in; cp in.png in; echo YUV4MPEG2 W2 H2 > in/clip.y4m")
    assert "in/clip.y4m: is skipped: it is a video" in run_shell("lle score colour in").err


@pytest.mark.parametrize("command", ["curve le --out-dir out", "score colour --csv"])
def test_batch_continues_after_unreadable_directory_or_named_pipe(image_names, command):
    run_shell("mkfifo shots/1-pipe.png; mkdir -m 0 shots/2-locked")
    process = run_shell(f"{UNPRIVILEGED} timeout 60 lle {command} shots", 1)
    Path("shots/2-locked").rmdir()
    assert "1-pipe.png: is not a regular file" in process.err
    assert "2-locked: cannot be searched: Permission denied" in process.err
    assert list_files("out") == image_names or all(name in process.out for name in image_names)


def test_named_pipe_as_input_or_output_does_not_block_batch(image_names):
    run_shell("mkdir out; mkfifo shots/pipe.png out/0.png")
    stderr = run_shell("timeout 60 lle curve le shots/* --out-dir out --overwrite", 1).err
    assert all(text in stderr for text in ("shots/pipe.png", "out/0.png", "7 written", "2 failed"))


@needs_linux
def test_planning_100000_files_needs_under_15_mb():
    def measure_peak_bytes(count):
        Path(f"list{count}").write_text("".join(f"shots/IMG_{n:06}.png\n" for n in range(count)))
        # The last output exists, so the batch is fully planned and then rejected.
        run_shell(f"mkdir out{count}; touch out{count}/IMG_{count - 1:06}.png")
        script = (
            "import atexit; from lle_cli.__main__ import main; "
            "atexit.register(lambda: print(open('/proc/self/status').read())); main()"
        )
        arguments = f"curve le --files-from list{count} --out-dir out{count}"
        stderr = run_shell(f'{sys.executable} -c "{script}" {arguments}', 2).err
        return 1024 * int(stderr.partition("VmHWM:")[2].split()[0])

    # The database's caches take about 6 MB, and the list itself 2.
    assert measure_peak_bytes(100_000) - measure_peak_bytes(10) < 15e6


def test_batch_continues_after_invalid_file_or_worker_crash(image_names, monkeypatch):
    body = "return image if len(image) > 9 else os._exit(7)"
    install(monkeypatch, "brittle", "curve.brittle = brittle", brittle=curve_plugin(body))
    save("shots/2-crash.png", make_test_image(9, 9))
    Path("shots/4-cut.png").write_bytes(Path("in.png").read_bytes()[:500])

    process = run_shell("lle run 'curve brittle' shots absent.png --out-dir out -j 2", 1)

    assert list_files("out") == image_names
    assert all(
        text in process.err for text in ("2-crash.png", "4-cut.png", "absent.png", "3 failed")
    )


@pytest.fixture
def gate_file(working_directory, monkeypatch):
    """Install `curve slow`, which creates `go.PID` and blocks until the returned path exists."""
    gate = Path("go").resolve()
    body = (
        f"open('{gate}.%d' % os.getpid(), 'w'); "
        f"[time.sleep(0.01) for _ in iter(lambda: os.path.exists('{gate}'), True)]; "
        "time.sleep(0.1); return image"
    )
    install(monkeypatch, "slow", "curve.slow = slow", slow=curve_plugin(body))
    return gate


def test_killed_batch_leaves_complete_files_and_resumes(image_names, gate_file):
    gate_file.touch()
    command = ["lle", "curve", "slow", "shots", "--out-dir", "out", "-j", "1", "--skip-existing"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as batch:
        wait_for(Path("out/0.png").exists)
        batch.kill()
        assert batch.stderr.read() == b""  # EOF requires that the workers have exited too.
    assert len(list_files("out")) < len(image_names)

    subprocess.run(command, check=True)

    assert list_files("out") == image_names
    for name in image_names:
        assert_array_equal(load(f"out/{name}"), load(f"shots/{name}"))


@pytest.mark.parametrize(
    ("options", "status", "counts"),
    [([], 1, "7 written, 0 skipped, 1 failed"), (["--skip-existing"], 0, "7 written, 1 skipped")],
)
def test_concurrently_created_output_is_not_replaced(
    image_names, gate_file, options, status, counts
):
    command = ["lle", "curve", "slow", "shots", "--out-dir", "out", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as batch:
        wait_for(lambda: list(Path().glob("go.*")))
        Path("out/0.png").write_text("of another batch")
        gate_file.touch()
        assert counts in batch.stderr.read()
    assert batch.returncode == status
    assert Path("out/0.png").read_text() == "of another batch"
    assert list_files("out") == image_names


@contextmanager
def start_dask_cluster():
    """Yield a scheduler's address, its process, and a function that starts another process."""
    pytest.importorskip("distributed")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    Path("elsewhere").mkdir()
    processes = []

    def start_process(*arguments):
        if arguments[0] == "dask":
            options = {"cwd": "elsewhere", "stderr": subprocess.DEVNULL}
            arguments += (
                "--host",
                "127.0.0.1",
                "--no-dashboard",
                "--dashboard-address",
                "127.0.0.1:0",
            )
        else:
            options = {"stderr": subprocess.PIPE, "text": True}
        processes.append(subprocess.Popen(arguments, **options))
        return processes[-1]

    try:
        yield (
            f"tcp://127.0.0.1:{port}",
            start_process("dask", "scheduler", "--port", str(port)),
            start_process,
        )
    finally:
        for process in processes:
            process.kill()
            process.communicate()


def add_workers(address, start_process, count):
    from distributed import Client

    arguments = ["dask", "worker", address, "--no-nanny", "--nthreads", "1"]
    workers = [start_process(*arguments) for _ in range(count)]
    with Client(address, timeout=120) as client:
        wait_for(lambda: len(client.nthreads()) == count)
    return workers


@pytest.fixture
def running_cluster(image_names, gate_file):
    """Yield the processes of a scheduler, two workers and a batch that the first has started."""
    with start_dask_cluster() as (address, scheduler, start_process):
        workers = add_workers(address, start_process, 2)
        batch = start_process(
            "lle", "run", "curve slow", "shots", "--out-dir", "out", "--scheduler", address
        )
        wait_for(Path(f"{gate_file}.{workers[0].pid}").exists)
        yield scheduler, *workers, batch


def test_cluster_without_workers_warns_and_waits(image_names):
    with start_dask_cluster() as (address, _, start_process):
        add_workers(address, start_process, 0)  # Waits until the scheduler accepts clients.
        batch = start_process(
            "lle", "curve", "le", "shots", "--out-dir", "out", "--scheduler", address
        )
        assert select.select([batch.stderr], [], [], 30)[0]
        assert "has no workers" in batch.stderr.readline()
        add_workers(address, start_process, 1)
        assert batch.wait(120) == 0
    assert list_files("out") == image_names


@needs_linux
def test_cluster_without_shared_output_directory_is_rejected(image_names):
    with start_dask_cluster() as (address, _, start_process):
        add_workers(address, start_process, 1)
        # This path is a different directory for each process, as /tmp is on two machines.
        command = f"lle curve le shots --out-dir /proc/self/cwd/out --scheduler {address}"
        assert_command_fails(command, 1, "does not share")
    assert list_files("out") == list_files("elsewhere/out") == []


def test_cluster_batch_completes_after_worker_is_killed(image_names, gate_file, running_cluster):
    _, worker, _, batch = running_cluster
    worker.kill()
    # Simulate an output that the worker wrote just before it was killed.
    run_shell("lle curve gamma -g 1 shots/0.png -o out/0.png")
    gate_file.touch()
    assert batch.wait(120) == 0
    assert list_files("out") == image_names
    assert_array_equal(load("out/7.png"), load("shots/7.png"))


def test_lost_scheduler_is_a_one_line_error(running_cluster):
    scheduler, *_, batch = running_cluster
    scheduler.kill()
    assert batch.wait(120) == 1
    error = batch.stderr.read()
    assert error.count("\n") == 1 and "lost the scheduler" in error, error


def test_python_batch_matches_apply_and_preserves_environment(image_names):
    Path("shots/bad.png").touch()
    threads = os.environ.get("LLE_THREADS")

    summary = chains.run(CHAIN, "shots", "out", jobs=2, format="tiff", depth=16)

    assert (summary.written, len(summary.failed)) == (len(image_names), 1)
    assert_allclose(
        load("out/0.tif"), chains.apply(CHAIN, load("in.png").astype(np.float32)), atol=1e-4
    )
    assert os.environ.get("LLE_THREADS") == threads


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_signal_to_process_group_terminates_batch_without_output(
    image_names, gate_file, signal_number
):
    command = ["lle", "curve", "slow", "shots", "--out-dir", "out", "-j", "2"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, start_new_session=True) as batch:
        wait_for(lambda: len(list(Path().glob("go.*"))) == 2)
        os.killpg(batch.pid, signal_number)
        assert batch.stderr.read() == b""  # EOF requires that the workers have exited too.
    assert (batch.returncode, list_files("out")) == (-signal_number, [])


@needs_linux
@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_signal_to_parent_terminates_busy_workers(image_names, gate_file, signal_number):
    command = ["lle", "curve", "slow", "shots", "--out-dir", "out", "-j", "2"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as batch:
        try:
            wait_for(lambda: len(list(Path().glob("go.*"))) == 2)
            batch.send_signal(signal_number)
            # The workers share this pipe, and their tasks never end without the gate file.
            assert batch.communicate(timeout=60)[1] == b""
        finally:
            gate_file.touch()
    assert (batch.returncode, list_files("out")) == (-signal_number, [])


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGKILL])
def test_cluster_tasks_write_nothing_after_their_batch_has_ended(
    image_names, gate_file, signal_number
):
    with start_dask_cluster() as (address, _, start_process):
        from distributed import Client

        add_workers(address, start_process, 1)
        batch = start_process(
            "lle", "run", "curve slow", "shots", "--out-dir", "out", "--scheduler", address
        )
        wait_for(lambda: list(Path().glob("go.*")))
        batch.send_signal(signal_number)
        batch.wait()
        with Client(address) as client:

            def get_task_states():
                query = client.run(
                    lambda dask_worker: [t.state for t in dask_worker.state.executing]
                )
                return next(iter(query.values()))

            wait_for(lambda: get_task_states() == ["cancelled"])
            gate_file.touch()
            wait_for(lambda: not get_task_states())
    assert list(Path("out").glob("*.png")) == []


@needs_linux
def test_thread_count_does_not_grow_with_the_number_of_clips(monkeypatch):
    body = "print('threads', len(os.listdir('/proc/self/task'))); return image / 2"
    install(monkeypatch, "count", "curve.count = count", count=curve_plugin(body))
    run_shell(
        "mkdir clips; ffmpeg -v error -i in.png -pix_fmt yuv420p clips/0.mp4; "
        "for n in $(seq 11); do cp clips/0.mp4 clips/$n.mp4; done"
    )
    lines = run_shell("LLE_THREADS=2 lle curve count clips --out-dir out -j 1").err.splitlines()
    counts = [int(line.split()[1]) for line in lines if line.startswith("threads")]
    assert len(counts) == 12
    assert max(counts[2:]) <= max(counts[:2]) + 2  # Reader threads may not have ended yet.


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-be"])
@pytest.mark.parametrize("text", ["in.png", "in.png\r\n"])
def test_utf16_and_utf32_lists_are_refused(encoding, text):
    Path("list.txt").write_bytes(text.encode(encoding))
    assert_command_fails(
        "lle curve le --files-from list.txt --out-dir out", 1, "list.txt", "UTF-16", "UTF-8"
    )
    assert not Path("out").exists()


def test_nul_separated_list_with_short_names_is_not_mistaken_for_utf16():
    for name in ("a/1.png", "b/2.png"):
        save(name, make_test_image())
    run_shell(r"printf 'a\0b\0./in.png\0' | lle curve le --files-from - --out-dir out -j 1")
    assert list_files("out") == ["1.png", "2.png", "in.png"]


@pytest.mark.parametrize(
    "arguments",
    [
        "curve le bad/*.png -o out.png",
        "curve le bad --out-dir out",
        "curve le --sequence bad -o out.y4m",
        "score niqe bad",
        "compare bad -o out.html",
    ],
)
def test_control_characters_in_file_names_are_escaped(arguments):
    Path("bad").mkdir()
    for suffix in (".png", ".psd"):
        Path(f"bad/\x1b]0;title\x07\x9b2J{suffix}").write_text("not an image")
    message = run_shell(f"lle {arguments}", None).err
    assert r"\x1b]0;title\x07\x9b2J" in message
    assert message.replace("\n", "").isprintable()


def test_listed_path_is_stripped_unless_it_exists_verbatim():
    for name in ("a.png", " a.png"):
        save(name, make_test_image())
    run_shell(r"printf 'in.png  \r\n a.png\r\n' | lle curve le --files-from - --out-dir out -j 1")
    assert list_files("out") == [" a.png", "in.png"]
