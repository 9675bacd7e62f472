cc_binary(
    name = "fit_line",
    srcs = ["fit_line.cc"],
    deps = [
        "//client/cpp:client",
        "//client/cpp:run",
        "//status:macros",
        "@conda//:absl",
    ],
)
