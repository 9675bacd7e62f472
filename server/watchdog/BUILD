load("//third_party:proto.bzl", "cc_proto")

package(default_visibility = ["//visibility:private"])

cc_proto(
    name = "records",
    deps = ["//proto:watchdog"],
)

cc_library(
    name = "rules",
    srcs = [
        "meaning.cc",
        "rules.cc",
        "wording.cc",
    ],
    hdrs = [
        "finding.h",
        "meaning.h",
        "rules.h",
        "wording.h",
    ],
    visibility = ["//server/ingest:__pkg__"],
    deps = [
        "//proto:watchdog_proto",
        "//server/runs:user_text",
        "//status:macros",
        "//tensor",
        "@conda//:absl",
        "@conda//:protobuf",
    ],
)

# From records and pulses to findings. Nothing here touches the store.
cc_library(
    name = "judges",
    srcs = [
        "episodes.cc",
        "loss_trend.cc",
        "outlier_rule.cc",
        "scalar_judge.cc",
        "signs.cc",
        "silence_rules.cc",
        "tensor_judge.cc",
    ],
    hdrs = [
        "episodes.h",
        "loss_trend.h",
        "rank_rules.h",
        "scalar_judge.h",
        "signs.h",
        "tensor_judge.h",
        "verdict.h",
    ],
    deps = [
        ":records_proto",
        ":rules",
        "//proto:batch_proto",
        "//proto:run_proto",
        "//tensor",
        "@conda//:absl",
    ],
)

cc_library(
    name = "ledger",
    srcs = [
        "ledger.cc",
        "run_rules.cc",
    ],
    hdrs = [
        "keys.h",
        "ledger.h",
        "run_rules.h",
    ],
    deps = [
        ":judges",
        ":records_proto",
        ":rules",
        "//server/runs:catalog",
        "//server/store",
        "@conda//:absl",
    ],
)

cc_library(
    name = "raw_tensors",
    srcs = [
        "npy_writer.cc",
        "npy_writer.h",
        "raw_tensors.cc",
        "recent_tensors.cc",
    ],
    hdrs = [
        "raw_tensors.h",
        "recent_tensors.h",
    ],
    deps = [
        ":records_proto",
        "//server/runs:run_view",
        "//server/runs:user_text",
        "//server/store",
        "//tensor",
        "@conda//:absl",
    ],
)

cc_library(
    name = "why",
    srcs = [
        "lead_up.h",
        "tensor_search.cc",
        "tensor_search.h",
        "why.cc",
        "why_message.cc",
    ],
    hdrs = ["why.h"],
    deps = [
        ":rules",
        "//proto:tensor_conversion",
        "//server/api:call",
        "//server/runs:run_view",
        "//server/runs:user_text",
        "//server/series:kinds",
        "//server/series:shard",
        "//server/series:snapshot",
        "@conda//:absl",
    ],
)

cc_library(
    name = "http_post",
    srcs = ["http_post.cc"],
    hdrs = ["http_post.h"],
    deps = [
        "@conda//:absl",
        "@conda//:httplib",
    ],
)

cc_library(
    name = "notifier",
    srcs = [
        "notifier.cc",
        "webhook.cc",
    ],
    hdrs = [
        "notifier.h",
        "webhook.h",
    ],
    deps = [
        ":http_post",
        ":ledger",
        ":rules",
        "//server/log",
        "//server/metrics",
        "//server/runs:catalog",
        "//server/runs:user_text",
        "//server/series:shard_scheduler",
        "//server/store",
        "//server/watchdog/config:settings_proto",
        "//status:macros",
        "@conda//:absl",
        "@conda//:protobuf",
    ],
)

cc_library(
    name = "watched_run",
    srcs = [
        "pulses.cc",
        "pulses.h",
        "watched_run.cc",
        "watched_writer.cc",
    ],
    hdrs = [
        "watched_run.h",
        "watched_writer.h",
    ],
    deps = [
        ":judges",
        ":ledger",
        ":notifier",
        ":raw_tensors",
        "//proto:query_proto",
        "//server/log",
        "//server/metrics",
        "//server/query",
        "//server/runs:catalog",
        "//server/runs:user_text",
        "//server/runs:writer_status",
        "//server/series:snapshot",
        "//server/store",
        "//status:macros",
        "@conda//:absl",
    ],
)

cc_library(
    name = "watchdog",
    srcs = [
        "methods.cc",
        "methods.h",
        "watchdog.cc",
    ],
    hdrs = ["watchdog.h"],
    visibility = ["//server:__subpackages__"],
    deps = [
        ":ledger",
        ":raw_tensors",
        ":watched_run",
        ":why",
        "//server/api:method_table",
        "//server/query",
        "//server/runs:catalog",
        "//server/services:retry",
        "//server/watchdog/config:settings_proto",
        "@conda//:absl",
    ],
)

cc_test(
    name = "watchdog_test",
    size = "small",
    srcs = ["watchdog_test.cc"],
    copts = [
        "-O0",
        "-U_FORTIFY_SOURCE",
    ],
    deps = [
        ":ledger",
        ":watched_run",
        "//server/runs:writer_status",
        "//server/store:memory_store",
        "//status:test_macros",
        "@conda//:gtest_main",
    ],
)
