package(default_visibility = [
    "//server:__subpackages__",
    "//tests/fuzz:__pkg__",
])

cc_library(
    name = "retry",
    hdrs = ["retry.h"],
    deps = [
        "@conda//:absl",
        "@conda//:protobuf",
    ],
)

cc_library(
    name = "core",
    srcs = [
        "core.cc",
        "ingest_methods.cc",
        "query_methods.cc",
        "run_methods.cc",
        "services.h",
        "transfer_methods.cc",
        "transfer_methods.h",
    ],
    hdrs = ["core.h"],
    deps = [
        ":retry",
        "//decoder/service",
        "//proto:run_proto",
        "//server/api:method_table",
        "//server/api:work_pool",
        "//server/decode",
        "//server/ingest:ingest_session",
        "//server/ingest:run_watch",
        "//server/ingest:unary_ingest",
        "//server/log",
        "//server/metrics:run_series",
        "//server/query",
        "//server/retention",
        "//server/retention:policy_proto",
        "//server/runs:run_config",
        "//server/runs:run_view",
        "//server/runs:user_text",
        "//server/runs:writer_status",
        "//server/series:sealer",
        "//server/storage:storage_methods",
        "//server/store",
        "//server/transfer:import_claims",
        "//server/watchdog",
        "@conda//:absl",
        "@conda//:protobuf",
    ],
)
