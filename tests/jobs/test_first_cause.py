"""A job that cannot run on weft says why, and not once for each rank."""

import pytest

from harness import MPICH5, OPENMPI4, OPENMPI5, TRANSPOSE, WEFT, run
from launchers import client


@pytest.mark.parametrize(
    ("mpi", "variables", "cause"),
    [
        (OPENMPI4, {"FI_WEFT_IFACE": "eht0"}, 'FI_WEFT_IFACE="eht0" has "eht0", which is no interface'),
        (OPENMPI5, {"FI_WEFT_TIMEOUT": "soon"}, 'FI_WEFT_TIMEOUT="soon" is not a time'),
        (MPICH5, {"FI_WEFT_PORT_RANGE": "20000-20001"}, "all 2 ports of FI_WEFT_PORT_RANGE=20000-20001 are in use"),
        (MPICH5, {"FI_WEFT_WARN": "maybe"}, 'FI_WEFT_WARN="maybe"'),
    ],
    ids=["interface", "time", "ports", "warn"],
)
def test_the_cause_is_one_line_or_two(mpi, variables, cause):
    result = mpi.run([client(mpi.name)], ranks_per_node=6, env=variables, check=False)
    assert result.returncode != 0, result
    assert 1 <= result.stderr.count(cause) <= 2, result


def test_too_few_descriptors_are_named():
    limited = ["prlimit", "--nofile=32", WEFT, "exec", "--all-traffic", MPICH5.compile(TRANSPOSE)]
    result = run([*MPICH5.launch(1, 16), *limited], check=False)
    assert result.returncode != 0, result
    assert "ulimit -n" in result.stderr, result
    assert result.stderr.count("cannot connect to a peer") <= 2, result


def test_a_wrong_value_on_one_node_ends_an_mpich_job():
    on_second_node = ["sh", "-c", '[ "$PMI_RANK" = 1 ] && export FI_WEFT_IFACE=ib0; exec "$@"', "sh"]
    result = run([*MPICH5.launch(2, 1), *on_second_node, WEFT, "exec", client("mpich5")], nodes=2, check=False)
    assert result.returncode != 0 and 'FI_WEFT_IFACE="ib0"' in result.stderr, result


def test_one_rank_speaks_for_a_node_where_rank_0_has_no_trouble():
    but_in_rank_0 = ["sh", "-c", '[ "$PMI_RANK" = 0 ] || export FI_WEFT_IFACE=ib0; exec "$@"', "sh"]
    result = run([*MPICH5.launch(1, 5), *but_in_rank_0, WEFT, "exec", client("mpich5")], check=False)
    assert result.stderr.count('FI_WEFT_IFACE="ib0"') == 1, result


def test_one_rank_speaks_for_those_of_its_node_that_lose_a_peer_alike():
    with_key_of_node = [
        "sh",
        "-c",
        'FI_WEFT_KEY=$(hostname) exec "$@"',
        "sh",
        WEFT,
        "exec",
        OPENMPI4.compile(TRANSPOSE),
    ]
    result = run([*OPENMPI4.launch(2, 8), *with_key_of_node], nodes=2, check=False)
    assert 1 <= result.stderr.count("FI_WEFT_KEY differs") < 16, result
