# The `outfeed` command.

cc_library(
    name = "command",
    srcs = ["command.cc"],
    hdrs = [
        "command.h",
        "commands.h",
    ],
    deps = [
        "//formats",
        "//formats/text",
        "//status:macros",
        "@conda//:absl",
    ],
)

cc_library(
    name = "command_line",
    srcs = ["command_line.cc"],
    hdrs = ["command_line.h"],
    # CLI11 is slow to optimise, and reads only a few words.
    copts = [
        "-O0",
        "-U_FORTIFY_SOURCE",
    ],
    deps = [
        ":command",
        "@conda//:absl",
        "@conda//:cli11",
    ],
)

cc_library(
    name = "output",
    srcs = [
        "table.cc",
        "terminal.cc",
    ],
    hdrs = [
        "table.h",
        "terminal.h",
    ],
    deps = [
        "//client/cpp/base",
        "//formats/text",
        "@conda//:absl",
    ],
)

cc_library(
    name = "text_chart",
    srcs = ["text_chart.cc"],
    hdrs = ["text_chart.h"],
    deps = [
        "//proto:query_proto",
        "@conda//:absl",
    ],
)

cc_library(
    name = "run_parameters",
    hdrs = ["run_parameters.h"],
    deps = [
        ":command",
        "//client/cpp/reading",
    ],
)

cc_library(
    name = "query_commands",
    srcs = [
        "chart_commands.cc",
        "examples_command.cc",
        "flat_config.h",
        "run_commands.cc",
        "series_commands.cc",
        "watchdog_commands.cc",
    ],
    copts = ["-O1"],
    deps = [
        ":command",
        ":output",
        ":run_parameters",
        ":text_chart",
        "//client/cpp/reading",
        "//tensor",
        "@conda//:absl",
    ],
)

cc_library(
    name = "decode_commands",
    srcs = [
        "align_commands.cc",
        "decode_command.cc",
        "decode_engine.cc",
        "decode_engine.h",
        "decode_input.cc",
        "decode_input.h",
        "decode_output.cc",
        "decode_output.h",
    ],
    copts = ["-O1"],
    deps = [
        ":command",
        ":output",
        "//client/cpp/decoding",
        "//client/cpp/reading",
        "//decoder/service",
        "//decoder/text",
        "//formats",
        "//proto:decode_proto",
        "//proto:tensor_conversion",
        "//status:macros",
        "@conda//:absl",
    ],
)

cc_library(
    name = "storage_commands",
    srcs = ["storage_commands.cc"],
    deps = [
        ":command",
        ":output",
        "//client/cpp/reading",
        "//formats/backup",
        "//proto:storage_proto",
        "@conda//:absl",
    ],
)

cc_library(
    name = "sync_command",
    srcs = ["sync_command.cc"],
    deps = [
        ":command",
        ":output",
        "//client/cpp/transport",
        "@conda//:absl",
    ],
)

cc_library(
    name = "token_command",
    srcs = ["token_command.cc"],
    copts = ["-O1"],
    deps = [
        ":command",
        ":output",
        "//client/cpp/reading",
        "//proto:access_proto",
        "@conda//:absl",
    ],
)

cc_library(
    name = "transfer_commands",
    srcs = [
        "long_task.cc",
        "long_task.h",
        "transfer_commands.cc",
    ],
    copts = ["-O1"],
    deps = [
        ":command",
        ":output",
        ":run_parameters",
        "//client/transfer:export",
        "//client/transfer:import",
        "@conda//:absl",
    ],
)

cc_library(
    name = "completion",
    srcs = ["completion.cc"],
    hdrs = ["completion.h"],
    copts = ["-O1"],
    deps = [
        ":command",
        ":output",
        "//client/cpp/reading",
        "@conda//:absl",
    ],
)

cc_binary(
    name = "outfeed",
    srcs = ["main.cc"],
    visibility = ["//visibility:public"],
    deps = [
        ":command",
        ":command_line",
        ":completion",
        ":decode_commands",
        ":output",
        ":query_commands",
        ":storage_commands",
        ":sync_command",
        ":token_command",
        ":transfer_commands",
        "//client/cpp/reading",
        "//status:macros",
        "//version",
    ],
)
