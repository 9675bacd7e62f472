# The signals and exits by which a process ends.

load("//third_party:folder.bzl", "cc_folder")

package(default_visibility = ["//client/cpp/logging:__subpackages__"])

cc_folder(
    deps = [
        "//client/cpp/base",
        "@conda//:absl",
    ],
)
