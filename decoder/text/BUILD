# Between labels and text, and how far one text is from another.

package(default_visibility = ["//:__subpackages__"])

cc_library(
    name = "words",
    srcs = ["words.cc"],
    hdrs = ["words.h"],
    visibility = ["//decoder:__subpackages__"],
    deps = ["@conda//:absl"],
)

cc_library(
    name = "edit_distance",
    srcs = ["edit_distance.cc"],
    hdrs = ["edit_distance.h"],
    deps = [
        "//formats/text",
        ":words",
        "@conda//:absl",
    ],
)

cc_library(
    name = "vocabulary",
    srcs = ["vocabulary.cc"],
    hdrs = ["vocabulary.h"],
    deps = [
        "//formats/text",
        ":words",
        "//decoder:path",
        "@conda//:absl",
    ],
)

cc_library(
    name = "speller",
    srcs = ["speller.cc"],
    hdrs = ["speller.h"],
    deps = [
        "//formats/text",
        ":vocabulary",
        "//formats:input_file",
        "//formats:text",
        "@conda//:absl",
    ],
)

cc_library(
    name = "vocabulary_file",
    srcs = ["vocabulary_file.cc"],
    hdrs = ["vocabulary_file.h"],
    deps = [
        "//formats:csv",
        "//formats:json_text",
        "//formats:text",
        "//status:macros",
        "@conda//:absl",
        "@conda//:json",
    ],
)

cc_test(
    name = "text_test",
    size = "small",
    srcs = ["text_test.cc"],
    copts = [
        "-O0",
        "-U_FORTIFY_SOURCE",
    ],
    deps = [
        ":edit_distance",
        ":speller",
        ":vocabulary",
        ":vocabulary_file",
        "//status:test_macros",
        "@conda//:gtest_main",
    ],
)
