"""The shaped networks of `weft bench --network`. No test depends on a speed."""

import json
import shutil

import pytest

from harness import WEFT, require_namespaces, run

BRIEF = ["--rounds", "1", "--duration", "1ms", "--timeout", "60", "--size", "4K", "--provider", "weft"]


@pytest.fixture(autouse=True)
def namespaces():
    require_namespaces()


def tool(name):
    return shutil.which(name) or shutil.which(name, path="/usr/sbin:/sbin")


def test_both_nodes_shape_each_link(tmp_path):
    (tmp_path / "tc").write_text(f'#!/bin/sh\n{tool("tc")} "$@" && {tool("tc")} qdisc show >>{tmp_path}/shown\n')
    (tmp_path / "tc").chmod(0o755)
    result = run(["sh", "-c", f'PATH={tmp_path}:$PATH "$@"', "sh", WEFT, "bench", *BRIEF, "--network", "unequal-links"])
    assert "Between nodes (links of 750 and 250 Mbit/s on this machine)" in result.stdout and result.paths == {"tcp"}, (
        result
    )
    shown = [line for line in (tmp_path / "shown").read_text().splitlines() if "tbf" in line]
    for interface, rate in (("eth0", "750Mbit"), ("eth1", "250Mbit")):
        assert sum(f"dev {interface} " in line and f"rate {rate} " in line for line in shown) >= 2, shown


def test_capped_flows_are_named_in_the_json():
    report = json.loads(run([WEFT, "bench", *BRIEF, "--json", "--network", "capped-flows"]).stdout)
    [cell] = report["cells"]
    assert (report["network"], cell["path"], cell["workload"]) == ("capped-flows", "network", "bandwidth")
    assert [result["status"] for result in cell["results"]] == ["ok", "ok"]


@pytest.mark.parametrize(("name", "package"), [("tc", "iproute2"), ("nft", "nftables")])
def test_a_missing_tool_is_named_with_its_package(name, package):
    hide = ["sh", "-ec", f'mount --bind /dev/null {tool(name)}; exec "$@"', "sh"]
    result = run([*hide, WEFT, "bench", "--network", "capped-flows"], check=False)
    assert result.returncode == 1 and f"no {name} to run; install the package {package}" in result.stderr, result


@pytest.mark.parametrize(
    ("options", "complaint"),
    [("three-links", "two-links"), ("two-links --path local", "network path"), ("two-links --connect n1", "excludes")],
)
def test_what_does_not_go_with_it_is_refused(options, complaint):
    result = run([WEFT, "bench", "--network", *options.split()], check=False)
    assert result.returncode != 0 and complaint in result.stderr, result
