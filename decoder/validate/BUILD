# ctc_model_validate, which stands in for the program that Graphcore's validation script runs.

package(default_visibility = ["//visibility:private"])

# CLI11 is slow to optimise, and needs no speed.
cc_library(
    name = "flags",
    srcs = ["flags.cc"],
    hdrs = ["flags.h"],
    copts = [
        "-O0",
        "-U_FORTIFY_SOURCE",
    ],
    deps = [
        "//formats:text",
        "//version",
        "@conda//:absl",
        "@conda//:cli11",
    ],
)

cc_binary(
    name = "ctc_model_validate",
    srcs = [
        "loss.cc",
        "loss.h",
        "main.cc",
        "problem.cc",
        "problem.h",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":flags",
        "//decoder:alignment",
        "//decoder:emissions",
        "//decoder:frame",
        "//decoder:log_add",
        "//decoder:search",
        "//status:macros",
        "@conda//:absl",
    ],
)
