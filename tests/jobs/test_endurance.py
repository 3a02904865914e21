"""What an MPI job outlasts without weft, it outlasts with weft and no settings."""

from concurrent.futures import ThreadPoolExecutor

from harness import MPIS, SOAK, WEFT, run

PORTS = "20000-20100"


def outage(mpi, seconds, batches):
    # The kernel ends the outage itself. The launcher's connections are spared, or its own barrier would hide a loss.
    cut = f"""nft 'table inet outage {{
      set dark {{ type ipv4_addr; timeout {seconds}s; elements = {{ 10.77.0.1, 10.77.0.2 }}; }};
      chain in {{ type filter hook input priority 0;
        ip saddr @dark tcp sport {PORTS} drop; ip saddr @dark tcp dport {PORTS} drop; }};
    }}'"""
    program = ["env", f"FI_WEFT_PORT_RANGE={PORTS}", WEFT, "exec", mpi.compile("outage.c")]
    return lambda: run([*mpi.launch(2, 1), *program, seconds, batches, " ".join(cut.split("\n"))], nodes=2, timeout=120)


def test_sends_outlast_an_outage_also_if_their_sender_finalizes():
    """The jobs do little but wait, so they all run at once. Only the soak outlasts the warning at 30 s."""
    long_outages = [outage(mpi, 36 if SOAK else 4, 3) for mpi in MPIS]
    early_ends = [outage(mpi, 14 if SOAK else 4, 2) for mpi in MPIS]
    with ThreadPoolExecutor(2 * len(MPIS)) as pool:
        results = list(pool.map(lambda job: job(), long_outages + early_ends))
    for result in results[: len(MPIS)]:
        assert "all 30 arrived in order" in result.stdout, result
        assert result.stderr.count("has been silent for 30 s") in ((1, 2) if SOAK else (0,)), result
    for result in results[len(MPIS) :]:
        assert "all 20 arrived in order" in result.stdout, result
        assert result.paths == {"tcp"}, result


def test_both_ranks_may_send_past_the_budget_before_they_receive(mpi):
    result = mpi.run([mpi.compile("send_first.c")], nodes=2, ranks_per_node=1, env={"FI_WEFT_UNEXPECTED_BUDGET": "4M"})
    assert result.stdout.count("all arrived") == 2, result
    assert result.paths == {"tcp"}, result


def test_a_flood_can_be_received_last_first(mpi):
    result = mpi.run([mpi.compile("last_first.c")], nodes=2, ranks_per_node=1)
    assert result.stdout.count("all arrived") == 2, result
    assert result.paths == {"tcp"}, result
