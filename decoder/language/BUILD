# What a search knows of words: n-gram models, lexicons and hotwords.

load("//third_party:folder.bzl", "cc_folder", "cc_folder_test")

package(default_visibility = [
    "//decoder:__subpackages__",
    "//tests/fuzz:__pkg__",
])

cc_folder(
    # Without this, position-independent code calls its own small methods instead of inlining them.
    copts = ["-fno-semantic-interposition"],
    deps = [
        "//decoder:base",
        "//decoder/text",
        "//formats",
        "//formats/text",
        "//status:macros",
        "@conda//:absl",
    ],
)

cc_folder_test(
    size = "small",
    copts = [
        "-O0",
        "-U_FORTIFY_SOURCE",
    ],
    deps = [
        "//decoder",
        "//decoder:reference",
    ],
)
