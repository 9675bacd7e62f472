package(default_visibility = ["//server:__subpackages__"])

cc_library(
    name = "backup_source",
    srcs = ["backup_source.cc"],
    hdrs = ["backup_source.h"],
    deps = [
        "//formats/backup:backup_folder",
        "//proto:storage_proto",
        "//server/log",
        "//server/runs:records_proto",
        "//server/runs:run_view",
        "//server/store",
        "//server/store:embedded_store",
        "//status:macros",
        "@conda//:absl",
    ],
)

cc_library(
    name = "restore",
    srcs = ["restore.cc"],
    hdrs = ["restore.h"],
    deps = [
        "//formats/backup:backup_folder",
        "//server/store",
        "//server/store:data_folder",
        "//server/store:rocksdb_store",
        "//status:macros",
        "@conda//:absl",
    ],
)
