# The C++ client. Programs depend on //client/sdk:outfeed. Each part uses only those after it:
# logging and reading; decoding; transport; spool; base.

package_group(
    name = "users",
    packages = [
        "//client/cli/...",
        "//client/cpp",
        "//client/sdk",
        "//client/transfer/...",
        "//tests/...",
    ],
)

cc_binary(
    name = "run_benchmark",
    srcs = ["run_benchmark.cc"],
    deps = [
        "//client/cpp/logging",
        "//status:macros",
        "@conda//:absl",
    ],
)
