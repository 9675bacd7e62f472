package(default_visibility = [
    "//server:__subpackages__",
    "//tests/fuzz:__pkg__",
])

# Records, their summaries and their compression.
cc_library(
    name = "kinds",
    srcs = [
        "columns.cc",
        "scalar_kind.cc",
        "tensor_kind.cc",
    ],
    hdrs = [
        "columns.h",
        "extent.h",
        "grid.h",
        "scalar_kind.h",
        "tensor_kind.h",
    ],
    deps = [
        "//server/store",
        "//tensor",
        "@conda//:absl",
        "@conda//:zstd",
    ],
)

# What a shard stores.
cc_library(
    name = "shard",
    srcs = [
        "blobs.cc",
        "fresh_streams.cc",
        "journal.cc",
        "manifest.cc",
        "piece.cc",
        "segment.cc",
    ],
    hdrs = [
        "blobs.h",
        "fresh_streams.h",
        "journal.h",
        "manifest.h",
        "piece.h",
        "segment.h",
    ],
    deps = [
        ":kinds",
        "//proto:batch_proto",
        "//proto:tensor_conversion",
        "//server/store",
        "//status:macros",
        "@conda//:absl",
    ],
)

cc_library(
    name = "seal",
    srcs = ["seal.cc"],
    hdrs = [
        "seal.h",
        "spine_builder.h",
    ],
    deps = [
        ":kinds",
        ":shard",
        "//proto:batch_proto",
        "//server/store",
        "//status:macros",
        "@conda//:absl",
    ],
)

cc_library(
    name = "snapshot",
    srcs = [
        "expansion_lease.cc",
        "snapshot.cc",
    ],
    hdrs = [
        "expansion_lease.h",
        "snapshot.h",
        "stream_reader.h",
    ],
    deps = [
        ":kinds",
        ":shard",
        "//proto:batch_proto",
        "//server/api:call",
        "//server/runs:run_view",
        "//server/runs:user_text",
        "//server/store",
        "//status:macros",
        "@conda//:absl",
    ],
)

cc_library(
    name = "shard_scheduler",
    srcs = [
        "shard_scheduler.cc",
        "work_claim.cc",
    ],
    hdrs = [
        "shard_scheduler.h",
        "work_claim.h",
    ],
    deps = [
        "//server/log",
        "//server/store",
        "//status:macros",
        "@conda//:absl",
    ],
)

cc_library(
    name = "sealer",
    srcs = ["sealer.cc"],
    hdrs = ["sealer.h"],
    deps = [
        ":seal",
        ":shard",
        ":shard_scheduler",
        "//server/metrics",
        "//server/runs:catalog",
        "//status:macros",
        "@conda//:absl",
    ],
)

cc_test(
    name = "series_test",
    srcs = ["series_test.cc"],
    deps = [
        ":kinds",
        ":seal",
        ":shard",
        ":shard_scheduler",
        ":snapshot",
        "//proto:batch_proto",
        "//server/store:memory_store",
        "//status:test_macros",
        "@conda//:gtest_main",
    ],
)

cc_test(
    name = "shard_scheduler_test",
    srcs = ["shard_scheduler_test.cc"],
    deps = [
        ":shard_scheduler",
        "//server/store:memory_store",
        "//status:test_macros",
        "@conda//:gtest_main",
    ],
)
