# Programs that the end-to-end tests drive. `./run test` builds them along with the C++ tests.

package(default_testonly = True)

cc_binary(
    name = "cpp_job",
    srcs = ["cpp_job.cc"],
    copts = ["-O1"],
    deps = [
        "//client/cpp/logging",
        "//client/cpp/reading",
        "@conda//:absl",
    ],
)

cc_binary(
    name = "libnvidia-ml.so.1",
    srcs = ["fake_nvml.cc"],
    linkshared = True,
)

cc_binary(
    name = "libclock_ahead.so",
    srcs = ["clock_ahead.cc"],
    linkshared = True,
)
