# The decoder from request message to response message, for the server and the command line alike.

package(default_visibility = ["//visibility:private"])

cc_library(
    name = "work_context",
    hdrs = ["work_context.h"],
    visibility = ["//:__subpackages__"],
    deps = ["@conda//:absl"],
)

cc_library(
    name = "limits",
    srcs = ["limits.cc"],
    hdrs = ["limits.h"],
    deps = ["@conda//:absl"],
)

cc_library(
    name = "model_set",
    srcs = [
        "model_set.cc",
        "settings.cc",
    ],
    hdrs = [
        "model_set.h",
        "settings.h",
    ],
    deps = [
        "//decoder:search",
        "//decoder/language",
        "//decoder/language:arpa_file",
        "//decoder/language:lexicon_file",
        "//decoder/language:text_scorer",
        "//decoder/text:vocabulary",
        "//decoder/text:vocabulary_file",
        "//formats:text",
        "//proto:ctc_proto",
        "//proto:decode_proto",
        "//status:macros",
        "@conda//:absl",
    ],
)

cc_library(
    name = "plan",
    srcs = [
        "batch_plan.cc",
        "decode_plan.cc",
        "format.cc",
    ],
    hdrs = [
        "batch_plan.h",
        "decode_plan.h",
        "format.h",
    ],
    deps = [
        ":limits",
        ":model_set",
        ":work_context",
        "//decoder:alignment",
        "//decoder:emissions",
        "//decoder:frame",
        "//decoder:path",
        "//decoder:search",
        "//decoder/language:hotwords",
        "//decoder/language:text_scorer",
        "//decoder/text:speller",
        "//decoder/text:vocabulary",
        "//formats:text",
        "//proto:ctc_proto",
        "//proto:tensor_conversion",
        "//status:macros",
        "//tensor:view",
        "@conda//:absl",
    ],
)

cc_library(
    name = "service",
    srcs = ["decode_service.cc"],
    hdrs = ["decode_service.h"],
    visibility = ["//:__subpackages__"],
    deps = [
        ":limits",
        ":model_set",
        ":plan",
        ":work_context",
        "//decoder:alignment",
        "//proto:decode_proto",
        "//status:macros",
        "@conda//:absl",
    ],
)

cc_library(
    name = "decode_session",
    srcs = ["decode_session.cc"],
    hdrs = ["decode_session.h"],
    visibility = ["//:__subpackages__"],
    deps = [
        ":limits",
        ":plan",
        ":service",
        ":work_context",
        "//decoder:emissions",
        "//decoder:search",
        "//proto:decode_proto",
        "//status:macros",
        "@conda//:absl",
    ],
)

cc_library(
    name = "evaluation",
    srcs = ["evaluation.cc"],
    hdrs = ["evaluation.h"],
    visibility = ["//:__subpackages__"],
    deps = [
        ":limits",
        ":plan",
        ":service",
        ":work_context",
        "//decoder/text:edit_distance",
        "//proto:ctc_proto",
        "//status:macros",
        "@conda//:absl",
    ],
)

cc_test(
    name = "service_test",
    size = "small",
    srcs = ["service_test.cc"],
    copts = [
        "-O0",
        "-U_FORTIFY_SOURCE",
    ],
    deps = [
        ":decode_session",
        ":evaluation",
        ":service",
        "//decoder:reference",
        "//status:test_macros",
        "@conda//:gtest_main",
        "@conda//:protobuf",
    ],
)

# Run by ./run bench decode.
cc_binary(
    name = "decode_benchmark",
    srcs = ["decode_benchmark.cc"],
    deps = [
        ":service",
        "//status:macros",
        "@conda//:absl",
    ],
)
