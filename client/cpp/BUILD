# The C++ client. Programs depend on :run to log, and on :client to read.

package(default_visibility = [
    "//client:__subpackages__",
    "//tests/fuzz:__pkg__",
])

cc_library(
    name = "json",
    srcs = ["json.cc"],
    hdrs = ["json.h"],
    deps = [
        "//formats/text",
        "@conda//:absl",
        "@conda//:json",
    ],
)

cc_library(
    name = "connection",
    srcs = [
        "connection.cc",
        "dialer.cc",
        "dialer.h",
        "endpoint.cc",
        "tls.cc",
        "tls.h",
    ],
    hdrs = [
        "address_list.h",
        "connection.h",
        "endpoint.h",
    ],
    visibility = [
        "//client:__subpackages__",
        "//tests/bench:__pkg__",
    ],
    deps = [
        "//formats/text",
        "//status:macros",
        "@conda//:absl",
        "@conda//:grpc",
        "@conda//:openssl",
    ],
)

cc_library(
    name = "decode_requests",
    srcs = ["decode_requests.cc"],
    hdrs = [
        "decode_options.h",
        "decode_requests.h",
    ],
    deps = [
        "//formats/text",
        "//proto:ctc_proto",
        "//proto:tensor_conversion",
        "//status:macros",
        "//tensor",
        "@conda//:absl",
    ],
)

cc_library(
    name = "client",
    srcs = [
        "client.cc",
        "decode_stream.cc",
        "decoding.cc",
        "watchdog.cc",
    ],
    hdrs = [
        "client.h",
        "decode_stream.h",
        "query_options.h",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":connection",
        ":decode_requests",
        "//formats/text",
        "//proto:decode_proto",
        "//proto:query_proto",
        "//proto:run_proto",
        "//proto:tensor_conversion",
        "//proto:watchdog_proto",
        "//status:macros",
        "@conda//:absl",
    ],
)

cc_library(
    name = "process",
    srcs = [
        "process.cc",
        "signals.cc",
    ],
    hdrs = [
        "process.h",
        "signals.h",
    ],
    linkopts = ["-pthread"],
    deps = ["@conda//:absl"],
)

cc_library(
    name = "identity",
    srcs = ["identity.cc"],
    hdrs = [
        "identity.h",
        "run_options.h",
        "warner.h",
    ],
    deps = [
        ":connection",
        ":json",
        "//formats/text",
        "//proto:writer_proto",
        "//status:macros",
        "@conda//:absl",
    ],
)

cc_library(
    name = "spool",
    srcs = [
        "spool_folder.cc",
        "spool_reader.cc",
        "spool_record.cc",
        "spool_writer.cc",
    ],
    hdrs = [
        "outgoing.h",
        "spool_folder.h",
        "spool_reader.h",
        "spool_record.h",
        "spool_writer.h",
    ],
    deps = [
        ":connection",
        ":process",
        "//proto:ingest_proto",
        "//status:macros",
        "@conda//:absl",
        "@conda//:zlib",
    ],
)

cc_library(
    name = "delivery",
    srcs = [
        "sender.cc",
        "spool_delivery.cc",
    ],
    hdrs = [
        "sender.h",
        "spool_delivery.h",
        "store_loss.h",
    ],
    deps = [
        ":connection",
        ":identity",
        ":spool",
        "//proto:ingest_proto",
        "//status:macros",
        "@conda//:absl",
    ],
)

cc_library(
    name = "sync",
    srcs = ["sync.cc"],
    hdrs = ["sync.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":connection",
        ":delivery",
        "//formats/text",
        "//status:macros",
        "@conda//:absl",
    ],
)

cc_library(
    name = "batch_queue",
    srcs = [
        "batch_builder.cc",
        "batch_queue.cc",
        "declarations.cc",
    ],
    hdrs = [
        "batch_builder.h",
        "batch_queue.h",
        "budget.h",
        "declarations.h",
        "record_counts.h",
    ],
    deps = [
        ":identity",
        ":json",
        ":process",
        "//formats/text",
        "//proto:batch_proto",
        "@conda//:absl",
    ],
)

cc_library(
    name = "writers",
    srcs = [
        "courier.cc",
        "courier.h",
        "forked_writer.cc",
        "forked_writer.h",
        "open_run.cc",
        "outbox.cc",
        "run_writer.cc",
        "streaming_writer.cc",
        "streaming_writer.h",
        "system_monitor.cc",
    ],
    hdrs = [
        "offenders.h",
        "open_run.h",
        "outbox.h",
        "run_writer.h",
        "system_monitor.h",
    ],
    linkopts = ["-ldl"],
    deps = [
        ":batch_queue",
        ":connection",
        ":delivery",
        ":identity",
        ":process",
        ":spool",
        "//formats/text",
        "//status:macros",
        "//tensor",
        "@conda//:absl",
    ],
)

cc_library(
    name = "run",
    srcs = ["run.cc"],
    hdrs = ["run.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":decode_requests",
        ":identity",
        ":json",
        ":writers",
        "//formats/text",
        "//proto:tensor_conversion",
        "//status:macros",
        "//tensor",
        "@conda//:absl",
    ],
)

cc_binary(
    name = "run_benchmark",
    srcs = ["run_benchmark.cc"],
    deps = [
        ":run",
        "//status:macros",
        "@conda//:absl",
    ],
)

# What needs a server is tested in tests/e2e.
cc_test(
    name = "unit_test",
    size = "small",
    srcs = [
        "batch_queue_test.cc",
        "spool_test.cc",
        "text_test.cc",
    ],
    copts = ["-O1"],
    deps = [
        ":batch_queue",
        ":connection",
        ":json",
        ":spool",
        "//formats/text",
        "//status:test_macros",
        "@conda//:gtest_main",
    ],
)
