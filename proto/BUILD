# The public API. The comments in the .proto files are its reference.

load("//third_party:proto.bzl", "cc_proto")

package(default_visibility = ["//visibility:public"])

cc_proto(name = "access")

cc_proto(name = "storage")

cc_proto(name = "tensor")

cc_proto(name = "writer")

cc_proto(
    name = "ctc",
    deps = [":tensor"],
)

cc_proto(
    name = "decode",
    deps = [
        ":ctc",
        ":tensor",
    ],
)

cc_proto(
    name = "batch",
    deps = [
        ":ctc",
        ":report",
        ":tensor",
        ":watchdog",
    ],
)

cc_proto(
    name = "report",
    deps = [
        ":tensor",
        ":watchdog",
    ],
)

cc_proto(
    name = "ingest",
    deps = [
        ":batch",
        ":tensor",
        ":writer",
    ],
)

cc_proto(
    name = "run",
    deps = [":writer"],
)

cc_proto(
    name = "query",
    deps = [
        ":ctc",
        ":tensor",
    ],
)

cc_proto(
    name = "watchdog",
    deps = [
        ":tensor",
        ":writer",
    ],
)

cc_proto(name = "overview")

cc_proto(
    name = "upload",
    deps = [
        ":ctc",
        ":tensor",
    ],
)

cc_proto(
    name = "transfer",
    deps = [
        ":batch",
        ":query",
        ":run",
    ],
)

# Between the messages and the types of //tensor, for the server and the C++ client alike.
cc_library(
    name = "tensor_conversion",
    srcs = ["tensor_conversion.cc"],
    hdrs = ["tensor_conversion.h"],
    visibility = ["//:__subpackages__"],
    deps = [
        ":tensor_proto",
        "//status:macros",
        "//tensor",
        "@conda//:absl",
    ],
)
