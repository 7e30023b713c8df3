"""Lists what a release's headers declare, as C++ statements that use each name. tests/install compiles them.

python tests/data/list_api.py INCLUDE_FOLDER [COMPILER_OPTION...] > tests/data/api_VERSION.txt

It needs the package libclang, and the options by which Clang finds the standard library and fmt.
"""

import re
import sys
from pathlib import Path

from clang.cindex import AccessSpecifier, Index, RefQualifierKind, TypeKind
from clang.cindex import CursorKind as Kind

RECORDS = (Kind.STRUCT_DECL, Kind.CLASS_DECL)
NAMED_ONLY = (Kind.FUNCTION_TEMPLATE, Kind.CLASS_TEMPLATE, Kind.TYPE_ALIAS_TEMPLATE_DECL, Kind.CONCEPT_DECL)


def spelled(kind):
    return kind.get_canonical().spelling


def values(cursors):
    return [f"any<{spelled(cursor.type)}>()" for cursor in cursors]


def argument_lists(function):
    """With every argument, and without those that have defaults."""
    parameters = list(function.get_arguments())
    needed = [each for each in parameters if not any(token.spelling == "=" for token in each.get_tokens())]
    return dict.fromkeys(", ".join(values(each)) for each in (parameters, needed))


def calls(callee, function):
    for arguments in argument_lists(function):
        yield f"RETURNS(({callee}({arguments})), {spelled(function.result_type)})"


def qualifiers(method):
    return " const" * method.is_const_method()


def virtual_methods(members):
    for member in members:
        if member.kind == Kind.CXX_BASE_SPECIFIER and member.referenced.semantic_parent.spelling == "syncyte":
            yield from virtual_methods(member.referenced.get_children())
        elif member.kind == Kind.CXX_METHOD and member.is_virtual_method():
            yield member


def subclass(name, members):
    """A user's own, which overrides what it may."""
    overrides = dict.fromkeys(
        f"auto {each.spelling}({', '.join(spelled(p.type) for p in each.get_arguments())}){qualifiers(each)}"
        f" -> {spelled(each.result_type)} override {{ std::abort(); }}"
        for each in virtual_methods(members)
    )
    if overrides and not any(each.kind == Kind.CXX_FINAL_ATTR for each in members):
        yield f"struct Own : {name} {{ {' '.join(overrides)} }}; static_assert(!std::is_abstract_v<Own>)"


def uses_of_record(record, name):
    members = list(record.get_children())
    yield f"static_assert(sizeof({name}) > 0)"
    yield from subclass(name, members)
    fields = [each for each in members if each.kind == Kind.FIELD_DECL]
    hinders = (Kind.CONSTRUCTOR, Kind.CXX_BASE_SPECIFIER)
    is_aggregate = not any(each.kind in hinders or each.is_virtual_method() for each in members)
    if fields and is_aggregate and all(each.access_specifier == AccessSpecifier.PUBLIC for each in fields):
        yield f"(void){name}{{{', '.join(values(fields))}}}"
    for member in members:
        if member.access_specifier != AccessSpecifier.PUBLIC:
            continue
        if member.kind == Kind.FIELD_DECL:
            yield f"HAS_TYPE({name}::{member.spelling}, {spelled(member.type)})"
        elif member.kind == Kind.CXX_BASE_SPECIFIER:
            yield f"static_assert(std::is_convertible_v<{name}*, {spelled(member.type)}*>)"
        elif member.kind == Kind.CONSTRUCTOR:
            if not member.is_deleted_method() and not record.is_abstract_record():
                yield from (f"(void){name}({arguments})" for arguments in argument_lists(member))
        elif member.kind == Kind.CXX_METHOD:
            moves = member.type.get_ref_qualifier() == RefQualifierKind.RVALUE
            if not member.is_deleted_method():
                yield from calls(
                    f"any<{name}{qualifiers(member)}{'&' * (not moves)}>().{member.spelling}", member
                )
        elif member.kind not in NAMED_ONLY:
            yield from uses(member, name)


def uses(cursor, scope):
    name = f"{scope}::{cursor.spelling}".lstrip(":")
    if cursor.kind == Kind.NAMESPACE:
        for child in cursor.get_children():
            yield from uses(child, name)
    elif cursor.semantic_parent != cursor.lexical_parent:
        return
    elif cursor.kind in RECORDS and cursor.is_definition() and cursor.get_num_template_arguments() <= 0:
        yield from uses_of_record(cursor, name)
    elif cursor.kind == Kind.FUNCTION_DECL and cursor.result_type.get_canonical().kind != TypeKind.AUTO:
        yield from calls(name, cursor)
    elif cursor.kind == Kind.ENUM_DECL:
        for each in cursor.get_children():
            yield f"static_assert(static_cast<long>({name}::{each.spelling}) == {each.enum_value})"
    elif cursor.kind == Kind.VAR_DECL:
        yield f"HAS_TYPE({name}, {spelled(cursor.type)})"
    elif cursor.kind == Kind.TYPE_ALIAS_DECL:
        yield f"static_assert(std::is_same_v<{name}, {spelled(cursor.underlying_typedef_type)}>)"
    elif cursor.kind in NAMED_ONLY and "<deduction" not in name:
        yield f"using {name}"


def main():
    folder = Path(sys.argv[1])
    headers = sorted(folder.rglob("*.hpp"))
    text = "".join(f'#include "{header}"\n' for header in headers)
    options = ["-std=c++20", f"-I{folder}", *sys.argv[2:]]
    unit = Index.create().parse("all.cpp", options, [("all.cpp", text)])
    assert not list(unit.diagnostics), list(unit.diagnostics)
    declarations = [each for each in unit.cursor.get_children() if each.location.file]
    for header in headers:
        includes = re.findall(r'#include "(.*)"', header.read_text())
        print("#", header.relative_to(folder), *includes)
        for cursor in declarations:
            if Path(cursor.location.file.name) == header:
                for statement in uses(cursor, ""):
                    print(re.sub("(?<!using )syncyte::", "", statement))


main()
