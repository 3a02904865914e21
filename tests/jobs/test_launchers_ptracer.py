"""Whom `weft exec` lets a rank's memory be copied by, under Yama."""

import re
import shlex
import subprocess

import pytest

from harness import OPENMPI5, PROGRAMS, WEFT, run
from launchers import HYDRA, MPIRUN4, PRTERUN, SRUN_PMI2, name_of


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    """The words that start `weft exec` so that it tells whom it names."""
    library = tmp_path_factory.mktemp("ptracer") / "tell_ptracer.so"
    subprocess.run(["cc", "-shared", "-fPIC", PROGRAMS / "tell_ptracer.c", "-o", library], timeout=60, check=True)
    return ["env", f"LD_PRELOAD={library}", str(WEFT), "exec"]


def ptracers(result):
    return sorted(re.findall(r"ptracer (\S+)", result.stdout))


@pytest.mark.parametrize(
    ("launcher", "daemons"),
    [
        (HYDRA, ["hydra_pmi_proxy"] * 2),
        (MPIRUN4, ["mpirun.openmpi", "orted"]),
        (PRTERUN, ["prted", "prterun"]),
        (SRUN_PMI2, ["slurmstepd"] * 2),
    ],
    ids=name_of,
)
def test_a_rank_names_its_daemon_and_not_the_shell_between_them(watched, launcher, daemons):
    result = run([*launcher.launch((1, 1)), "sh", "-c", shlex.join([*watched, "true"]) + "; true"], nodes=2)
    assert ptracers(result) == daemons, result


def test_nobody_is_named_without_a_launcher_or_without_cross_memory_copies(watched):
    assert not ptracers(run(["sh", "-c", shlex.join([*watched, "true"]) + "; true"]))
    assert not ptracers(run([*HYDRA.launch((2,)), *watched, "true"], env={"FI_WEFT_CROSS_MEMORY": " No"}))
    assert not ptracers(run([*HYDRA.launch((2,)), *watched, "--keep-provider", "true"]))


def test_a_daemon_that_outlives_the_job_is_not_named(watched):
    job = shlex.join([str(OPENMPI5.tool("prun")), "--allow-run-as-root", "-n", "1", *watched, "echo", "ran"])
    result = run(["sh", "-ec", f"{OPENMPI5.tool('prte')} --daemonize; {job}"])
    assert "ran" in result.stdout, result
    assert not ptracers(result), result
