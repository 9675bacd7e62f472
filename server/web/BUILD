# The dashboard. ./run writes generated/bundle.cc from src/ before it calls Bazel (tools/web.py).

cc_library(
    name = "assets",
    srcs = ["generated/bundle.cc"],
    hdrs = ["assets.h"],
    visibility = ["//server/transport/http:__pkg__"],
)
