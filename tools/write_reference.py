"""Write docs/reference from the public headers and the built package."""

import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path

import public_python
from public_python import Entry

ROOT = Path(__file__).resolve().parents[1]
PYTHON_PREFACE = """Signatures and docstrings are those of the type stubs and the sources, which \
also give the types. Inherited members stand with their class. An argument `stream` is the stream \
or device to run on. See also [the manual](../{})."""
CPP_PREFACE = """The declarations of `include/treadle`, without bodies and private members. \
`treadle/treadle.h` includes the engine, and `treadle/graph.h` the layer graphs. See also \
[the manual](../cpp.md)."""

HIDDEN = re.compile(
    r"^#(?:.*\\\n)*.*\n"
    r"|^ *(?:TREADLE_PUBLIC_\w+|TREADLE_MEMBERS\([^)]*\)|// (?:clang-format|NOLINT).*)\n"
    r"|^namespace [\w:]*detail \{\n(?s:.*?)^\}.*detail\n"
    r"|^( *) private:\n(?s:.*?)(?=^\1(?:\}| public:| protected:))",
    re.MULTILINE,
)
TOKEN = re.compile(r"""//[^\n]*|"(?:\\.|[^"\\])*"|'\\?.'|::|\w+|\s+|.""")
NESTING = {"(": 1, "{": 1, ")": -1, "}": -1}


def _end_of_body(tokens: list[str], start: int) -> int:
    """The place after a function's body, and after any initialisers that come before it."""
    depth = 0
    for place in range(start, len(tokens)):
        depth += NESTING.get(tokens[place], 0)
        following = "".join(tokens[place + 1 : place + 3]).strip()[:1]
        if depth == 0 and tokens[place] == "}" and following not in (",", "{"):
            return place + 1
    raise ValueError("a function's body does not end")


def _declares_function(statement: str) -> bool:
    statement = re.sub(r"^\s*template <.*>\n", "", statement)
    is_other = re.match(r"\s*(class|struct|enum|namespace)\b", statement) or " = " in statement
    return "()" in statement and not is_other


def declarations(header: str) -> str:
    """The text of a header without its function bodies and its private parts."""
    tokens = TOKEN.findall(HIDDEN.sub("", header))
    kept: list[str] = []
    statement = ""  # So far, without comments and without what is in parentheses.
    place = depth = 0
    while place < len(tokens):
        token = tokens[place]
        if depth == 0 and token in ("{", ":") and _declares_function(statement):
            while kept[-1].isspace():
                kept.pop()
            token, place = ";", _end_of_body(tokens, place) - 1
        kept.append(token)
        place += 1
        depth -= token == ")"
        if depth == 0 and not token.startswith("//"):
            statement = "" if token in (";", "{", "}") else statement + token
        depth += token == "("
    text = re.sub(r"^\}  // namespace.*", "}", "".join(kept), flags=re.MULTILINE)
    text = re.sub(r"\n+(?=\n *\};)", "", text)
    return re.sub(r"\n{3,}", "\n\n", text).strip()


def cpp_sections() -> Iterator[tuple[str, str]]:
    for path in sorted((ROOT / "include").rglob("*.h"), key=lambda path: (len(path.parts), path)):
        text = declarations(path.read_text(encoding="utf-8"))
        if "namespace" in text and path.parent.name != "extension":
            yield str(path.relative_to(ROOT / "include")), f"```cpp\n{text}\n```"


def _one_line(doc: str) -> str:
    return " ".join(doc.split())


def _block(paragraph: str) -> str:
    """A paragraph or a section of a docstring, as Markdown."""
    title, _, body = paragraph.partition("\n")
    if title == "Args:":
        described = public_python.arguments_in(paragraph)
        return "\n".join(f"- `{n}`: {text}" for n, text in described.items() if n != "stream")
    if title == "Example:":
        return f"```pycon\n{textwrap.dedent(body)}\n```"
    return _one_line(paragraph)


def _item(entry: Entry) -> str:
    is_member = "." in entry.name
    name = entry.name.rpartition(".")[2]
    if inspect.isclass(entry.value):
        bases = [base.__name__ for base in entry.value.__mro__[1:-1] if base.__name__[0] != "_"]
        name = f"class {name}" + (f"({bases[0]})" if bases else "")
    head = "  " * is_member + "- " + ", ".join(f"`{name}{form}`" for form in entry.forms)
    blocks = filter(None, map(_block, entry.doc.split("\n\n")))
    text = textwrap.indent("\n\n".join(blocks), "  " * (is_member + 1)).lstrip()
    return head + (": " + text if text else "")


def python_sections(package: str) -> Iterator[tuple[str, str]]:
    """What several modules offer stands in the shortest one that leads to its definition."""
    interface = public_python.interface()
    shown: set[tuple[str, int]] = set()

    def is_borrowed(value: object, module: str) -> bool:
        home = getattr(value, "__module__", None)
        return home in interface and not home.startswith(module)

    for module in public_python.modules():
        if module.__name__.split(".")[0] != package:
            continue
        entries = [
            entry
            for entry in interface[module.__name__]
            if not (entry.is_inherited or inspect.ismodule(entry.value))
            and not is_borrowed(entry.value, module.__name__)
            and (entry.name, id(entry.value)) not in shown
        ]
        shown.update((entry.name, id(entry.value)) for entry in entries)
        if entries:
            summary = inspect.cleandoc(module.__doc__ or "")
            yield module.__name__, "\n\n".join([summary, "\n".join(map(_item, entries))]).strip()


def page(title: str, preface: str, sections: list[tuple[str, str]]) -> str:
    links = [f"[{name}](#{re.sub(r'[./]', '', name.lower())})" for name, _ in sections]
    parts = ["<!-- Written by ./dev reference. -->", f"# {title}", preface, " · ".join(links)]
    return "\n\n".join([*parts, *(f"## {name}\n\n{text}" for name, text in sections)]) + "\n"


def pages() -> dict[str, str]:
    return {
        "cpp.md": page("C++ reference", CPP_PREFACE, list(cpp_sections())),
        "python.md": page(
            "Python reference", PYTHON_PREFACE.format("python.md"), list(python_sections("treadle"))
        ),
        "mlcompute.md": page(
            "MLCompute reference",
            PYTHON_PREFACE.format("layer-graphs.md"),
            list(python_sections("MLCompute")),
        ),
    }


def main() -> None:
    folder = ROOT / "docs/reference"
    folder.mkdir(exist_ok=True)
    for name, text in pages().items():
        (folder / name).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
