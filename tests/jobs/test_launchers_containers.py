"""An MPI program in a container that has none of the host's /usr, with weft bound into it, installed in it, or not."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, WEFT, require, run
from launchers import HYDRA, PRTERUN, assert_one_job, client


@pytest.fixture(scope="module")
def provider():
    return next(BUILD.glob("lib*/**/libweft-fi.so"))


@pytest.fixture(scope="module")
def image(tmp_path_factory, provider):
    """A tree with the MPICH program as /app, and the libraries that it and the provider need."""
    root = tmp_path_factory.mktemp("image")
    shutil.copy(client("mpich5"), root / "app")
    listing = subprocess.check_output(["ldd", client("mpich5"), provider], text=True)
    for library in map(Path, set(re.findall(r"(/\S+) \(0x", listing))):
        copy = root / library.relative_to("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(library, copy)
    return root


def bubblewrap(image, *options):
    """Mounts the image's folders on an empty root, so that mount points leave nothing behind in the image."""
    folders = [word for entry in image.iterdir() for word in ("--bind", entry, f"/{entry.name}")]
    system = ["--dev-bind", "/dev", "/dev", "--proc", "/proc", "--ro-bind", "/sys", "/sys", "--chdir", "/"]
    return [require("/usr/bin/bwrap"), *folders, *system, *options, "/app"]


def test_weft_bound_into_the_image(image, provider):
    result = PRTERUN.run(*bubblewrap(image, "--ro-bind", provider.parent, provider.parent))
    assert_one_job(result, ["n1", "n1", "n2", "n2"])
    assert result.paths == {"tcp"}, result
    assert "container" not in result.stderr


def test_weft_installed_in_the_image(image, provider):
    result = HYDRA.run(*bubblewrap(image, "--ro-bind", provider, "/usr/local/lib/libfabric/libweft-fi.so"))
    assert_one_job(result, ["n1", "n1", "n2", "n2"])
    assert result.paths == {"tcp"}, result
    assert "container" not in result.stderr


@pytest.mark.parametrize("launcher", [PRTERUN, None], ids=["prterun", "alone"])
def test_image_that_cannot_see_weft_is_told_how(image, provider, launcher):
    result = run([*(launcher.launch((2,)) if launcher else []), WEFT, "exec", *bubblewrap(image)], check=False)
    assert result.returncode != 0
    assert f"container cannot see {provider}" in result.stderr, result
    assert f"--ro-bind {provider.parent} {provider.parent}" in result.stderr
