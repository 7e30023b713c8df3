"""A program that uses all that version 0.1's headers declared, from the list in tests/data."""

from dataclasses import dataclass, field
from pathlib import Path

LIST = Path(__file__).parents[1] / "data/api_0.1.txt"
PREAMBLE = """
#include <cstdlib>
#include <type_traits>
namespace syncyte {}  // one header has only a macro
using namespace syncyte;
void* anything = nullptr;
template <class T> T&& any() { return static_cast<T&&>(*static_cast<std::remove_cvref_t<T>*>(anything)); }
#define HAS_TYPE(value, ...) static_assert(std::is_same_v<decltype(value), __VA_ARGS__>)
#define RETURNS(call, ...) HAS_TYPE(call, __VA_ARGS__); (void)call
"""


@dataclass
class Header:
    path: str
    includes: list[str]
    uses: list[str] = field(default_factory=list)


def headers():
    found = []
    for line in LIST.read_text().splitlines():
        if line.startswith("# "):
            path, *includes = line.split()[1:]
            found.append(Header(path, includes))
        else:
            found[-1].uses.append(line)
    return {header.path: header for header in found}


def reached_from(header, by_path):
    """It, and those that it included."""
    reached = [header]
    for each in reached:
        reached += [by_path[path] for path in each.includes if by_path[path] not in reached]
    return reached


def program(included, used):
    """Its uses are compiled and linked, and never run."""
    lines = [f"#include <{header.path}>" for header in included]
    uses = [use for header in used for use in header.uses]
    lines += [PREAMBLE, *(f"void use_{i}() {{ {use}; }}" for i, use in enumerate(uses)), "int main() {}\n"]
    return "\n".join(lines)
