"""weft's own pml and osc, under the Open MPI that they were built for."""

import pytest

from harness import MPICH5, OPENMPI4, OPENMPI5, WEFT, run
from launchers import client, name_of

PLACEMENTS = pytest.mark.parametrize(("nodes", "path"), [(1, "shm"), (2, "tcp")], ids=["one-node", "two-nodes"])
TELL_PML = {"OMPI_MCA_pml_base_verbose": 10}


def cases_that_are_right(result):
    return [line.removesuffix(" is right") for line in result.stdout.splitlines()]


def selected_pmls(result):
    return {
        line.split()[-2] for line in result.stderr.splitlines() if line.endswith(" selected") and "component" in line
    }


@PLACEMENTS
def test_requests(nodes, path):
    result = OPENMPI4.run([OPENMPI4.compile("requests.c")], nodes=nodes, ranks_per_node=2 // nodes)
    cases = [
        "head_to_head",
        "gaps",
        "huge_with_gaps",
        "truncation",
        "cancelled_receive",
        "synchronous_send",
        "several_threads",
        "message_left_over",
    ]
    assert (cases_that_are_right(result), result.paths) == (cases, {path}), result


@PLACEMENTS
def test_data_with_gaps(nodes, path):
    result = OPENMPI4.run([OPENMPI4.compile("gaps.c")], nodes=nodes, ranks_per_node=2 // nodes)
    assert (cases_that_are_right(result), result.paths) == (["records", "wide_elements", "pairs"], {path}), result


@PLACEMENTS
def test_window_corners(nodes, path):
    result = OPENMPI4.run([OPENMPI4.compile("window_corners.c")], nodes=nodes, ranks_per_node=4 // nodes)
    cases = [
        "gaps",
        "mixed_layout",
        "reductions",
        "post_and_start",
        "exclusion",
        "threads_and_a_busy_target",
        "mistakes",
    ]
    assert cases_that_are_right(result) == cases, result
    assert result.total("one_sided_operations", path) > 0, result


@pytest.mark.parametrize(
    ("mpi", "variables", "pml"),
    [
        (OPENMPI4, {}, "weft"),
        (OPENMPI4, {"OMPI_MCA_pml": "weft"}, "weft"),
        (OPENMPI4, {"OMPI_MCA_pml": "ob1"}, "ob1"),
        (OPENMPI4, {"OMPI_MCA_mca_base_component_path": "SYSTEM_DEFAULT"}, "weft"),
        (OPENMPI4, {"OMPI_MCA_pml": "^ucx", "OMPI_MCA_mtl": "^psm2"}, "weft"),
        (OPENMPI5, {}, "cm"),
        (OPENMPI5, {"OMPI_MCA_pml": "ob1"}, "ob1"),
        (OPENMPI5, {"OMPI_MCA_mpi_ft_enable": "1"}, "ob1"),
    ],
    ids=str,
)
def test_behind_a_script_the_release_still_decides(mpi, variables, pml):
    result = mpi.run(["sh", "-c", client(mpi.name)], env=TELL_PML | variables)
    assert (selected_pmls(result), result.paths) == ({pml}, {"shm"}), result
    assert "hook" not in result.stderr, result


@pytest.mark.parametrize(
    ("mpi", "mode", "pml"),
    [
        (OPENMPI4, "tools", "weft"),
        (OPENMPI4, "finished-tools", "weft"),
        (OPENMPI5, "tools", "ob1"),
        (OPENMPI5, "", "cm"),
    ],
    ids=name_of,
)
def test_a_profiler_may_start_the_tool_interface_first(mpi, mode, pml):
    assert selected_pmls(mpi.run([mpi.compile("one_word.c"), mode], env=TELL_PML)) == {pml}


@pytest.mark.parametrize("mpi", [OPENMPI4, OPENMPI5], ids=name_of)
def test_children_do_not_inherit_the_choice(mpi):
    result = mpi.run(["sh", "-c", f"{mpi.compile('one_word.c')} variables"])
    assert "would get pml ob1 and btl self,ofi" in result.stdout, result


def test_an_option_of_mpirun_overrules_weft_env():
    launch = [*OPENMPI4.launch(), "--mca", "btl", "self,vader", client("openmpi4")]
    assert selected_pmls(run(["sh", "-c", 'eval "$("$0" env)"; "$@"', WEFT, *launch], env=TELL_PML)) == {"ob1"}


def test_a_lost_send_ends_a_job_that_has_no_error_handler():
    with_own_key = ["sh", "-c", 'FI_WEFT_KEY="the key of rank $PMIX_RANK" exec "$0"', OPENMPI4.compile("one_word.c")]
    result = OPENMPI4.run(with_own_key, env={"OMPI_MCA_odls_base_sigkill_timeout": 0}, check=False)
    assert result.returncode != 0, result
    assert "the job ends, because a completed send is lost" in result.stderr, result


def test_mpich_is_not_shown_the_hook():
    assert "component" not in run([WEFT, "env", client(MPICH5.name)]).stdout


def test_a_sites_choice_of_btls_does_not_keep_messages_off_weft():
    result = OPENMPI4.run([client("openmpi4")], env={"OMPI_MCA_btl": "self,vader,tcp"})
    assert result.paths == {"shm"}, result
    assert "weft: your" not in result.stderr, result


def test_ranks_with_different_pmls_are_refused_by_name():
    program = [WEFT, "exec", client("openmpi4")]
    result = run([*OPENMPI4.launch(1, 1), *program, ":", "-n", "1", "env", "OMPI_MCA_pml=ob1", *program], check=False)
    assert result.returncode != 0, result
    assert "selected pml weft" in result.stderr, result
