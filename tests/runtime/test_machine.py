"""Memory and core limits, read from fake control group trees."""

import psutil
import pytest

from twinsvm.runtime.machine import count_cores, get_total_memory


def write_cgroup_tree(root, membership, files):
    for name, text in {"proc/self/cgroup": membership, **files}.items():
        path = root / (name if name.startswith("proc") else f"sys/fs/cgroup/{name}")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{text}\n")
    return root


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/", {"memory.max": 5000}),
        ("0::/slurm/job/step", {"slurm/job/memory.max": 5000, "slurm/job/step/memory.max": "max"}),
        ("0::/not/visible", {"memory.max": 5000}),
        (
            "5:cpu,cpuacct:/other\n4:memory:/slurm/job",
            {"memory/memory.limit_in_bytes": 2**63, "memory/slurm/job/memory.limit_in_bytes": 5000},
        ),
    ],
    ids=["container", "nested", "hidden", "version 1"],
)
def test_total_memory_is_lowest_cgroup_limit(tmp_path, membership, files):
    assert get_total_memory(write_cgroup_tree(tmp_path, membership, files)) == 5000


def test_total_memory_is_physical_memory_without_cgroups(tmp_path):
    assert get_total_memory(tmp_path) == psutil.virtual_memory().total


def test_core_count_respects_nested_quota(tmp_path):
    files = {"job/cpu.max": "50000 100000", "job/step/cpu.max": "max 100000"}
    assert count_cores(write_cgroup_tree(tmp_path, "0::/job/step", files)) == 1
