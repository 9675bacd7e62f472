# Training logs as other tools write them. Nothing here knows gRPC or Outfeed's API.

load("//third_party:proto.bzl", "cc_proto")

package(default_visibility = [
    "//client:__subpackages__",
    "//tests:__subpackages__",
])

cc_library(
    name = "log_reader",
    srcs = [
        "account.cc",
        "file_marks.cc",
    ],
    hdrs = [
        "account.h",
        "file_marks.h",
        "log_reader.h",
        "log_sink.h",
    ],
    deps = [
        "//tensor:summary",
        "//tensor:view",
        "@conda//:absl",
    ],
)

cc_library(
    name = "cells",
    srcs = [
        "cell_values.cc",
        "spreadsheet_text.cc",
        "tensor_cells.cc",
    ],
    hdrs = [
        "cell_values.h",
        "exact_number.h",
        "row_source.h",
        "series_name.h",
        "spreadsheet_text.h",
        "tensor_cells.h",
    ],
    deps = [
        ":log_reader",
        "//formats:csv",
        "//formats:instant",
        "//formats:text",
        "//status:macros",
        "//tensor:view",
        "@conda//:absl",
    ],
)

cc_library(
    name = "rows",
    srcs = [
        "callback_rows.cc",
        "cell_lengths.h",
        "csv_rows.cc",
        "epoch_steps.h",
        "json_rows.cc",
        "json_tokens.cc",
        "json_tokens.h",
        "row_log.cc",
        "row_meaning.cc",
        "row_meaning.h",
    ],
    hdrs = [
        "callback_rows.h",
        "csv_rows.h",
        "json_rows.h",
        "row_log.h",
    ],
    visibility = ["//visibility:private"],
    deps = [
        ":cells",
        ":log_reader",
        "//formats:csv",
        "//formats:input_file",
        "//formats:text",
        "//status:macros",
        "@conda//:absl",
    ],
)

cc_proto(
    name = "event",
    visibility = ["//tests/fuzz:__pkg__"],
)

cc_library(
    name = "events",
    srcs = [
        "event_log.cc",
        "event_records.cc",
        "event_values.cc",
        "event_values.h",
        "event_writer.cc",
    ],
    hdrs = [
        "event_log.h",
        "event_records.h",
        "event_writer.h",
    ],
    deps = [
        ":cells",
        ":event_proto",
        ":log_reader",
        "//formats:input_file",
        "//formats:text",
        "//status:macros",
        "//tensor:convert",
        "//tensor:summary",
        "@conda//:absl",
        "@conda//:protobuf",
    ],
)

cc_library(
    name = "open_log",
    srcs = ["open_log.cc"],
    hdrs = ["open_log.h"],
    deps = [
        ":cells",
        ":events",
        ":log_reader",
        ":rows",
        "//formats:text",
        "//status:macros",
        "@conda//:absl",
    ],
)

cc_test(
    name = "logs_test",
    size = "small",
    srcs = ["logs_test.cc"],
    deps = [
        ":cells",
        ":events",
        ":open_log",
        "//status:test_macros",
        "@conda//:absl",
        "@conda//:gtest_main",
    ],
)
