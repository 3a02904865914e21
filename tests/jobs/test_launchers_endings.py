"""However a bridged rank ends, the job ends, with the right status and the cause."""

import pytest

from harness import MPICH5, OPENMPI5, WEFT, run
from launchers import HYDRA, MPIRUN5, PRTERUN, SRUN_PMI2, SRUN_PMIX, client, name_of

ABORT_STATUS = 42


def failed_job(launcher, *arguments, **options):
    result = launcher.run(*arguments, check=False, **options)
    assert result.returncode != 0, result
    return result


@pytest.mark.parametrize(
    ("launcher", "program", "status"),
    [(PRTERUN, "mpich5", ABORT_STATUS), (HYDRA, "pmix", ABORT_STATUS), (PRTERUN, "pmi2", 1)],
    ids=name_of,
)
def test_abort_ends_the_job_with_its_code(launcher, program, status):
    result = failed_job(launcher, client(program), "abort", slots=(3, 1))
    assert result.returncode == status, result


@pytest.mark.parametrize(
    ("launcher", "program", "deed", "cause"),
    [
        (SRUN_PMIX, "pmi2", "kill", "was killed by signal 9"),
        (HYDRA, "pmix", "vanish", "exited with status 0"),
        (SRUN_PMI2, "pmi2", "vanish", "has exited while other ranks wait"),
        (PRTERUN, "pmi2", "vanish", "exited with status 0"),
        (HYDRA, "pmix", "kill", "was killed by signal 9"),
    ],
    ids=name_of,
)
def test_rank_that_dies_ends_the_job(launcher, program, deed, cause):
    assert f"weft: rank 3 {cause}" in failed_job(launcher, client(program), deed).stderr


# libpmix may let the fence pass without the lost rank, and the others then fail before weft has named it.
def test_rank_that_skips_finalize_ends_a_slurm_job_that_needs_it():
    assert " sum " not in failed_job(SRUN_PMIX, client("pmix"), "vanish").stdout


@pytest.mark.parametrize(
    ("launcher", "program", "slots"),
    [(HYDRA, "mpich5", (3, 1)), (MPIRUN5, "pmi2", (3, 1)), (HYDRA, "pmix", (2, 2))],
    ids=["relayed", "alone-on-its-node", "beside-a-waiting-rank"],
)
def test_rank_that_never_starts_its_program_ends_the_job(launcher, program, slots):
    script = '[ "$PMI_RANK" = 3 ] || exec "$0"'
    result = failed_job(launcher, "sh", "-c", script, client(program), slots=slots)
    assert "rank 3 has exited while other ranks wait for it" in result.stderr, result


@pytest.mark.parametrize("launcher", [HYDRA, SRUN_PMI2], ids=name_of)
def test_task_that_fails_lets_the_others_of_a_farm_finish(launcher):
    result = failed_job(launcher, "sh", "-c", '[ "$PMI_RANK" = 3 ] && exit 5; sleep 3; echo done')
    assert result.stdout.count("done") == 3, result


def test_under_slurm_a_program_may_leave_out_finalize():
    assert "written" in SRUN_PMI2.run(MPICH5.compile("one_word.c"), "unfinalized", slots=(1, 1)).stdout


def large_slurm_job(launcher, *command):
    """Runs four ranks, the last alone on its node, and tells weft exec that there are too many to bridge."""
    size = "PMI_SIZE=600" if launcher is SRUN_PMI2 else "SLURM_STEP_NUM_TASKS=600"
    result = run([*launcher.launch((3, 1)), "env", size, WEFT, "exec", *command], nodes=2, check=False)
    assert result.returncode != 0, result
    return result


@pytest.mark.parametrize(("deed", "cause"), [("vanish", "exited with status 0"), ("kill", "was killed by signal 9")])
def test_rank_that_dies_ends_a_pmi2_job_too_large_to_bridge(deed, cause):
    assert f"weft: rank 3 {cause}" in large_slurm_job(SRUN_PMI2, client("pmi2"), deed).stderr


def test_rank_that_fails_ends_a_pmix_job_too_large_to_bridge():
    result = large_slurm_job(SRUN_PMIX, client("pmix"), "fail")
    assert "n1: tasks 0-2: Killed" in result.stderr, result


@pytest.mark.parametrize("victim", [2, 3], ids=["first-of-its-node", "second"])
def test_killed_bridge_ends_the_job(victim):
    script = f'[ "$PMI_RANK" = {victim} ] && kill -KILL $PPID; exec sleep 600'
    result = failed_job(SRUN_PMI2, "--pmi", "pmi1", "sh", "-c", script)
    assert "another rank on n2 was killed" in result.stderr, result


@pytest.mark.parametrize(("launcher", "program"), [(PRTERUN, MPICH5), (HYDRA, OPENMPI5)], ids=name_of)
def test_spawn_is_refused_by_name(launcher, program):
    result = failed_job(launcher, program.compile("dynamic.c"), "spawn", slots=(2,))
    assert "spawn (MPI_Comm_spawn) cannot be bridged" in result.stderr, result


def test_error_that_open_mpi_logs_through_pmix_is_printed():
    assert "MPI_ERR_RANK" in failed_job(HYDRA, client("openmpi5"), "misaddress", slots=(2,)).stderr


def test_bridged_beside_direct_ranks_is_refused():
    requests = "for line in 'init pmi_version=1 pmi_subversion=1' barrier_in; do echo cmd=$line; read -r; done"
    direct = ["bash", "-c", requests + " <&$PMI_FD >&$PMI_FD; sleep 600"]
    words = [*HYDRA.launch((2,), ranks=1), *direct, ":", "-n", "1", WEFT, "exec", client("pmi2")]
    result = run(words, check=False)
    assert result.returncode != 0
    assert "rank 0 talks to the launcher directly while this rank is bridged" in result.stderr, result


@pytest.mark.parametrize("launcher", [HYDRA, PRTERUN, SRUN_PMI2], ids=name_of)
def test_program_without_pmi_keeps_its_input_output_and_status(launcher):
    words = [*launcher.launch((1,)), WEFT, "exec", "sh", "-c", 'read -r line; echo "$line"; echo error >&2; exit 7']
    result = run(["sh", "-c", 'echo input | "$@"', "sh", *words], check=False)
    assert (result.returncode, result.stdout.partition("\n")[0]) == (7, "input"), result
    assert "error\n" in result.stderr
    assert "weft:" not in result.stderr


def test_signal_that_the_program_sends_to_its_group_arrives_once():
    script = "trap 'echo caught' USR1; kill -USR1 0; sleep 0.3; :"
    assert HYDRA.run("sh", "-c", script, slots=(1,)).stdout == "caught\n"


COUNT_SIGNALS = """
import os, pathlib, signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
pathlib.Path(sys.argv[1]).write_text("ready")
senders = [signal.sigwaitinfo([signal.SIGUSR1]).si_pid]
print("from the bridge" if senders == [os.getppid()] else "from the launcher")
print("again" if signal.sigtimedwait([signal.SIGUSR1], 0.5) else "once")
"""


@pytest.mark.parametrize("launcher", [HYDRA, PRTERUN], ids=name_of)
def test_launchers_signal_arrives_once(launcher, tmp_path):
    ready = tmp_path / "ready"
    driver = '"$@" & for _ in $(seq 300); do [ -s "$0" ] && break; sleep 0.1; done; kill -USR1 $!; wait $!'
    words = [*launcher.launch((1,)), WEFT, "exec", "/usr/bin/python3", "-c", COUNT_SIGNALS, ready]
    assert "from the launcher\nonce\n" in run(["bash", "-c", driver, ready, *words]).stdout
