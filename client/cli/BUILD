# The `outfeed` command.

cc_library(
    name = "command",
    srcs = ["command.cc"],
    hdrs = [
        "command.h",
        "commands.h",
    ],
    deps = [
        "//client/cpp:text",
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
        "//client/cpp:json",
        "//client/cpp:text",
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
    name = "query_commands",
    srcs = [
        "chart_commands.cc",
        "flat_config.h",
        "run_commands.cc",
        "run_parameters.h",
        "series_commands.cc",
    ],
    copts = ["-O1"],
    deps = [
        ":command",
        ":output",
        ":text_chart",
        "//client/cpp:client",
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
        ":output",
        ":query_commands",
        "//client/cpp:client",
        "//status:macros",
    ],
)
