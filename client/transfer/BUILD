# Moves logs into runs, and runs out into files.

package(default_visibility = ["//visibility:private"])

cc_library(
    name = "held_points",
    srcs = [
        "held_points.cc",
        "scratch_file.cc",
    ],
    hdrs = [
        "held_points.h",
        "scratch_file.h",
    ],
    deps = [
        "//status:macros",
        "@conda//:absl",
    ],
)

cc_library(
    name = "run_records",
    srcs = ["run_records.cc"],
    hdrs = ["run_records.h"],
    deps = [
        "//client/cpp/reading",
        "//formats/logs",
        "//proto:batch_proto",
        "//proto:tensor_conversion",
        "//proto:transfer_proto",
        "//status:macros",
        "@conda//:absl",
    ],
)

cc_library(
    name = "import",
    srcs = [
        "import.cc",
        "import_claim.cc",
        "import_claim.h",
        "import_writers.cc",
        "import_writers.h",
        "run_filler.cc",
        "run_filler.h",
        "server_calls.h",
    ],
    hdrs = [
        "import.h",
        "import_options.h",
    ],
    visibility = ["//client/cli:__pkg__"],
    deps = [
        ":held_points",
        ":run_records",
        "//client/cpp/base",
        "//client/cpp/logging:batch_builder",
        "//client/cpp/reading",
        "//formats",
        "//formats/logs",
        "//proto:ingest_proto",
        "//proto:transfer_proto",
        "//status:macros",
        "@conda//:absl",
    ],
)

cc_library(
    name = "export",
    srcs = [
        "export.cc",
        "export_writers.cc",
        "output_file.cc",
        "output_file.h",
    ],
    hdrs = [
        "export.h",
        "export_writers.h",
    ],
    visibility = ["//client/cli:__pkg__"],
    deps = [
        ":run_records",
        "//client/cpp/base",
        "//client/cpp/reading",
        "//formats/logs",
        "//status:macros",
        "@conda//:absl",
    ],
)

cc_test(
    name = "held_points_test",
    size = "small",
    srcs = ["held_points_test.cc"],
    deps = [
        ":held_points",
        "//status:test_macros",
        "@conda//:gtest_main",
    ],
)
