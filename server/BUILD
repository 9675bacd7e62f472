# The program. layers.bzl says which of the folders may use which.

load("//third_party:folder.bzl", "cc_folder", "cc_folder_test")
load("//third_party:proto.bzl", "cc_proto")

cc_proto(
    name = "config",
    deps = [
        "//proto:decode",
        "//server/admin/retention:policy",
        "//server/watchdog/webhooks:settings",
    ],
)

cc_folder(
    exclude = ["main.cc"],
    deps = [
        ":config_proto",
        "//formats",
        "//server/admin/retention",
        "//server/admin/tokens",
        "//server/base",
        "//server/services",
        "//server/store",
        "//server/store:engines",
        "//server/transport",
        "//server/transport/auth",
        "//server/transport/grpc",
        "//server/transport/http",
        "//status:macros",
        "@conda//:absl",
        "@conda//:protobuf",
    ],
)

cc_binary(
    name = "outfeed-server",
    srcs = ["main.cc"],
    # The loader searches libraries in order, so the large ones go before abseil's eighty.
    linkopts = [
        "-lstdc++",
        "-lrocksdb",
        "-lprotobuf",
        "-lcrypto",
    ],
    deps = [
        ":server",
        "//server/admin",
        "//server/admin/salvage",
        "//server/base",
        "//version",
        "@conda//:absl",
        "@conda//:cli11",
        "@conda//:openssl",
    ],
)

cc_folder_test(
    deps = [
        "//proto:ingest_proto",
        "//proto:query_proto",
        "//server/admin/salvage",
        "//server/services",
        "//server/store/rocksdb",
        "//server/testing",
        "//status:macros",
        "@conda//:absl",
    ],
)
