"""Jobs that some release of Open MPI gets wrong on libfabric are right under weft exec and weft env, with every MPI."""

import re

import pytest

from harness import MPICH5, OPENMPI4, OPENMPI5, WEFT, assert_paths_follow_placement, run
from launchers import HYDRA, PRTERUN, assert_one_job, client, name_of

SEND_MODES = ["persistent", "buffered", "alltoallw", "matched-probe", "matched-gaps", "cancelled-send"]


def assert_send_modes_are_right(result):
    assert result.stdout.splitlines() == [f"{mode} is right" for mode in SEND_MODES], result
    assert result.paths, result
    assert "weft: your" not in result.stderr, result


def after_weft_env(env_arguments, command):
    """The words that run `command` in a shell that has taken the settings of `weft env ENV_ARGUMENTS`."""
    return ["sh", "-c", 'eval "$("$0" env $1)"; shift; exec "$@"', WEFT, " ".join(map(str, env_arguments)), *command]


def test_send_modes(mpi):
    result = mpi.run([mpi.compile("send_modes.c")], nodes=2)
    assert_send_modes_are_right(result)
    assert_paths_follow_placement(result)


def test_send_modes_with_weft_env_alone():
    assert_send_modes_are_right(run(after_weft_env([], [*OPENMPI4.launch(), OPENMPI4.compile("send_modes.c")])))


def test_weft_exec_takes_back_what_weft_env_chose_for_another_release():
    job = [*OPENMPI4.launch(2, 1), WEFT, "exec", OPENMPI4.compile("send_modes.c")]
    assert_send_modes_are_right(run(after_weft_env([client("openmpi5")], job), nodes=2))


def test_open_mpi_4_is_not_taken_for_the_release_that_prterun_shows_it():
    assert_send_modes_are_right(PRTERUN.run(OPENMPI4.compile("send_modes.c"), slots=(1, 1)))


def test_bridged_ranks_agree_on_a_path_when_only_one_shows_its_release():
    second = [":", "-n", "1", WEFT, "exec", "sh", "-c", client("openmpi5")]
    result = run([*HYDRA.launch((2,), ranks=1), WEFT, "exec", client("openmpi5"), *second])
    assert_one_job(result, ["n1", "n1"])
    assert result.paths == {"shm"}, result


def test_send_modes_on_pml_ob1():
    assert_send_modes_are_right(OPENMPI4.run([OPENMPI4.compile("send_modes.c")], env={"OMPI_MCA_pml": "ob1"}))


# 8000 bytes are past the eager limit of btl ofi, and within that of Open MPI's own TCP.
def test_buffered_restart_between_nodes(mpi):
    script = ["sh", "-c", '"$0" "$1"'] if mpi is OPENMPI4 else []
    result = mpi.run([*script, mpi.compile("buffered_restart.c"), 2000], nodes=2, ranks_per_node=1)
    assert (result.stdout, result.paths) == ("every restart is right\n", {"tcp"}), result
    assert "MPI_Bsend_init" not in result.stderr, result


def test_buffered_restart_on_pml_ob1_stays_off_weft_between_nodes():
    program = [OPENMPI4.compile("buffered_restart.c"), 2000]
    result = OPENMPI4.run(program, nodes=2, ranks_per_node=1, env={"OMPI_MCA_pml": "ob1"})
    assert (result.stdout, result.paths) == ("every restart is right\n", set()), result
    assert result.stderr.count("calls MPI_Bsend_init") == 1, result


@pytest.mark.parametrize(
    ("mpi", "pml"), [(OPENMPI4, None), (OPENMPI4, "cm"), (OPENMPI5, None), (MPICH5, None)], ids=name_of
)
@pytest.mark.parametrize(
    ("second_rank", "reason"),
    [
        # The shell outlives rank 1, so that the launcher does not end the job before rank 0 has noticed.
        ('"$@"; exec sleep 30', r"(lost|cannot reach) n\d\["),
        ('FI_WEFT_KEY="a key that rank 0 lacks" exec "$@"', "FI_WEFT_KEY"),
    ],
    ids=["death", "other-key"],
)
def test_lost_peer_ends_the_job_with_the_reason_and_no_crash(mpi, pml, second_rank, reason):
    program = [WEFT, "exec", mpi.compile("lost_peer.c")]
    launch = mpi.launch(2, 1)
    launch[launch.index("-n") + 1] = "1"
    variables = {"FI_WEFT_KEY": "the key of this job", "OMPI_MCA_odls_base_sigkill_timeout": 0}
    variables |= {"OMPI_MCA_pml": pml} if pml else {}
    words = [*launch, *program, ":", "-n", "1", "sh", "-c", second_rank, "sh", *program]
    result = run(words, nodes=2, env=variables, check=False)
    assert result.returncode != 0, result
    assert re.search(f"weft: .*{reason}", result.stderr), result
    assert "Segmentation fault" not in result.stderr + result.stdout, result
    assert "no error was noticed" not in result.stdout, result
