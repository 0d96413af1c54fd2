"""Small StableHLO programs in the generic form, which need no jaxlib to be read."""

T, S = "tensor<3xf32>", "tensor<f32>"


def program(body, results=(T,), arguments=(T,), attributes="mhlo.num_partitions = 1 : i32"):
    """The body begins on line 3, and gives `%0`, `%1` and so on."""
    named = ", ".join(f"%arg{i}: {type}" for i, type in enumerate(arguments))
    values, types = ", ".join(f"%{i}" for i in range(len(results))), ", ".join(results)
    return f"""module @jit_f attributes {{{attributes}}} {{
func.func public @main({named}) -> ({types}) {{
{body}
return {values} : {types}
}}
}}
"""


def custom_call(target, more=""):
    held = f'call_target_name = "{target}"{more}'
    return f'"stablehlo.custom_call"(%arg0) <{{{held}}}> : ({T}) -> {T}'


ELIDED = f"stablehlo.constant dense_resource<__elided__> : {T}"
