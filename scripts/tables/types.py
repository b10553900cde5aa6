"""Turns C types into the tables' types, and collects the enums and structs that they name."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from clang.cindex import Cursor, CursorKind, Type, TypeKind

from .descriptions import matches, type_patterns

SIGNED = {TypeKind.SCHAR, TypeKind.SHORT, TypeKind.INT, TypeKind.LONG, TypeKind.LONGLONG}
UNSIGNED = {TypeKind.BOOL, TypeKind.UCHAR, TypeKind.USHORT, TypeKind.UINT, TypeKind.ULONG, TypeKind.ULONGLONG}
ARRAYS = {TypeKind.CONSTANTARRAY, TypeKind.INCOMPLETEARRAY}

# Larger structs, such as the device properties, would bloat a trace.
LARGEST_STRUCT = 256


@dataclass
class Definition:
    kind: str  # "enum", "variant" or "struct,SIZE"
    members: list[str]


def typedef_names(c_type: Type) -> Iterator[str]:
    while c_type.kind in (TypeKind.ELABORATED, TypeKind.TYPEDEF):
        if c_type.kind == TypeKind.ELABORATED:
            c_type = c_type.get_named_type()
        else:
            yield c_type.get_declaration().spelling
            c_type = c_type.get_declaration().underlying_typedef_type


def is_named(c_type: Type, patterns: list[str]) -> bool:
    return any(matches(patterns, name) for name in typedef_names(c_type))


def target(c_type: Type) -> Type | None:
    """What a pointer or an array that is written as one leads to."""
    if c_type.kind in ARRAYS:
        return c_type.element_type
    return c_type.get_pointee() if c_type.kind == TypeKind.POINTER else None


def spelling(c_type: Type) -> str:
    if c_type.kind in ARRAYS:
        constant = c_type.get_canonical().is_const_qualified() and "const" not in c_type.element_type.spelling
        return f"{'const ' * constant}{c_type.element_type.spelling} *".replace("* *", "**")
    return "void *" if "(" in c_type.spelling else str(c_type.spelling)


def is_struct(c_type: Type) -> bool:
    return bool(c_type.get_canonical().kind == TypeKind.RECORD)


@dataclass
class TypeTable:
    definitions: dict[str, Definition] = field(default_factory=dict)

    def name(self, c_type: Type) -> str:
        """The table's name for a type; "void" for one that is not recorded."""
        plain = c_type.get_canonical()
        if is_named(c_type, type_patterns("handles")):
            return "handle" if plain.get_size() == 8 else "handle32"
        if is_named(c_type, type_patterns("pointers")) and plain.get_size() == 8:
            return "ptr"
        if plain.kind in SIGNED | UNSIGNED:
            return f"{'i' if plain.kind in SIGNED else 'u'}{8 * plain.get_size()}"
        if plain.kind in (TypeKind.FLOAT, TypeKind.DOUBLE):
            return f"f{8 * plain.get_size()}"
        if plain.kind in (TypeKind.CHAR_S, TypeKind.CHAR_U):
            return "char"
        if plain.kind == TypeKind.POINTER:
            opaque = is_struct(plain.get_pointee()) and plain.get_pointee().get_size() < 0
            return "handle" if opaque else "ptr"
        if plain.kind in ARRAYS:
            return "ptr"
        if plain.kind == TypeKind.ENUM or (plain.kind == TypeKind.RECORD and 0 < plain.get_size() <= LARGEST_STRUCT):
            return self.define(c_type)
        return "void"

    def define(self, c_type: Type) -> str:
        plain = c_type.get_canonical()
        name = next(typedef_names(c_type), plain.get_declaration().spelling)
        if name not in self.definitions:
            if plain.kind == TypeKind.ENUM:
                constants = [
                    c for c in plain.get_declaration().get_children() if c.kind == CursorKind.ENUM_CONSTANT_DECL
                ]
                self.definitions[name] = Definition("enum", [f"{c.spelling},{c.enum_value}" for c in constants])
            else:
                members = [] if is_named(c_type, type_patterns("secret")) else list(self.fields(plain, "", 0))
                self.definitions[name] = Definition(f"struct,{plain.get_size()}", members)
        return name

    def fields(self, record: Type, prefix: str, start: int) -> Iterator[str]:
        """Nested structs are flattened. Large unions and reserved space may be uninitialised, so they are left out."""
        members = list(record.get_fields())
        if record.get_declaration().kind == CursorKind.UNION_DECL:
            members = members[:1] if record.get_size() <= 4 else []
        for member in members:
            offset = start + member.get_field_offsetof() // 8
            name = "" if "(" in member.spelling else member.spelling
            if member.is_bitfield() or re.search(r"(?i)reserved|^pad\d*$|^padding\d*$", name):
                continue
            if is_struct(member.type):
                yield from self.fields(member.type.get_canonical(), f"{prefix}{name}." if name else prefix, offset)
            elif member.type.get_canonical().kind != TypeKind.CONSTANTARRAY:
                yield f"{prefix}{name},{offset},{self.name(member.type)},"
            else:
                array = member.type.get_canonical()
                if not is_struct(array.element_type) and array.element_type.kind not in ARRAYS:
                    element = self.name(array.element_type).replace("char", "byte")
                    yield f"{prefix}{name},{offset},{element},{array.element_count}"

    def define_variant(self, function: Cursor, variant: dict[str, Any]) -> None:
        """A type that another parameter chooses."""
        typedefs = {
            cursor.spelling: cursor.type
            for cursor in function.translation_unit.cursor.get_children()
            if cursor.kind == CursorKind.TYPEDEF_DECL
        }
        members = []
        for constant in self.definitions[self.define(typedefs[variant["selector"]])].members:
            name, value = constant.removeprefix(variant["prefix"]).split(",")
            chosen = variant["choices"].get(name, "i32")
            if chosen.endswith("_t"):
                chosen = self.define(typedefs[chosen]) if chosen in typedefs else "i32"
            members.append(f"{value},{chosen}")
        self.definitions[variant["name"]] = Definition("variant", members)
