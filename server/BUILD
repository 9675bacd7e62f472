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
    srcs = [
        "serve.cc",
        "store_wait.cc",
        "store_wait.h",
    ],
    hdrs = ["serve.h"],
    deps = [
        ":config_proto",
        "//formats:json_text",
        "//server/access:certificates",
        "//server/access:gate",
        "//server/access:security",
        "//server/api:address",
        "//server/cluster:store_uri",
        "//server/http:http_face",
        "//server/log",
        "//server/rpc:grpc_face",
        "//server/services:core",
        "//server/store",
        "//server/store:rocksdb_store",
        "//server/store/mongo:mongo_store",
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
        "//server/cluster:copy_command",
        "//server/cluster:store_uri",
        "//server/log",
        "//server/salvage",
        "//version",
        "@conda//:absl",
        "@conda//:cli11",
        "@conda//:openssl",
    ],
)
