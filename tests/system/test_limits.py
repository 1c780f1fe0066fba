"""The worker count depends on the cores, the memory, and the cgroup limits on both."""

import os
from pathlib import Path

import numpy as np
import pytest
from helpers import curve_plugin, install, make_test_image, run_shell, save

from lle_cli.system import limits
from lle_cli.system.process import thread_count

GB = 1 << 30


@pytest.fixture
def fake_cgroups(working_directory, monkeypatch):
    """Yield a function that writes the cgroup files of a fake machine with 8 cores and 64 GB."""

    def write_files(membership, files):
        files = {"self/cgroup": membership, "meminfo": f"MemAvailable: {64 << 20} kB", **files}
        for name, text in files.items():
            Path("system", name).parent.mkdir(parents=True, exist_ok=True)
            Path("system", name).write_text(f"{text}\n")
        limits._read_cpu_quotas.cache_clear()

    monkeypatch.setattr(limits, "PROC", working_directory / "system")
    monkeypatch.setattr(limits, "CGROUPS", working_directory / "system")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.delenv("LLE_THREADS", raising=False)
    yield write_files
    limits._read_cpu_quotas.cache_clear()


@pytest.mark.parametrize(
    ("membership", "files", "cores", "memory"),
    [
        ("0::/", {"cpu.max": "max 100000", "memory.max": "max"}, 8, 64 * GB),
        ("0::/", {"cpu.max": "250000 100000", "memory.max": 2 * GB}, 3, 2 * GB),
        (
            "0::/pod/job",
            {
                "pod/cpu.max": "50000 100000",
                "pod/job/cpu.max": "max 100000",
                "pod/memory.max": 4 * GB,
                "pod/memory.stat": f"anon {GB}\nfile {2 * GB}",
            },
            1,
            3 * GB,
        ),
        (
            "4:memory:/docker/1\n2:cpu,cpuacct:/docker/1",
            {
                "cpu/cpu.cfs_quota_us": 200000,
                "cpu/cpu.cfs_period_us": 100000,
                "memory/memory.limit_in_bytes": GB,
            },
            2,
            GB,
        ),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}, 8, 64 * GB),
    ],
)
def test_cgroup_limits_cap_threads_and_memory(fake_cgroups, membership, files, cores, memory):
    fake_cgroups(membership, files)
    assert (thread_count(), limits.get_available_memory()) == (cores, memory)


@pytest.mark.parametrize(
    ("files", "image_size", "options", "worker_count"),
    [
        ({"cpu.max": "200000 100000"}, 50, {}, 2),
        ({"memory.max": 3 * GB // 2}, 50, {}, 3),
        ({"memory.max": 3 * GB // 2}, 2000, {}, 1),
        ({"memory.max": GB // 10}, 50, {}, 1),
        ({"memory.max": GB // 10}, 50, {"jobs": 2}, 2),
    ],
)
def test_worker_count_fits_the_cpu_quota_and_the_memory(
    fake_cgroups, monkeypatch, files, image_size, options, worker_count
):
    fake_cgroups("0::/", files)
    body = "open('pid.%d' % os.getpid(), 'w'); return image"
    install(monkeypatch, "pids", "curve.pids = pids", pids=curve_plugin(body))
    for index in range(4):
        save(f"shots/{index}.png", np.zeros((image_size, image_size)))
    script = f"""if True:
        import os, pathlib
        from lle_cli import chains
        from lle_cli.system import limits
        limits.PROC = limits.CGROUPS = pathlib.Path('system')
        os.sched_getaffinity = lambda _: range(8)
        assert chains.run('curve pids', 'shots', 'out', **{options}).written == 4
    """
    run_shell("python -", input=script.encode())
    assert len(list(Path().glob("pid.*"))) == worker_count


def test_method_with_its_own_gpu_runtime_gets_two_workers(working_directory, monkeypatch):
    source = curve_plugin("open('pid.%d' % os.getpid(), 'w'); return image")
    source = source.replace("api=1", "api=1, on_gpu=lambda device: True")
    install(monkeypatch, "pids", "curve.pids = pids", pids=source)
    for index in range(4):
        save(f"shots/{index}.png", make_test_image())
    run_shell("LLE_THREADS=4 lle curve pids shots --out-dir out")
    assert len(list(Path().glob("pid.*"))) == 2


def test_file_is_retried_once_after_its_worker_is_killed(working_directory, monkeypatch):
    # The worker is killed on the first attempt for a height of 9, and on every attempt for 8.
    body = (
        "should_kill = len(image) == 8 or (len(image) == 9 and not os.path.exists('tried')); "
        "len(image) == 9 and open('tried', 'w'); "
        "return os.kill(os.getpid(), 9) if should_kill else image"
    )
    install(monkeypatch, "killer", "curve.killer = killer", killer=curve_plugin(body))
    for rows in (8, 9, 10):
        save(f"shots/{rows}.png", make_test_image(rows))
    stderr = run_shell("lle curve killer shots --out-dir out -j 2", 1).err
    assert "8.png: its worker was killed" in stderr
    assert sorted(path.name for path in Path("out").iterdir()) == ["10.png", "9.png"]
