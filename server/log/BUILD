package(default_visibility = ["//server:__subpackages__"])

cc_library(
    name = "log",
    srcs = [
        "escape.cc",
        "log.cc",
    ],
    hdrs = [
        "escape.h",
        "log.h",
    ],
    # The parts of abseil's log, which @conda//:absl leaves out.
    linkopts = [
        "-labsl_log_entry",
        "-labsl_log_globals",
        "-labsl_log_initialize",
        "-labsl_log_internal_log_sink_set",
        "-labsl_log_sink",
    ],
    deps = [
        "@conda//:absl",
        "@conda//:spdlog",
    ],
)
