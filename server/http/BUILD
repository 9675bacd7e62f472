cc_library(
    name = "http_face",
    srcs = [
        "http_face.cc",
        "json_api.cc",
        "json_api.h",
    ],
    hdrs = ["http_face.h"],
    visibility = ["//server:__pkg__"],
    deps = [
        "//server/api:address",
        "//server/api:method_table",
        "//server/runs:user_text",
        "//status:macros",
        "@conda//:absl",
        "@conda//:httplib",
        "@conda//:protobuf",
    ],
)
