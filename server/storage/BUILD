cc_library(
    name = "storage_methods",
    srcs = ["storage_methods.cc"],
    hdrs = ["storage_methods.h"],
    visibility = ["//server:__subpackages__"],
    deps = [
        "//proto:storage_proto",
        "//server/api:method_table",
        "//server/api:work_pool",
        "//server/backup:backup_source",
        "//server/retention:run_survey",
        "//server/runs:catalog",
        "//server/store:embedded_store",
        "//status:macros",
        "@conda//:absl",
    ],
)
