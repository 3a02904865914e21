"""Clients that find or use the provider in ways of their own."""

from pathlib import Path

import pytest

from harness import MPICH4, MPICH5, OPENMPI4, OPENMPI5, TRANSPOSE, TRANSPOSED, WEFT, assert_paths_follow_placement, run
from launchers import HYDRA, MPIRUN4, MPIRUN5, client, name_of


def test_mpich_with_its_own_libfabric_inside_runs_on_weft_and_has_its_log():
    result = MPICH4.run([MPICH4.compile(TRANSPOSE)], nodes=2, env={"FI_LOG_LEVEL": "info", "FI_LOG_PROV": "weft"})
    assert TRANSPOSED in result.stdout, result
    assert_paths_follow_placement(result)
    assert ":weft: " in result.stderr, result


@pytest.mark.parametrize("mpi", [MPICH4, MPICH5], ids=name_of)
def test_mpich_makes_the_right_graph_though_the_network_is_quick(mpi):
    result = run([*mpi.launch(2, 1), WEFT, "exec", mpi.compile("ring_graph.c")], nodes=2)
    assert "graph is right" in result.stdout, result


def test_a_list_of_providers_that_admits_weft_leads_to_weft():
    result = MPICH5.run([MPICH5.compile(TRANSPOSE)], nodes=2, env={"FI_PROVIDER": "^psm3"})
    assert_paths_follow_placement(result)


def test_the_way_to_the_launcher_is_offered_among_more_interfaces_than_fit():
    add_dead_ends = """for n in 1 2 3 4 5 6 7; do
      ip link add ib$n mtu 900$n type veth peer end$n; ip addr add 10.$n.$PMI_RANK.1/24 dev ib$n
      ip link set ib$n up; ip link set end$n up
    done; SSH_CONNECTION="10.77.0.1 50000 10.77.0.2 22" exec "$@" """
    words = [*MPICH5.launch(2, 1), "sh", "-ec", add_dead_ends, "sh", WEFT, "exec", MPICH5.compile("one_word.c")]
    assert run(words, nodes=2).paths == {"tcp"}


def test_mpi4py_spawns_its_pool_on_weft():
    script = "from mpi4py.futures import MPIPoolExecutor as P\nwith P(2) as pool: print(sum(pool.map(abs, [-3, 4])))"
    result = MPIRUN4.run("/usr/bin/python3", "-c", script, slots=(2, 1), ranks=1)
    assert (result.stdout, result.paths) == ("7\n", {"shm", "tcp"}), result


def test_a_windows_memory_may_be_freed_before_the_window():
    assert OPENMPI5.run([OPENMPI5.compile("one_word.c"), "window"], nodes=2, ranks_per_node=1).paths == {"tcp"}


def test_open_mpi_marks_a_revoked_communicator_without_fault_tolerance_too():
    assert "revoking is right" in OPENMPI5.run([OPENMPI5.compile("revoke.c")]).stdout


@pytest.mark.parametrize(
    ("mpi", "variable", "value", "is_on_weft"),
    [
        (OPENMPI5, "OMPI_MCA_mtl_ofi_provider_exclude", "psm3", True),
        (OPENMPI5, "OMPI_MCA_mtl_ofi_provider_include", "tcp", False),
        (OPENMPI4, "OMPI_MCA_mtl_ofi_provider_include", "tcp", True),
        (MPICH4, "MPIR_CVAR_OFI_USE_PROVIDER", "sockets", False),
    ],
    ids=name_of,
)
def test_an_mpis_own_list_of_providers_is_narrowed_or_obeyed_with_a_warning(mpi, variable, value, is_on_weft):
    result = run([*mpi.launch(2, 1), WEFT, "exec", mpi.compile("one_word.c")], nodes=2, env={variable: value})
    is_warned = f"your {variable}={value} keeps" in result.stderr
    assert (bool(result.paths), is_warned) == (is_on_weft, not is_on_weft), result


def test_a_script_is_not_warned_of_another_mpis_variables():
    variables = {"OMPI_MCA_btl": "self,sm,tcp", "SHMEM_OFI_PROVIDER": "tcp"}
    result = run([*MPICH5.launch(2, 1), WEFT, "exec", "sh", "-c", MPICH5.compile("one_word.c")], nodes=2, env=variables)
    assert (result.paths, "weft: your" in result.stderr) == ({"tcp"}, False), result


def test_a_program_in_the_working_folder_is_found_by_its_bare_name():
    program = Path(OPENMPI4.compile("one_word.c"))
    assert run([*OPENMPI4.launch(), WEFT, "exec", program.name], cwd=program.parent).paths == {"shm"}


@pytest.mark.parametrize("words", [1, 500_000])
def test_open_mpi_shrinks_after_a_death_and_goes_on(words):
    launch = [*MPIRUN5.launch(), "--with-ft", "ulfm"]
    # After a death, the launcher's last barrier sometimes never ends, also without weft.
    variables = {"OMPI_MCA_async_mpi_finalize": 1}
    result = run([*launch, WEFT, "exec", OPENMPI5.compile("shrink.c"), words], nodes=2, env=variables)
    assert result.stdout.count("went on with 3 ranks") == 3, result
    assert result.paths == {"shm", "tcp"}, result


@pytest.mark.parametrize("libraries", ["", MPICH5.prefix / "lib"], ids=["system", "libfabric2"])
def test_as_tcp_weft_answers_as_mercury_asks(libraries):
    question = [
        "fi_info",
        "-v",
        "-p",
        "tcp",
        "-t",
        "FI_EP_RDM",
        "-a",
        "FI_SOCKADDR_IN",
        "-s",
        "10.77.0.1",
        "-c",
        "FI_ATOMIC|FI_TAGGED|FI_TRIGGER",
    ]
    answer = run([WEFT, "exec", "--as", "tcp", *question], nodes=2, env={"LD_LIBRARY_PATH": libraries}).stdout
    for line in (
        "protocol: FI_PROTO_XNET",
        "name: eth0",
        "prov_name: tcp\n",
        "prov_version: 9999.",
        "fi_sockaddr_in://10.77.0.1",
    ):
        assert line in answer, answer


def test_open_mpis_parameter_file_may_exclude_providers(tmp_path):
    (tmp_path / ".openmpi").mkdir()
    (tmp_path / ".openmpi/mca-params.conf").write_text("# A site's list.\nmtl_ofi_provider_exclude = sockets,shm\n")
    assert HYDRA.run(client("openmpi5"), slots=(2,), env={"HOME": tmp_path}).paths == {"shm"}
