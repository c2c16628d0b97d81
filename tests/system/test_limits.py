"""Control groups, as Docker, systemd and Slurm lay them out."""

import pytest

from charrnn.system import limits
from charrnn.system.errors import ResourceError

GB = 10**9


@pytest.fixture
def cgroups(tmp_path, monkeypatch):
    def lay_out(membership, files):
        for name, text in (files | {"self": membership}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    monkeypatch.setattr(limits, "CGROUPS", tmp_path)
    monkeypatch.setattr(limits, "MEMBERSHIP", tmp_path / "self")
    monkeypatch.setattr(limits, "usable_cores", lambda: set(range(64)))
    monkeypatch.setattr("psutil.virtual_memory", lambda: type("", (), {"available": 99 * GB}))
    monkeypatch.setattr(limits, "has_addresses", lambda size: True)
    limits._cpu_quota.cache_clear()
    yield lay_out
    limits._cpu_quota.cache_clear()


V1 = "cpu/cpu.cfs_{}_us"


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/job/step", {"job/cpu.max": "400000 100000", "job/step/cpu.max": "max 100000"}, 4),
        ("3:cpu,cpuacct:/docker/x", {V1.format("quota"): 50000, V1.format("period"): 100000}, 1),
        ("3:cpu,cpuacct:/", {V1.format("quota"): -1, V1.format("period"): 100000}, 64),
        ("0::/mine", {"other/cpu.max": "100000 100000"}, 64),
    ],
)
def test_a_cpu_quota_limits_the_cores(cgroups, membership, files, cores):
    cgroups(membership, files)
    assert limits.core_count() == cores


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/", {"memory.max": 20 * GB}),
        ("0::/job/step", {"job/memory.max": 20 * GB, "job/step/memory.max": "max"}),
        ("4:memory:/slurm/job", {"memory/slurm/job/memory.limit_in_bytes": 20 * GB}),
        ("0::/a", {"a/memory.max": 50 * GB, "a/memory.stat": f"anon {30 * GB}\nfile {19 * GB}"}),
    ],
)
def test_a_memory_limit_holds_at_any_level(cgroups, membership, files):
    cgroups(membership, files)
    limits.require_memory(15 * GB, "This", "")
    with pytest.raises(ResourceError, match="memory"):
        limits.require_memory(21 * GB, "This", "")
