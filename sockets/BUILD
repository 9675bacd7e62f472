# Which user of this machine holds a TCP socket.

load("//third_party:folder.bzl", "cc_folder", "cc_folder_test")

package(default_visibility = ["//:__subpackages__"])

cc_folder(
    deps = [
        "@conda//:absl",
    ],
)

cc_folder_test(
    size = "small",
    deps = [],
)
