package(default_visibility = ["//server:__subpackages__"])

cc_library(
    name = "writer_connection",
    srcs = [
        "batch_check.cc",
        "writer_connection.cc",
    ],
    hdrs = [
        "batch_check.h",
        "writer_connection.h",
    ],
    deps = [
        "//proto:ingest_proto",
        "//proto:tensor_conversion",
        "//server/api:call",
        "//server/evaluation:evaluator",
        "//server/limits:series_limit",
        "//server/metrics",
        "//server/runs:catalog",
        "//server/runs:run_config",
        "//server/runs:user_text",
        "//server/runs:writer_status",
        "//server/series:sealer",
        "//server/series:shard",
        "//server/watchdog",
        "//status:macros",
        "//tensor",
        "@conda//:absl",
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
    name = "ingest_session",
    srcs = [
        "batch_assembler.cc",
        "batch_assembler.h",
        "committer.cc",
        "ingest_session.cc",
    ],
    hdrs = [
        "committer.h",
        "ingest_session.h",
    ],
    deps = [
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
