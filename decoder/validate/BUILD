# ctc_model_validate, which stands in for the program that Graphcore's validation script runs.

load("//third_party:folder.bzl", "cc_folder")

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
        "//formats/text",
        "//version",
        "@conda//:absl",
        "@conda//:cli11",
    ],
)

cc_folder(
    exclude = [
        "flags.cc",
        "flags.h",
    ],
    deps = [
        ":flags",
        "//decoder",
        "//status:macros",
        "@conda//:absl",
    ],
)

cc_binary(
    name = "ctc_model_validate",
    visibility = ["//visibility:public"],
    deps = [":validate"],
)
