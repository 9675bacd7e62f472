# Programs that benchmarks drive. Tests need none of them, so //... leaves them out.

package(default_testonly = True)

cc_binary(
    name = "bare_server",
    srcs = ["bare_server.cc"],
    tags = ["manual"],
    deps = [
        "@conda//:grpc",
        "@conda//:rocksdb",
    ],
)

cc_binary(
    name = "load",
    srcs = ["load.cc"],
    tags = ["manual"],
    deps = [
        "//client/cpp/logging",
        "//client/cpp/transport",
        "//proto:ingest_proto",
        "//status:macros",
        "@conda//:absl",
    ],
)
