# The release's number, for every program. It is written once, in the Python package, which must
# install without Bazel.

genrule(
    name = "header",
    srcs = ["//:client/python/src/outfeed/_version.py"],
    outs = ["version.h"],
    cmd = """number=$$(sed -n 's/^__version__ = //p' $<) && test -n "$$number" && printf '%s\\n' \\
        '#pragma once' 'namespace outfeed {' "inline constexpr char kVersion[] = $$number;" '}' > $@""",
    tags = ["generated"],
)

cc_library(
    name = "version",
    hdrs = ["version.h"],
    visibility = ["//visibility:public"],
)
