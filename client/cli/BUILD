# The `outfeed` program, and what its commands are made of: parameters, parsing and completion.

load("//third_party:folder.bzl", "cc_folder", "cc_folder_test")

package(default_visibility = ["//client/cli:__subpackages__"])

# CLI11 is slow to optimise, and reads only a few words. At -O0, though, slow copies of the libraries' inline functions
# would take the place of the quick ones in the whole program.
cc_folder(
    copts = ["-O1"],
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

cc_binary(
    name = "outfeed",
    srcs = ["main.cc"],
    visibility = ["//visibility:public"],
    deps = ["//client/cli/commands"],
)
