# What every layer uses: the log, metrics, threads, and what a handler knows of its call.

load("//server:layers.bzl", "layers_above")
load("//third_party:folder.bzl", "cc_folder", "cc_folder_test")

package(default_visibility = layers_above())

cc_folder(
    # The parts of abseil's log, which @conda//:absl leaves out.
    linkopts = [
        "-labsl_log_entry",
        "-labsl_log_globals",
        "-labsl_log_initialize",
        "-labsl_log_internal_log_sink_set",
        "-labsl_log_sink",
    ],
    deps = [
        "//formats/text",
        "@conda//:absl",
        "@conda//:prometheus",
        "@conda//:protobuf",
        "@conda//:spdlog",
    ],
)

cc_folder_test(
    deps = [
        "//server/testing",
        "@conda//:absl",
    ],
)
