# Ordered keys and values, and where everything is kept among them.

load("//server:layers.bzl", "layers_above")
load("//third_party:folder.bzl", "cc_folder", "cc_folder_test")

package(default_visibility = layers_above())

cc_folder(
    exclude = [
        "engines.cc",
        "engines.h",
    ],
    deps = [
        "//formats",
        "//status:macros",
        "@conda//:absl",
    ],
)

# The engines use the library above, so their list stands apart from it.
cc_library(
    name = "engines",
    srcs = ["engines.cc"],
    hdrs = ["engines.h"],
    deps = [
        ":store",
        "//server/store/mongo",
        "//server/store/rocksdb",
        "//status:macros",
        "@conda//:absl",
    ],
)

cc_folder_test(
    deps = [
        ":engines",
        "//server/testing",
    ],
)
