# Tables, charts and progress, for a terminal or as JSON.

load("//third_party:folder.bzl", "cc_folder", "cc_folder_test")

package(default_visibility = ["//client/cli:__subpackages__"])

cc_folder(
    deps = [
        "//client/cpp/base",
        "//formats/text",
        "//proto:query_proto",
        "@conda//:absl",
    ],
)

cc_folder_test(
    size = "small",
    deps = [
        "//formats/text",
    ],
)
