# Readers of the files that users bring.

package(default_visibility = ["//:__subpackages__"])

cc_library(
    name = "input_file",
    srcs = ["input_file.cc"],
    hdrs = ["input_file.h"],
    deps = [
        "//status:macros",
        "@conda//:absl",
        "@conda//:zlib",
    ],
)

cc_library(
    name = "text",
    srcs = [
        "encoding.cc",
        "line_reader.cc",
    ],
    hdrs = [
        "encoding.h",
        "line_reader.h",
    ],
    deps = [
        ":input_file",
        "//status:macros",
        "@conda//:absl",
        "@conda//:protobuf",
    ],
)

cc_library(
    name = "csv",
    srcs = [
        "csv.cc",
        "number.cc",
    ],
    hdrs = [
        "csv.h",
        "number.h",
    ],
    deps = [
        ":input_file",
        ":text",
        "//status:macros",
        "@conda//:absl",
    ],
)

cc_library(
    name = "instant",
    srcs = ["instant.cc"],
    hdrs = ["instant.h"],
    deps = ["@conda//:absl"],
)

cc_library(
    name = "json_text",
    srcs = ["json_text.cc"],
    hdrs = ["json_text.h"],
    deps = [
        ":csv",
        ":input_file",
        ":text",
        "//status:macros",
        "@conda//:absl",
        "@conda//:json",
    ],
)

cc_library(
    name = "emissions",
    srcs = [
        "csv_matrix.cc",
        "csv_matrix.h",
        "emissions.cc",
        "json_array.cc",
        "json_array.h",
        "npy.cc",
        "npy.h",
    ],
    hdrs = ["emissions.h"],
    deps = [
        ":csv",
        ":input_file",
        ":json_text",
        ":text",
        "//status:macros",
        "//tensor:view",
        "@conda//:absl",
        "@conda//:json",
    ],
)

cc_test(
    name = "formats_test",
    size = "small",
    srcs = ["formats_test.cc"],
    deps = [
        ":csv",
        ":emissions",
        ":text",
        "//status:test_macros",
        "//tensor:convert",
        "@conda//:absl",
        "@conda//:gtest_main",
        "@conda//:zlib",
    ],
)
