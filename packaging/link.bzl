"""Links every object of a cc_library and its deps, where cc_binary takes only those in use."""

load("@bazel_tools//tools/cpp:toolchain_utils.bzl", "find_cpp_toolchain", "use_cpp_toolchain")
load("@rules_cc//cc/common:cc_common.bzl", "cc_common")
load("@rules_cc//cc/common:cc_info.bzl", "CcInfo")

_LinkedInfo = provider("What a `link` holds.", fields = ["objects"])

def _link_impl(ctx):
    inputs = ctx.attr.code[CcInfo].linking_context.linker_inputs.to_list()
    elsewhere = ctx.attr.against[_LinkedInfo].objects if ctx.attr.against else []
    libraries = [library for input in inputs for library in input.libraries]
    objects = [file for library in libraries for file in library.pic_objects if file not in elsewhere]

    flags = ([] if ctx.attr.plugin else ["-Wl,--no-undefined"]) + [file.path for file in ctx.files.against]
    flags += [flag for input in inputs for flag in input.user_link_flags]
    if ctx.attr.shared:
        flags += [
            "-Wl,-soname,lib%s.so" % ctx.label.name,
            "-Wl,--version-script," + ctx.file.exports.path,
            "-Wl,-Bsymbolic-functions",  # Its calls to itself cost what they do in a program.
        ]
    toolchain = find_cpp_toolchain(ctx)
    linked = cc_common.link(
        actions = ctx.actions,
        name = ctx.label.name,
        cc_toolchain = toolchain,
        feature_configuration = cc_common.configure_features(
            ctx = ctx,
            cc_toolchain = toolchain,
            unsupported_features = ctx.disabled_features,
        ),
        compilation_outputs = cc_common.create_compilation_outputs(pic_objects = depset(objects)),
        output_type = "dynamic_library" if ctx.attr.shared else "executable",
        user_link_flags = flags,
        additional_inputs = ctx.files.against + ctx.files.exports,
    )
    file = linked.executable or linked.library_to_link.resolved_symlink_dynamic_library
    return [DefaultInfo(files = depset([file])), _LinkedInfo(objects = objects)]

link = rule(
    _link_impl,
    attrs = {
        "against": attr.label(doc = "A shared library with part of `code`.", providers = [_LinkedInfo]),
        "code": attr.label(mandatory = True, providers = [CcInfo]),
        "exports": attr.label(allow_single_file = True, default = ":exports.lds"),
        "plugin": attr.bool(doc = "Leaves symbols to the program that loads it."),
        "shared": attr.bool(doc = "Makes a shared library, and not a program."),
    },
    fragments = ["cpp"],
    toolchains = use_cpp_toolchain(),
)
