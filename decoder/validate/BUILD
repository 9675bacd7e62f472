# ctc_model_validate, which stands in for the program that Graphcore's validation script runs.

load("//third_party:folder.bzl", "cc_folder")

package(default_visibility = ["//visibility:private"])

# CLI11 is slow to optimise, and the program spends its time in //decoder.
cc_folder(
    copts = [
        "-O0",
        "-U_FORTIFY_SOURCE",
    ],
    deps = [
        "//decoder",
        "//formats/text",
        "//status:macros",
        "//version",
        "@conda//:absl",
        "@conda//:cli11",
    ],
)

cc_binary(
    name = "ctc_model_validate",
    visibility = ["//visibility:public"],
    deps = [":validate"],
)
