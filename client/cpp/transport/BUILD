# The connection, the ingest stream, and delivering spools. No other part includes gRPC's headers.

load("//third_party:folder.bzl", "cc_folder", "cc_folder_test")

package(default_visibility = [
    "//client/cpp:users",
    "//client/cpp/decoding:__subpackages__",
    "//client/cpp/logging:__subpackages__",
    "//client/cpp/reading:__subpackages__",
])

cc_folder(
    deps = [
        "//client/cpp/base",
        "//client/cpp/spool",
        "//formats/text",
        "//proto:ingest_proto",
        "//sockets",
        "//status:macros",
        "@conda//:absl",
        "@conda//:grpc",
        "@conda//:openssl",
        "@conda//:protobuf",
    ],
)

cc_folder_test(
    size = "small",
    deps = [],
)
