"""A job that cannot start on weft says why, and not once for each rank."""

import pytest

from harness import MPICH5, OPENMPI4, OPENMPI5
from launchers import client


@pytest.mark.parametrize(
    ("mpi", "variables", "cause"),
    [
        (OPENMPI4, {"FI_WEFT_IFACE": "eht0"}, 'FI_WEFT_IFACE="eht0" has "eht0", which is no interface'),
        (OPENMPI5, {"FI_WEFT_TIMEOUT": "soon"}, 'FI_WEFT_TIMEOUT="soon" is not a time'),
        (MPICH5, {"FI_WEFT_PORT_RANGE": "20000-20001"}, "all 2 ports of FI_WEFT_PORT_RANGE=20000-20001 are in use"),
    ],
    ids=["interface", "time", "ports"],
)
def test_the_cause_is_one_line_or_two(mpi, variables, cause):
    result = mpi.run([client(mpi.name)], ranks_per_node=6, env=variables, check=False)
    assert result.returncode != 0, result
    assert 1 <= result.stderr.count(cause) <= 2, result
