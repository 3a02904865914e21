"""weft as it is installed: under any prefix, and from its Debian package."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import BUILD, OPENMPI4, SOURCE, TRANSPOSE, TRANSPOSED, require, require_namespaces, run

# Covers the two folders that it is given first, and runs the rest of its arguments.
WITHOUT_CHECKOUT = ["sh", "-ec", 'mount -t tmpfs none "$0"; mount -t tmpfs none "$1"; shift; "$@"', BUILD, SOURCE]


def output_of(*command):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, timeout=120, check=True).stdout


@pytest.fixture(scope="module")
def home():
    """A folder that any user can read, with the MPI example in it."""
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o755)
        shutil.copy(OPENMPI4.compile(TRANSPOSE), name)
        yield Path(name)


@pytest.fixture(scope="module")
def moved_prefix(home):
    output_of("cmake", "--install", BUILD, "--prefix", home / "first")
    return (home / "first").rename(home / "moved prefix")


@pytest.fixture(scope="module")
def package(home):
    require("/usr/bin/dpkg-shlibdeps")
    output_of("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", home / "packages")
    (deb,) = (home / "packages").glob("weft_*.deb")
    return deb


def run_example(wrappers, weft, home):
    result = run(
        [*wrappers, *OPENMPI4.launch(1, 4), weft, "exec", home / "transpose"],
        cwd=home,
        env={"OMPI_MCA_pml_base_verbose": 10},
    )
    assert "component weft selected" in result.stderr, result
    assert TRANSPOSED in result.stdout, result
    assert result.paths == {"shm"}, result


def test_moved_prefix_serves_an_ordinary_user_without_the_checkout(moved_prefix, home):
    require_namespaces()
    as_nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "env", f"HOME={home}"]
    run_example([*WITHOUT_CHECKOUT, *(as_nobody if os.geteuid() == 0 else [])], moved_prefix / "bin/weft", home)


def test_libraries_export_only_their_entry_point(moved_prefix):
    exports = {
        library.name: output_of("nm", "-D", "--defined-only", "--format=just-symbols", library).split()
        for library in moved_prefix.rglob("*.so")
    }
    assert exports == {
        "libgni-fi.so": ["fi_prov_ini"],
        "libtcp-fi.so": ["fi_prov_ini"],
        "libweft-fi.so": ["fi_prov_ini"],
        "mca_hook_weft.so": ["mca_hook_weft_component"],
    } | dict.fromkeys(["mca_osc_weft.so", "mca_pml_weft.so"], ["mca_osc_weft_component", "mca_pml_weft_component"])


def test_provider_needs_only_libfabric_and_its_cryptography(moved_prefix):
    (provider,) = moved_prefix.rglob("libweft-fi.so")
    lines = output_of("objdump", "-p", provider).splitlines()
    needed = {line.split()[1].partition(".so")[0] for line in lines if "NEEDED" in line}
    assert {name for name in needed - {"libc", "libm", "libgcc_s", "libstdc++"} if not name.startswith("ld-")} == {
        "libfabric",
        "libgcrypt",
        "libsodium",
    }


def test_man_pages_are_installed(moved_prefix):
    require("/usr/bin/go-md2man")
    assert "FI_WEFT_REPORT" in (moved_prefix / "share/man/man7/fi_weft.7").read_text()
    assert ".SH NAME" in (moved_prefix / "share/man/man1/weft.1").read_text()


def test_package_names_its_dependencies(package):
    depends = output_of("dpkg-deb", "--field", package, "Depends")
    assert "libfabric1" in depends
    assert "libsodium" in depends
    assert "openmpi" not in depends


def test_package_works_without_settings_or_the_checkout(package, home):
    require_namespaces()
    output_of("dpkg-deb", "--extract", package, home / "root")
    lay_over_usr = ["sh", "-ec", 'mount -t overlay -o "lowerdir=$0:/usr" none /usr; "$@"', home / "root/usr"]
    wrappers = [*lay_over_usr, *WITHOUT_CHECKOUT]
    assert "provider: weft" in run([*wrappers, "fi_info"], env={"FI_PROVIDER": "weft"}, cwd=home).stdout
    run_example(wrappers, "/usr/bin/weft", home)
