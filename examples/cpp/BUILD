cc_binary(
    name = "fit_line",
    srcs = ["fit_line.cc"],
    deps = [
        "//client/sdk:outfeed",
        "@conda//:absl",
    ],
)
