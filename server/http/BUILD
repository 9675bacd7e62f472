load("//third_party:proto.bzl", "cc_proto")

cc_proto(name = "bodies")

cc_library(
    name = "router",
    srcs = [
        "json_api.cc",
        "json_api.h",
        "route.cc",
        "router.cc",
        "session.cc",
        "session.h",
    ],
    hdrs = [
        "route.h",
        "router.h",
    ],
    deps = [
        ":bodies_proto",
        "//server/access:face_parts",
        "//server/access:gate",
        "//server/access:secret",
        "//server/api:address",
        "//server/api:method_table",
        "//server/metrics",
        "//server/runs:user_text",
        "//server/web:assets",
        "//status:macros",
        "@conda//:absl",
        "@conda//:protobuf",
    ],
)

cc_library(
    name = "http_face",
    srcs = ["http_face.cc"],
    hdrs = ["http_face.h"],
    visibility = ["//server:__pkg__"],
    deps = [
        ":router",
        "//server/access:face_parts",
        "//server/api:address",
        "//server/metrics",
        "//status:macros",
        "@conda//:absl",
        "@conda//:httplib",
    ],
)
