"""Turns a function's declaration into its row."""

import re
from dataclasses import dataclass

from clang.cindex import Cursor, Type, TypeKind

from .descriptions import EFFECTS, Library, matches, type_patterns
from .types import ARRAYS, TypeTable, is_named, is_struct, spelling, target

SUFFIXES = r"(_v\d+|_64|_ptsz|_ptds)+$"
KEYS = ("attributeName", "attr", "attribute", "paramLabel")

# In every library: the arguments of a kernel and the options of a compiler are the program's own.
PRIVATE_ARRAYS = [r"\w+", r"args|kernelParams|extra|\w*[oO]ptionValues|\w*[oO]ptions", "value"]


@dataclass
class Parameter:
    name: str
    c_type: str
    access: str
    type: str
    count: str = ""
    written: str = ""
    selector: str = ""

    def __str__(self) -> str:
        return ",".join(vars(self).values()).rstrip(",")


def base_name(function: str) -> str:
    return re.sub(SUFFIXES, "", function)


def guess(on_device: bool, c_type: Type, types: TypeTable) -> tuple[str, ...]:
    """Access, type and count by C's conventions: a pointer to something not const is an output."""
    pointee = target(c_type)
    if pointee is None:
        return ("copy", types.define(c_type)) if is_struct(c_type) else ("value", types.name(c_type))
    if on_device or c_type.kind in ARRAYS:
        return "value", "ptr"
    element, constant = types.name(pointee), pointee.get_canonical().is_const_qualified()
    if element == "char" and constant:
        return "in", "char", "nul"
    if element in ("void", "char") or (constant and not is_struct(pointee)):
        return "value", "ptr"
    return "in" if constant else "out", element


def annotated(how: str, c_type: Type, names: list[str], types: TypeTable) -> tuple[str, ...] | None:
    """None if the annotation names a parameter that this version of the function lacks."""
    head, *references = how.split()
    access, _, element = head.partition(":")
    if access == "value":
        return access, types.name(c_type)
    if not all(word in names or word in ("-", "nul") or word.isdigit() for word in references):
        return None
    pointee = target(c_type)
    if pointee is None:
        return None
    parts = [str(names.index(word)) if word in names else word.strip("-") for word in references]
    if references and references[0] in names:
        parts[0] = "#" + parts[0]
    element = element or types.name(pointee)
    return (access, "byte", "8") if element == "void" else (access, element, *parts)


def parameters(function: Cursor, library: Library, types: TypeTable) -> list[Parameter]:
    base = base_name(function.spelling)
    arguments = list(function.get_arguments())
    names = [argument.spelling or f"arg{index}" for index, argument in enumerate(arguments)]
    result = []
    for name, argument in zip(names, arguments, strict=True):
        # A pattern can end in \* to ask for a pointer.
        spellings = [name, name + "*"] if target(argument.type) is not None else [name]
        rules = (
            annotated(how, argument.type, names, types)
            for functions, pattern, how in [*library.parameters, PRIVATE_ARRAYS]
            if re.fullmatch(functions, base) and any(re.fullmatch(pattern, word) for word in spellings)
        )
        chosen = next(filter(None, rules), None) or guess(
            not matches(library.host_pointers_in, base), argument.type, types
        )
        result.append(Parameter(name, spelling(argument.type), *chosen))
    return result


def role(base: str, library: Library, described: list[Parameter]) -> str:
    names = [parameter.name for parameter in described]
    named = [name for pattern, name in library.subjects.items() if matches(pattern, base) and name in names]
    outputs = [index for index, parameter in enumerate(described) if parameter.access == "out"]
    key = next((f",{names.index(name)}" for name in KEYS if name in names), "")
    if named:
        return f"set,{names.index(named[0])}"
    if library.does(base, "creates", "allocates"):
        return f"create,{outputs[0]}" if outputs else ""
    if library.does(base, "initialises", "registers"):
        return "create,0"
    if library.does(base, "destroys", "frees"):
        return "destroy,0" if described and described[0].access == "value" else ""
    for word in ("set", "get"):
        if library.does(base, f"{word}s") and described and described[0].type in ("handle", "handle32"):
            return f"{word},0{key}"
    return ""


def effects(function: Cursor, library: Library) -> list[str]:
    base = base_name(function.spelling)
    found = {effect for effect, patterns in library.effects.items() if matches(patterns, base)}
    if matches(library.without_effect, base):
        found &= {"question"}
    if is_named(function.result_type, type_patterns("status")):
        found.add("status")
    if library.does(base, "allocates", "registers", "frees"):
        found.add("memory")
    if function.spelling.endswith(("_ptsz", "_ptds")):
        found.add("per-thread")
    return sorted(found, key=EFFECTS.index)


def describe(function: Cursor, library: Library, types: TypeTable) -> str:
    """The part of the row that follows the name and the versions."""
    described = parameters(function, library, types) if function.type.kind == TypeKind.FUNCTIONPROTO else []
    if any(parameter.type == library.variant.get("name") for parameter in described):
        types.define_variant(function, library.variant)
    result = function.result_type
    # A struct's size decides where the arguments are passed.
    result_type = types.define(result) if is_struct(result) else types.name(result)
    fields = [
        library.family,
        f"{spelling(result)},{result_type}",
        ",".join(effects(function, library)),
        role(base_name(function.spelling), library, described),
    ]
    return ";".join([*fields, *map(str, described)])
