# Tokens and TLS.

load("//third_party:proto.bzl", "cc_proto")

package(default_visibility = ["//server:__subpackages__"])

cc_proto(
    name = "records",
    deps = ["//proto:access"],
)

cc_library(
    name = "secret",
    srcs = ["secret.cc"],
    hdrs = ["secret.h"],
    deps = [
        "@conda//:absl",
        "@conda//:openssl",
    ],
)

cc_library(
    name = "certificates",
    srcs = ["certificates.cc"],
    hdrs = ["certificates.h"],
    deps = [
        "//status:macros",
        "@conda//:absl",
        "@conda//:openssl",
    ],
)

cc_library(
    name = "server_tls",
    srcs = ["server_tls.cc"],
    hdrs = ["server_tls.h"],
    deps = [
        ":certificates",
        "//formats:text",
        "//server/log",
        "//server/metrics",
        "//server/runs:run_view",
        "//status:macros",
        "@conda//:absl",
    ],
)

cc_library(
    name = "token_book",
    srcs = ["token_book.cc"],
    hdrs = ["token_book.h"],
    visibility = ["//visibility:private"],
    deps = [
        ":certificates",
        ":records_proto",
        ":secret",
        "//server/api:grant",
        "//server/runs:run_view",
        "//server/runs:user_text",
        "//server/store",
        "@conda//:absl",
    ],
)

cc_library(
    name = "gate",
    srcs = [
        "dispatch.cc",
        "gate.cc",
    ],
    hdrs = [
        "dispatch.h",
        "gate.h",
    ],
    deps = [
        ":secret",
        ":token_book",
        "//server/api:address",
        "//server/api:method_table",
        "//server/log",
        "//server/metrics",
        "//server/runs:run_view",
        "//server/runs:user_text",
        "//status:macros",
        "@conda//:absl",
    ],
)

cc_library(
    name = "security",
    srcs = [
        "security.cc",
        "staged_file.cc",
        "staged_file.h",
        "token_methods.cc",
        "token_methods.h",
    ],
    hdrs = [
        "security.h",
        "security_options.h",
    ],
    deps = [
        ":gate",
        ":secret",
        ":server_tls",
        ":token_book",
        "//server/api:address",
        "//server/log",
        "//server/store:data_folder",
        "//status:macros",
        "@conda//:absl",
    ],
)

cc_library(
    name = "face_parts",
    hdrs = ["face_parts.h"],
    deps = [
        ":gate",
        ":server_tls",
        "//server/api:method_table",
        "@conda//:absl",
    ],
)

cc_test(
    name = "access_test",
    srcs = ["access_test.cc"],
    copts = [
        "-O0",
        "-U_FORTIFY_SOURCE",
    ],
    deps = [
        ":gate",
        ":secret",
        ":server_tls",
        ":token_book",
        "//server/store:memory_store",
        "//status:test_macros",
        "@conda//:gtest_main",
    ],
)
