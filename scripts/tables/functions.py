"""Turns a function's declaration into its row."""

import re
from dataclasses import dataclass

from clang.cindex import Cursor, Type, TypeKind

from . import annotations
from .types import ARRAYS, TypeTable, is_named, is_struct, spelling, target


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
    return re.sub(annotations.SUFFIXES, "", function)


def guess(function: str, name: str, c_type: Type, types: TypeTable) -> tuple[str, ...]:
    """Access, type and count by C's conventions: a pointer to something not const is an output."""
    pointee = target(c_type)
    if pointee is None:
        return ("copy", types.define(c_type)) if is_struct(c_type) else ("value", types.name(c_type))
    on_device = re.match(r"cublas(?!Lt)", function) and not re.fullmatch(annotations.CUBLAS_HOST_POINTERS, function)
    if on_device or c_type.kind in ARRAYS or (function.startswith("cudnn") and re.match(r"dev[A-Z]", name)):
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


def parameters(function: Cursor, types: TypeTable) -> list[Parameter]:
    base = base_name(function.spelling)
    arguments = list(function.get_arguments())
    names = [argument.spelling or f"arg{index}" for index, argument in enumerate(arguments)]
    result = []
    for name, argument in zip(names, arguments, strict=True):
        # A pattern can end in \* to ask for a pointer.
        spellings = [name, name + "*"] if target(argument.type) is not None else [name]
        matches = (
            annotated(how, argument.type, names, types)
            for functions, pattern, how in annotations.PARAMETERS
            if re.fullmatch(functions, base) and any(re.fullmatch(pattern, word) for word in spellings)
        )
        chosen = next(filter(None, matches), None) or guess(base, name, argument.type, types)
        result.append(Parameter(name, spelling(argument.type), *chosen))
    return result


def effect(base: str, described: list[Parameter]) -> str:
    names = [parameter.name for parameter in described]
    named = [name for pattern, name in annotations.SUBJECTS.items() if re.fullmatch(pattern, base) and name in names]
    outputs = [index for index, parameter in enumerate(described) if parameter.access == "out"]
    key = next((f",{names.index(name)}" for name in annotations.KEYS if name in names), "")
    if named:
        return f"set,{names.index(named[0])}"
    if re.fullmatch(f"{annotations.CREATES}|{annotations.ALLOCATES}", base):
        return f"create,{outputs[0]}" if outputs else ""
    if re.fullmatch(f"{annotations.INITIALISES}|{annotations.REGISTERS_MEMORY}", base):
        return "create,0"
    if re.fullmatch(f"{annotations.DESTROYS}|{annotations.FREES}", base):
        return "destroy,0" if described and described[0].access == "value" else ""
    for role, pattern in (("set", annotations.SETS), ("get", annotations.GETS)):
        if re.fullmatch(pattern, base) and described and described[0].type == "handle":
            return f"{role},0{key}"
    return ""


def traits(function: Cursor) -> list[str]:
    base = base_name(function.spelling)
    found = [trait for trait, pattern in annotations.TRAITS.items() if re.fullmatch(pattern, base)]
    if re.fullmatch(annotations.NOT_WORK, base):
        found = []
    if is_named(function.result_type, annotations.STATUSES):
        found.insert(0, "status")
    if re.fullmatch(f"{annotations.ALLOCATES}|{annotations.REGISTERS_MEMORY}|{annotations.FREES}", base):
        found.append("memory")
    if function.spelling.endswith(("_ptsz", "_ptds")):
        found.append("per-thread")
    return found


def describe(function: Cursor, family: str, types: TypeTable) -> str:
    """The part of the row that follows the name and the versions."""
    if function.spelling == "cudnnBackendSetAttribute":
        types.define_backend_attribute(function)
    described = parameters(function, types) if function.type.kind == TypeKind.FUNCTIONPROTO else []
    result = function.result_type
    # A struct's size decides where the arguments are passed.
    result_type = types.define(result) if is_struct(result) else types.name(result)
    fields = [
        family,
        f"{spelling(result)},{result_type}",
        ",".join(traits(function)),
        effect(base_name(function.spelling), described),
    ]
    return ";".join([*fields, *map(str, described)])
