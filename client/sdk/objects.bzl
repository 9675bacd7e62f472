"""Gathers compiled objects, so that a shared library keeps even those that it does not call itself."""

def _own_objects(ctx):
    inputs = ctx.attr.library[CcInfo].linking_context.linker_inputs.to_list()
    return DefaultInfo(files = depset([
        file
        for linker_input in inputs
        for library in linker_input.libraries
        for file in library.pic_objects
    ]))

own_objects = rule(
    doc = "The object files of a library and of all that it depends on.",
    implementation = _own_objects,
    attrs = {"library": attr.label(providers = [CcInfo])},
)
