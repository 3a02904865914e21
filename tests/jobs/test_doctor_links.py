"""`weft doctor` on nodes that have several links."""

import json

import pytest

from harness import WEFT, run
from launchers import HYDRA

# Gives node nK the address 10.78.0.K on eth1, with a switch of its own. `on NODE COMMAND...` runs a command there.
SECOND_NETWORK = """
on() { host=$1; shift; nsenter -t "$(cat "/run/weft/$host")" -n "$@"; }
firewall() { on "$1" nft "add table inet t; add chain inet t c { type filter hook $2 priority 0; }
                          add rule inet t c $3"; }
on switch ip link add br1 up type bridge
for k in $(seq "$WEFT_NODES"); do
  on switch ip link add "second$k" up master br1 type veth peer name eth1 netns "$(cat "/run/weft/n$k")"
  on "n$k" ip address add "10.78.0.$k/24" dev eth1
  on "n$k" ip link set eth1 up
done
"""
ENDS = ("eth1 of n1 (10.78.0.1)", "eth1 of n2 (10.78.0.2)")


def doctor(setup="", *, ranks=(1, 1), options=("--json",), afterwards="", **env):
    script = f'{SECOND_NETWORK}{setup}\n"$@"\n{afterwards}'
    command = ["sh", "-ec", script, "sh", *HYDRA.launch(ranks), WEFT, "doctor", *options]
    output = run(command, nodes=len(ranks), env=env).stdout
    return json.loads(output) if "--json" in options else output


def trials(report):
    return sorted((link["from"], link["to"], link["to_end"]["interface"], link["ok"]) for link in report["links"])


def test_each_node_tries_all_links_to_the_next_inside_a_full_port_range():
    setup = "firewall n2 input 'iifname eth1 tcp flags syn / syn,ack tcp dport != 20000 drop'"
    report = doctor(setup, ranks=(1, 1, 1, 1), FI_WEFT_PORT_RANGE="20000-20000")
    assert trials(report) == [(rank, (rank + 1) % 4, name, True) for rank in range(4) for name in ("eth0", "eth1")]
    assert report["findings"] == []


@pytest.mark.parametrize(
    ("fault", "kind", "words", "fix"),
    [
        ("on switch ip link set second2 nomaster", "link-dead", "is dead", "cables"),
        ("on n2 ip link set eth1 down", "link-dead", "eth1 of n2 is down", "interfaces are up"),
        ("on switch ip link set second2 mtu 1000", "link-drops-large", "large ones do not", "same MTU"),
        ("on n2 ip link set eth1 mtu 1400", "link-mtu-differs", "1500 at the first end and 1400", "same MTU"),
    ],
)
def test_bad_second_link_is_one_warning(fault, kind, words, fix):
    report = doctor(fault, ranks=(2, 1))
    [found] = report["findings"]
    assert (found["id"], found["severity"], found["ranks"]) == (kind, "warning", [0, 2])
    assert all(part in found["text"] for part in (*ENDS, words)) and fix in found["fix"], found
    assert {(0, 2, "eth0", True), (2, 0, "eth0", True)} < set(trials(report))


def test_link_with_only_ipv6_is_tried_and_one_with_both_families_once():
    setup = """for k in 1 2; do
      on n$k ip address flush dev eth1
      on n$k ip address add fd00:1::$k/64 dev eth1 nodad
      on n$k ip address add fd00::$k/64 dev eth0 nodad
    done"""
    assert "eth0 passed 2 of 2 trials, eth1 passed 2 of 2 trials" in doctor(setup, options=())


@pytest.mark.parametrize("allowed", ["^eth1", "10.77.0.0/16"])
def test_excluded_interface_carries_nothing(allowed):
    setup = "firewall n1 output 'oifname eth1 meta l4proto tcp counter'"
    report = doctor(setup, afterwards="nft list ruleset | grep -q 'packets 0 '", FI_WEFT_IFACE=allowed)
    assert (report["links"], report["findings"]) == ([], [])


@pytest.mark.parametrize(
    "setup",
    [
        "for k in 1 2; do on n$k ip link set eth1 down; on n$k ip link set eth1 name docker0 up; done",
        "on n2 ip address flush dev eth1; on n2 ip address add 10.78.0.1/24 dev eth1",
    ],
    ids=["container bridge", "same address"],
)
def test_what_is_no_link_is_not_tried(setup):
    report = doctor(setup)
    assert (report["links"], report["findings"]) == ([], [])
