"""A job uses every link that it may, and sees nothing of one that fails."""

import re

import pytest

from harness import MPICH5, OPENMPI4, PROGRAMS, SOAK, WEFT, run

LINK_LINE = re.compile(r"link (\w+) \S+: (\d+) bytes out, \d+ bytes in, (\d+) connections, \d+ breaks, (\d+) failovers")
SUBNETS = pytest.mark.parametrize("subnets", [2, 1], ids=["two-subnets", "one-subnet"])


def run_on_links(folder, *, mpi=OPENMPI4, subnets=2, failures=0, **variables):
    """Returns the result, and the bytes that left one node by each of its interfaces."""
    job = [*mpi.launch(2, 2), WEFT, "exec", "--all-traffic", mpi.compile("checked_traffic.c")]
    result = run(
        [PROGRAMS / "with_links", subnets, failures, *job],
        nodes=2,
        cwd=folder,
        env={"FI_WEFT_IFACE": "eth1,eth2"} | variables,
        timeout=400 if SOAK else 120,
    )
    assert result.stdout.count("rounds are right") == 4, result
    return result, {name: int(count) for name, count in re.findall(r"(eth\d) sent (\d+)", result.stdout)}


@SUBNETS
def test_both_links_carry_stripes(subnets, tmp_path):
    result, sent = run_on_links(tmp_path, subnets=subnets)
    assert sent["eth2"] > sent["eth1"] / 20 > sent["eth0"], result
    assert {name for name, *_ in LINK_LINE.findall(result.stderr)} == {"eth1", "eth2"}, result


def test_one_stream_turns_striping_off(tmp_path):
    result, _ = run_on_links(tmp_path, FI_WEFT_STREAMS=1)
    assert [(name, connections) for name, _, connections, _ in LINK_LINE.findall(result.stderr)] == [("eth1", "2")] * 4


def test_only_the_named_card_of_a_subnet_is_used(tmp_path):
    result, sent = run_on_links(tmp_path, subnets=1, FI_WEFT_IFACE="eth2")
    assert sent["eth2"] > 100 * (sent["eth1"] + sent["eth0"]), result


@pytest.mark.parametrize(("mpi", "subnets"), [(OPENMPI4, 2), (MPICH5, 1)], ids=["two-subnets", "one-subnet"])
def test_job_survives_link_failures(mpi, subnets, tmp_path):
    result, sent = run_on_links(tmp_path, mpi=mpi, subnets=subnets, failures=100 if SOAK else 4)
    assert sum(int(failovers) for *_, failovers in LINK_LINE.findall(result.stderr)) > 0, result
    assert sent["eth0"] < sent["eth1"] / 20, result


def test_traffic_takes_no_default_route_while_the_named_link_is_down(tmp_path):
    script = """
        ip link add eth1 up type veth peer name eth1 netns "$(cat /run/weft/n2)"
        ip address add 10.78.0.1/24 dev eth1; ip route add default via 10.77.0.2
        $WEFT_NSH n2 'ip address add 10.78.0.2/24 dev eth1; ip link set eth1 up; ip route add default via 10.77.0.1'
        "$@" &
        until [ -s rounds ] || ! kill -0 $!; do sleep 0.1; done
        ip link set eth1 down; $WEFT_NSH n2 ip link set eth1 down; sleep 1
        ip link set eth1 up; $WEFT_NSH n2 ip link set eth1 up
        touch stop; wait $! && cat /sys/class/net/eth0/statistics/tx_bytes
    """
    job = [*MPICH5.launch(2, 2), WEFT, "exec", MPICH5.compile("checked_traffic.c")]
    result = run(["sh", "-c", script, "sh", *job], nodes=2, cwd=tmp_path, env={"FI_WEFT_IFACE": "eth1"})
    assert int(result.stdout.split()[-1]) < 200_000, result


def test_a_peer_that_only_a_forbidden_link_reaches_is_refused_by_name():
    second_card = (
        'ip link add eth9 up type veth peer name far; ip link set far up; ip address add 10.9.0.1/24 dev eth9; "$@"'
    )
    by_rank = ["sh", "-c", '[ "$PMI_RANK" = 0 ] && export FI_WEFT_IFACE=eth9; exec "$@"', "sh"]
    job = [*MPICH5.launch(2, 1), *by_rank, WEFT, "exec", MPICH5.compile("one_word.c")]
    result = run(["sh", "-c", second_card, "sh", *job], nodes=2, check=False)
    assert result.returncode != 0 and "FI_WEFT_IFACE rules out the interface" in result.stderr, result
