"""Precompiles a header with GCC, under the flags that the build gives every C++ file."""

load("@bazel_tools//tools/build_defs/cc:action_names.bzl", "CPP_COMPILE_ACTION_NAME")
load("@bazel_tools//tools/cpp:toolchain_utils.bzl", "find_cpp_toolchain", "use_cpp_toolchain")
load("@rules_cc//cc/common:cc_common.bzl", "cc_common")
load("@rules_cc//cc/common:cc_info.bzl", "CcInfo")

def _precompiled_header_impl(ctx):
    toolchain = find_cpp_toolchain(ctx)
    features = cc_common.configure_features(ctx = ctx, cc_toolchain = toolchain)
    deps = cc_common.merge_cc_infos(cc_infos = [dep[CcInfo] for dep in ctx.attr.deps])

    # GCC looks for NAME.h.gch beside NAME.h, and reads the text if their flags differ.
    header = ctx.actions.declare_file(ctx.label.name + ".pch.h")
    compiled = ctx.actions.declare_file(header.basename + ".gch")
    includes = "".join(["#include %s\n" % name for name in ctx.attr.includes])
    ctx.actions.write(header, includes)
    variables = cc_common.create_compile_variables(
        cc_toolchain = toolchain,
        feature_configuration = features,
        user_compile_flags = ctx.fragments.cpp.copts + ctx.attr.copts + ["-xc++-header"],
        system_include_directories = deps.compilation_context.system_includes,
        source_file = header.path,
        output_file = compiled.path,
        use_pic = True,
    )
    action = {"action_name": CPP_COMPILE_ACTION_NAME, "feature_configuration": features}
    ctx.actions.run(
        executable = cc_common.get_tool_for_action(**action),
        arguments = cc_common.get_memory_inefficient_command_line(variables = variables, **action),
        inputs = depset([header], transitive = [deps.compilation_context.headers]),
        outputs = [compiled],
        mnemonic = "CppPrecompile",
        use_default_shell_env = True,
    )
    return [
        DefaultInfo(files = depset([compiled])),
        CcInfo(compilation_context = cc_common.create_compilation_context(
            headers = depset([header, compiled], transitive = [deps.compilation_context.headers]),
            system_includes = deps.compilation_context.system_includes,
        )),
        platform_common.TemplateVariableInfo({"PRECOMPILED_HEADER": header.path}),
    ]

precompiled_header = rule(
    _precompiled_header_impl,
    doc = "Use it in both `deps` and `toolchains`, with --include=$(PRECOMPILED_HEADER).",
    attrs = {
        "copts": attr.string_list(),
        "deps": attr.label_list(providers = [CcInfo]),
        "includes": attr.string_list(doc = "As they would follow #include."),
    },
    fragments = ["cpp"],
    toolchains = use_cpp_toolchain(),
)
