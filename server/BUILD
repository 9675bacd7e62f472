load("//third_party:proto.bzl", "cc_proto")

cc_proto(
    name = "config",
    deps = [
        "//proto:decode",
        "//server/retention:policy",
        "//server/watchdog/config:settings",
    ],
)

cc_library(
    name = "serve",
    srcs = ["serve.cc"],
    hdrs = ["serve.h"],
    deps = [
        ":config_proto",
        "//formats:text",
        "//server/access:gate",
        "//server/access:security",
        "//server/api:address",
        "//server/http:http_face",
        "//server/log",
        "//server/rpc:grpc_face",
        "//server/services:core",
        "//server/store",
        "//server/store:rocksdb_store",
        "//status:macros",
        "@conda//:absl",
        "@conda//:protobuf",
    ],
)

cc_binary(
    name = "outfeed-server",
    srcs = ["main.cc"],
    deps = [
        ":serve",
        "//server/backup:restore",
        "//server/log",
        "//server/salvage",
        "@conda//:cli11",
    ],
)
