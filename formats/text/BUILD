# Users' text: quoting, truncating and patterns.

load("//third_party:folder.bzl", "cc_folder")

package(default_visibility = ["//:__subpackages__"])

cc_folder(
    deps = [
        "@conda//:absl",
    ],
)
