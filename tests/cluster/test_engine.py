"""The C++ suites that every engine passes, on the sharded MongoDB."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.harness import ROOT
from tests.support.jobs import SOAK

pytestmark = pytest.mark.xdist_group("cluster")

PARTS = 5


@pytest.mark.timeout(3000 if SOAK else 300)
@pytest.mark.parametrize("suite", ["server/store/test", "server/query/model/test"])
def test_suite_passes_on_mongodb(mongodb, tmp_path, suite):
    program = ROOT / "bazel-bin" / suite
    assert program.exists(), f"build it with `./run bazel build {suite}`"

    def run(part):
        """They mostly wait, so they run side by side. Returns how many tests passed."""
        report = tmp_path / f"{part}.json"
        variables = {"OUTFEED_TEST_MONGODB": mongodb.entry.address, "GTEST_OUTPUT": f"json:{report}"}
        variables |= {"GTEST_FILTER": "*/MongoDb", "GTEST_TOTAL_SHARDS": str(PARTS), "GTEST_SHARD_INDEX": str(part)}
        done = subprocess.run([program], env=os.environ | variables, capture_output=True)
        assert done.returncode == 0, done.stdout.decode(errors="replace")[-5000:]
        return json.loads(report.read_text())["tests"]

    with ThreadPoolExecutor(PARTS) as pool:
        passed = sum(pool.map(run, range(PARTS)))
    listed = subprocess.run([program, "--gtest_list_tests", "--gtest_filter=*/RocksDb"], capture_output=True, text=True)
    assert passed == listed.stdout.count("/RocksDb") > 0
