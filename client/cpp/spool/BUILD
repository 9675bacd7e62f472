# The files in which batches wait for the server.

load("//third_party:folder.bzl", "cc_folder", "cc_folder_test")

package(default_visibility = [
    "//client/cpp:users",
    "//client/cpp/logging:__subpackages__",
    "//client/cpp/transport:__subpackages__",
])

cc_folder(
    deps = [
        "//client/cpp/base",
        "//proto:ingest_proto",
        "//proto:writer_proto",
        "//status:macros",
        "@conda//:absl",
        "@conda//:zlib",
    ],
)

cc_folder_test(
    size = "small",
    deps = [
        "@conda//:absl",
    ],
)
