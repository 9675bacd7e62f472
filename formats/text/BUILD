# Users' text: UTF-8, quoting, patterns and words.

load("//third_party:folder.bzl", "cc_folder", "cc_folder_test")

package(default_visibility = ["//:__subpackages__"])

cc_folder(
    deps = [
        "@conda//:absl",
        "@conda//:protobuf",
        "@conda//:re2",
        "@conda//:utf8proc",
    ],
)

cc_folder_test(
    size = "small",
    deps = [],
)
