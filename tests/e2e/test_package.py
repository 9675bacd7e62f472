"""The tarball as users get it: unpacked far from the checkout, and run with an empty environment."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import outfeed
from tests.support.harness import ROOT, Server
from tools import environment
from tools.package.archive import make_tarball
from tools.shell import CACHE

pytestmark = pytest.mark.xdist_group("package")

EXAMPLE = ROOT / "examples" / "cpp"


def call(*command, **variables):
    result = subprocess.run([str(word) for word in command], env=variables, cwd="/", capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("package")
    call("tar", "-xzf", make_tarball(folder / "made"), "-C", folder, PATH=os.defpath)
    return (folder / f"outfeed-{outfeed.__version__}").rename(folder / "moved")


@pytest.fixture(scope="module")
def packaged(prefix, tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("packaged"))
    server.program = ["env", "-i", prefix / "bin" / "outfeed-server"]
    with server:
        yield server


@pytest.fixture(scope="module")
def compiler():
    """The machine's own if it has one, as a user would."""
    return shutil.which("g++", path=os.defpath) or environment.ensure("build").program("x86_64-conda-linux-gnu-g++")


def test_nothing_in_it_refers_to_the_build_environment_or_the_checkout(prefix):
    for file in prefix.rglob("*"):
        assert not file.is_symlink()
        if file.is_file():
            content = file.read_bytes()
            assert bytes(CACHE) not in content, file
            assert bytes(ROOT) + b"/" not in content, file
    for program in (prefix / "bin").iterdir():
        assert outfeed.__version__ in call(program, "--version")


def test_it_serves_the_demos_job_with_its_own_libraries(prefix, packaged):
    call(sys.executable, "-m", "examples.demo.train", **{**os.environ, "OUTFEED_SERVER": packaged.address})
    shown = call(prefix / "bin" / "outfeed", "--server", packaged.address, "stats", "demo/digits")
    assert "conv1/output" in shown
    assert len(outfeed.Client(packaged.address).history("demo/digits", "loss")) > 100

    loaded = set(re.findall(r" (/\S+\.so\S*)$", Path(f"/proc/{packaged.process.pid}/maps").read_text(), re.MULTILINE))
    foreign = {Path(library).name for library in loaded if not library.startswith(str(prefix))}
    assert any("librocksdb" in library for library in loaded)
    assert all(re.match(r"ld-|lib(c|m|dl|rt|pthread|resolv|nss_\w+)[.-]", name) for name in foreign), foreign


def test_it_credits_each_library(prefix):
    licences = prefix / "share" / "outfeed" / "licenses"
    assert {"rocksdb", "libgrpc", "openssl", "cli11"} <= {folder.name for folder in licences.glob("*/")}
    assert [folder.name for folder in licences.glob("*/") if not any(folder.iterdir())] == []


def test_a_program_builds_against_it_with_cmake_and_with_pkg_config(prefix, packaged, compiler, tmp_path):
    tools, path = environment.ensure("package"), os.defpath
    settings = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DCMAKE_CXX_COMPILER={compiler}"]
    ninja = ["-GNinja", f"-DCMAKE_MAKE_PROGRAM={tools.program('ninja')}"]
    call(tools.program("cmake"), "-S", EXAMPLE, "-B", tmp_path, *ninja, *settings, PATH=path)
    call(tools.program("cmake"), "--build", tmp_path, PATH=path)

    pkg_config = environment.ensure("build").program("pkg-config")
    flags = call(pkg_config, "--cflags", "--libs", "outfeed", PKG_CONFIG_PATH=str(prefix / "lib/pkgconfig"), PATH=path)
    source = tmp_path / "mean.cc"
    source.write_text("""
        #include <iostream>
        #include <outfeed/tensor.h>
        int main() {
          const float values[] = {1, 2, 6};
          const int64_t shape[] = {3};
          const auto view = outfeed::TensorView::Create(outfeed::DType::kFloat32, shape, as_bytes(std::span(values)));
          std::cout << outfeed::Summarize(*view)->mean;
        }
    """)
    call(compiler, "-std=c++20", source, "-o", tmp_path / "mean", *flags.split(), PATH=path)

    assert call(tmp_path / "mean") == "3"
    output = call(tmp_path / "fit_line", OUTFEED_SERVER=packaged.address, OUTFEED_SPOOL_DIR=str(tmp_path / "spool"))
    assert float(re.search(r"slope: (\S+)", output)[1]) == pytest.approx(3, abs=0.1)
