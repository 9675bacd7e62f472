package(default_visibility = [
    "//server:__subpackages__",
    "//tests/fuzz:__pkg__",
])

cc_library(
    name = "batch_check",
    srcs = ["batch_check.cc"],
    hdrs = ["batch_check.h"],
    deps = [
        "//proto:batch_proto",
        "//proto:tensor_conversion",
        "//server/runs:user_text",
        "//server/series:shard",
        "//status:macros",
        "//tensor",
        "@conda//:absl",
    ],
)

cc_library(
    name = "activity_tracker",
    srcs = ["activity_tracker.cc"],
    hdrs = ["activity_tracker.h"],
    deps = [
        "//proto:batch_proto",
        "//server/runs:lineage",
        "//server/runs:records_proto",
        "//server/series:snapshot",
        "//server/watchdog:rules",
        "@conda//:absl",
    ],
)

cc_library(
    name = "writer_connection",
    srcs = [
        "missing_records.cc",
        "missing_records.h",
        "notices.cc",
        "notices.h",
        "writer_connection.cc",
    ],
    hdrs = ["writer_connection.h"],
    deps = [
        ":activity_tracker",
        ":batch_check",
        "//proto:ingest_proto",
        "//server/api:call",
        "//server/evaluation:evaluator",
        "//server/evaluation:part_store",
        "//server/limits:series_limit",
        "//server/log",
        "//server/metrics",
        "//server/runs:catalog",
        "//server/runs:lineage",
        "//server/runs:run_config",
        "//server/runs:writer_status",
        "//server/series:kinds",
        "//server/series:sealer",
        "//server/series:shard",
        "//server/series:snapshot",
        "//server/watchdog",
        "//server/watchdog:rules",
        "//status:macros",
        "@conda//:absl",
    ],
)

cc_test(
    name = "lineage_model_test",
    srcs = ["lineage_model_test.cc"],
    deps = [
        ":writer_connection",
        "//server/query",
        "//server/runs:lineage",
        "//server/runs:run_config",
        "//server/runs:writer_status",
        "//server/store:memory_store",
        "//status:test_macros",
        "@conda//:absl",
        "@conda//:gtest_main",
    ],
)

cc_library(
    name = "run_watch",
    srcs = ["run_watch.cc"],
    hdrs = ["run_watch.h"],
    deps = [
        "//server/runs:catalog",
        "//server/store",
        "@conda//:absl",
    ],
)

cc_library(
    name = "batch_assembler",
    srcs = ["batch_assembler.cc"],
    hdrs = ["batch_assembler.h"],
    deps = [
        ":batch_check",
        "//proto:ingest_proto",
        "//status:macros",
        "@conda//:absl",
    ],
)

cc_test(
    name = "batch_assembler_test",
    size = "small",
    srcs = ["batch_assembler_test.cc"],
    deps = [
        ":batch_assembler",
        "//status:test_macros",
        "@conda//:gtest_main",
    ],
)

cc_library(
    name = "ingest_session",
    srcs = [
        "committer.cc",
        "ingest_session.cc",
    ],
    hdrs = [
        "committer.h",
        "ingest_session.h",
    ],
    deps = [
        ":batch_assembler",
        ":run_watch",
        ":writer_connection",
        "//proto:ingest_proto",
        "//server/api:method_table",
        "//server/api:work_pool",
        "//server/log",
        "//server/metrics",
        "//server/store",
        "//status:macros",
        "@conda//:absl",
    ],
)

cc_library(
    name = "unary_ingest",
    srcs = ["unary_ingest.cc"],
    hdrs = ["unary_ingest.h"],
    deps = [
        ":writer_connection",
        "//proto:ingest_proto",
        "//status:macros",
        "@conda//:absl",
    ],
)
