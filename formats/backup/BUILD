# The folder that a backup is kept in.

load("//third_party:folder.bzl", "cc_folder")

cc_folder(
    visibility = [
        "//client/cli:__subpackages__",
        "//server/admin:__subpackages__",
    ],
    deps = [
        "//formats",
        "//proto:storage_proto",
        "//status:macros",
        "@conda//:absl",
        "@conda//:protobuf",
    ],
)
