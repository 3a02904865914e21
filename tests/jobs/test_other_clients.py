"""Clients that find or use the provider in ways of their own."""

import pytest

from harness import MPICH4, MPICH5, OPENMPI5, TRANSPOSE, TRANSPOSED, WEFT, assert_paths_follow_placement, run


def test_mpich_with_its_own_libfabric_inside_runs_on_weft_and_has_its_log():
    result = MPICH4.run([MPICH4.compile(TRANSPOSE)], nodes=2, env={"FI_LOG_LEVEL": "info", "FI_LOG_PROV": "weft"})
    assert TRANSPOSED in result.stdout, result
    assert_paths_follow_placement(result)
    assert ":weft: " in result.stderr, result


def test_a_list_of_providers_that_admits_weft_leads_to_weft():
    result = MPICH5.run([MPICH5.compile(TRANSPOSE)], nodes=2, env={"FI_PROVIDER": "^psm3"})
    assert_paths_follow_placement(result)


@pytest.mark.parametrize("words", [1, 500_000])
def test_open_mpi_shrinks_after_a_death_and_goes_on(words):
    launch = [*OPENMPI5.launch(2, 2), "--with-ft", "ulfm"]
    launch[0] = OPENMPI5.tool("mpirun")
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
