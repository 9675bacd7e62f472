load(":fuzz_target.bzl", "fuzz_target")

package(default_testonly = True)

cc_library(
    name = "target",
    srcs = ["target.cc"],
    hdrs = ["target.h"],
    linkstatic = True,
    deps = ["@conda//:absl"],
    alwayslink = True,
)

cc_library(
    name = "files",
    srcs = ["files.cc"],
    hdrs = ["files.h"],
    linkstatic = True,
    deps = [
        ":target",
        "//formats",
        "//formats/logs",
        "//formats/text",
        "//status:macros",
        "//tensor",
    ],
)

cc_library(
    name = "messages",
    srcs = ["messages.cc"],
    hdrs = [
        "messages.h",
        "sample_batch.h",
    ],
    linkstatic = True,
    deps = [
        ":target",
        "@conda//:protobuf",
    ],
    alwayslink = True,
)

cc_library(
    name = "requests",
    srcs = ["requests.cc"],
    hdrs = ["requests.h"],
    linkstatic = True,
    deps = [
        ":messages",
        "//proto:ingest_proto",
        "//server/services",
        "@conda//:absl",
    ],
)

fuzz_target(
    name = "arpa",
    deps = ["//decoder/language"],
)

fuzz_target(
    name = "batch",
    deps = [
        ":messages",
        "//server/ingest",
    ],
)

fuzz_target(
    name = "chunk",
    deps = [
        "//server/series",
        "//server/testing",
    ],
)

fuzz_target(
    name = "csv",
    deps = [":files"],
)

fuzz_target(
    name = "decode",
    deps = [
        ":requests",
        "//server/services",
    ],
)

fuzz_target(
    name = "events",
    deps = [
        ":files",
        ":messages",
        "//formats/logs",
        "//formats/logs:event_proto",
    ],
)

fuzz_target(
    name = "json",
    deps = [":files"],
)

fuzz_target(
    name = "npy",
    deps = [":files"],
)

fuzz_target(
    name = "server",
    deps = [
        ":requests",
        "//server/services",
        "//server/testing",
        "@conda//:spdlog",
    ],
)

fuzz_target(
    name = "spool",
    deps = [
        "//client/cpp/spool",
        "@conda//:zlib",
    ],
)

fuzz_target(
    name = "vocabulary",
    deps = [
        "//decoder/language",
        "//decoder/text",
        "//formats",
        "//formats/text",
    ],
)
