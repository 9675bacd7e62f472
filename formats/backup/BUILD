cc_library(
    name = "backup_folder",
    srcs = ["backup_folder.cc"],
    hdrs = ["backup_folder.h"],
    visibility = [
        "//client/cli:__pkg__",
        "//server/admin:__pkg__",
    ],
    deps = [
        "//formats:text",
        "//proto:storage_proto",
        "//status:macros",
        "@conda//:absl",
        "@conda//:protobuf",
    ],
)
