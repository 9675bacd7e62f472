"""Fuzz targets."""

def fuzz_target(name, deps):
    """Defines the program NAME_fuzz, which only ./run fuzz can link.

    Every build compiles its source, which keeps that up to date.

    Args:
      name: the source is NAME_fuzz.cc.
      deps: of the source.
    """
    native.cc_library(
        name = name,
        srcs = [name + "_fuzz.cc"],
        copts = ["-O0", "-U_FORTIFY_SOURCE"],
        linkstatic = True,
        deps = deps + [":target", "@conda//:absl"],
        alwayslink = True,
    )
    native.cc_binary(
        name = name + "_fuzz",
        linkopts = ["-fsanitize=fuzzer"],
        tags = ["manual"],
        deps = [name],
    )
