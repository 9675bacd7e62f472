# The `outfeed` program, and what its commands are made of: parameters, parsing and completion.

load("//client/sdk:objects.bzl", "own_objects")
load("//third_party:folder.bzl", "cc_folder", "cc_folder_test")

package(default_visibility = ["//client/cli:__subpackages__"])

# CLI11 is slow to optimise, and reads only a few words.
cc_folder(
    copts = [
        "-O0",
        "-U_FORTIFY_SOURCE",
    ],
    exclude = ["main.cc"],
    deps = [
        "//formats",
        "//formats/text",
        "//status:macros",
        "@conda//:absl",
        "@conda//:cli11",
    ],
)

cc_folder_test(
    size = "small",
    deps = [
        "@conda//:absl",
    ],
)

cc_library(
    name = "optimized",
    deps = [
        "//client/cli/output",
        "//client/transfer",
        "//decoder/service",
    ],
)

own_objects(
    name = "optimized_objects",
    library = ":optimized",
)

cc_binary(
    name = "outfeed",
    srcs = [
        "main.cc",
        # The linker keeps the first copy that it meets of each template, so these go before the unoptimised ones.
        ":optimized_objects",
    ],
    visibility = ["//visibility:public"],
    deps = ["//client/cli/commands"],
)
