# Reads the files that are dropped on the dashboard.

cc_library(
    name = "upload",
    srcs = ["upload_methods.cc"],
    hdrs = ["upload_methods.h"],
    visibility = ["//server:__subpackages__"],
    deps = [
        "//decoder/text:vocabulary_file",
        "//formats:emissions",
        "//formats:input_file",
        "//proto:upload_proto",
        "//server/api:method_table",
        "//server/api:work_pool",
        "//status:macros",
        "//tensor:convert",
        "@conda//:absl",
    ],
)
