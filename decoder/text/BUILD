# Between labels and text, and how far one text is from another.

load("//third_party:folder.bzl", "cc_folder", "cc_folder_test")

package(default_visibility = ["//:__subpackages__"])

cc_folder(
    deps = [
        "//decoder:base",
        "//formats",
        "//formats/text",
        "//status:macros",
        "@conda//:absl",
        "@conda//:rapidjson",
        "@conda//:re2",
        "@conda//:utf8proc",
    ],
)

cc_folder_test(
    size = "small",
    copts = [
        "-O0",
        "-U_FORTIFY_SOURCE",
    ],
    deps = [],
)
