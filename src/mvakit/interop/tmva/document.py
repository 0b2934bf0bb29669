"""The XML of a weight file as a light tree, whose accessors name what is absent or senseless."""

from array import array
from collections.abc import Iterable
from dataclasses import dataclass, field
from xml.parsers import expat

import numpy as np

from mvakit import limits
from mvakit.arrays import Float64
from mvakit.errors import Error, check_choice

TAGS = limits.Limit(4_000_000, "tags in an XML file")
OTHER_ELEMENTS = limits.Limit(1_000_000, "elements other than tree nodes in an XML file")
TAG_BYTES = limits.Limit(4 << 20, "bytes in an XML tag")
DENSITIES = limits.Limit(6_000, "densities in a TMVA file")
NODE_FIELDS = ("parent", "is_right", "depth", "nType", "IVar", "Cut", "cType", "res", "purity")
_PIECE = 1 << 20
_TRUTH = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}


@dataclass(slots=True)
class Element:
    tag: str
    attributes: dict[str, str]
    children: list["Element"] = field(default_factory=list)
    content: list[str] = field(default_factory=list)

    def every(self, *path: str) -> list["Element"]:
        """All elements at the end of this path of tags."""
        found = [self]
        for tag in path:
            found = [child for parent in found for child in parent.children if child.tag == tag]
        return found

    def child(self, *path: str) -> "Element":
        if not (found := self.every(*path)):
            raise Error(f"<{self.tag}> lacks <{'><'.join(path)}>.")
        return found[0]

    def text(self, name: str, default: str | None = None) -> str:
        if (value := self.attributes.get(name, default)) is None:
            raise Error(f"<{self.tag}> lacks {name}.")
        return value

    def choice(self, name: str, choices: Iterable[str], default: str | None = None) -> str:
        """One of the supported values, spelt as in `choices` whatever its case."""
        spelling = {choice.lower(): choice for choice in choices}
        value = self.text(name, default)
        if value.lower() not in spelling:
            known = ", ".join(spelling.values())
            raise Error(f"{name}={value[:80]!r} is not supported. mvakit reads: {known}.")
        return spelling[value.lower()]

    def flag(self, name: str, default: bool = False) -> bool:
        value = self.text(name, str(default)).lower().removeprefix("k")
        check_choice(name, value, _TRUTH)
        return _TRUTH[value]

    def number(self, name: str, default: float | None = None) -> float:
        value = self.text(name, None if default is None else str(default))
        try:
            return float(value)
        except ValueError:
            raise Error(f"<{self.tag}> has {name}={value[:80]!r}, not a number.") from None

    def integer(self, name: str, default: int | None = None) -> int:
        if not (value := self.number(name, default)).is_integer():
            raise Error(f"<{self.tag}> has {name}={value}, not a whole number.")
        return int(value)

    def numbers(self, count: int | None = None) -> Float64:
        """The numbers in its text, of which there must be `count`."""
        try:
            values = np.fromstring("".join(self.content).strip(), sep=" ")
        except ValueError:
            raise Error(f"<{self.tag}> holds something other than numbers.") from None
        if count is not None and len(values) != count:
            raise Error(f"<{self.tag}> holds {len(values)} numbers where {count} are needed.")
        return values


@dataclass(slots=True)
class Tree(Element):
    """Its nodes are rows of `NODE_FIELDS` in document order, less those below a leaf."""

    rows: "array[float]" = field(default_factory=lambda: array("d"))
    coefficients: dict[int, list[float]] = field(default_factory=dict)


def parse_document(text: bytes) -> Element:
    TAGS.check(text.count(b"<"), "The file")
    text = text.lstrip()
    builder, parser = _Builder(), expat.ParserCreate()
    parser.buffer_text = True
    parser.StartDoctypeDeclHandler = _refuse_doctype
    parser.StartElementHandler = builder.start
    parser.EndElementHandler = builder.end
    parser.CharacterDataHandler = builder.characters
    try:
        for start in range(0, len(text), _PIECE):
            # Expat scans an unfinished tag anew with each piece, which takes quadratic time.
            TAG_BYTES.check(start - parser.CurrentByteIndex, "A tag")
            parser.Parse(text[start : start + _PIECE], False)
        parser.Parse(b"", True)
    except Error as error:
        raise Error(f"line {parser.CurrentLineNumber}: {error}") from None
    except (expat.ExpatError, LookupError, ValueError) as error:
        raise Error(f"This is not whole, well-formed XML ({error}). Copy it again.") from None
    return builder.open[0].children[0]


def _refuse_doctype(*_: object) -> None:
    raise Error("A TMVA weight file has no DOCTYPE, and entities are never expanded.")


class _Builder:
    def __init__(self) -> None:
        self.open = [Element("", {})]
        self.path: list[int] = []  # for each open node, its row if it splits, and else -1
        self.count = self.densities = 0

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        parent = self.open[-1]
        if isinstance(parent, Tree):
            self._add_node(parent, tag, attributes)
            return
        if not self.count and tag != "MethodSetup":
            raise Error(f"It starts with <{tag[:80]}>, but a TMVA weight file has <MethodSetup>.")
        self.count += 1
        self.densities += tag == "PDF"
        OTHER_ELEMENTS.check(self.count, "The file")
        DENSITIES.check(self.densities, "The file")
        limits.MODEL_DEPTH.check(len(self.open), "The file")
        element = (Tree if tag == "BinaryTree" else Element)(tag, attributes)
        parent.children.append(element)
        self.open.append(element)

    def end(self, _: str) -> None:
        (self.path or self.open).pop()

    def characters(self, text: str) -> None:
        if not self.path:
            self.open[-1].content.append(text)

    def _add_node(self, tree: Tree, tag: str, node: dict[str, str]) -> None:
        depth = len(self.path)
        limits.TREE_DEPTH.check(depth, "A tree")
        if tag != "Node":
            raise Error(f"A tree holds <{tag[:80]}> among its nodes.")
        if depth and self.path[-1] < 0:
            self.path.append(-1)
            return
        row = len(tree.rows) // len(NODE_FIELDS)
        try:
            place = (self.path[-1], {"l": 0, "r": 1}[node["pos"]]) if depth else (-1, 0)
            kind = int(node["nType"])
            test = int(node["IVar"]), float(node["Cut"]), int(node["cType"])
            tree.rows.extend((*place, depth, kind, *test, *_leaf_values(node)))
            if not kind and (count := int(node.get("NCoef", 0))):
                tree.coefficients[row] = [float(node[f"fC{i}"]) for i in range(count)]
        except (KeyError, ValueError, OverflowError) as error:
            raise Error(f"A tree node lacks an attribute or has a bad one: {error}.") from None
        self.path.append(-1 if kind else row)


def _leaf_values(node: dict[str, str]) -> tuple[float, float]:
    """Response and purity. Either is NaN if absent, and refused only where it is needed."""
    response = float(node.get("res", "nan"))
    if "purity" in node or "nS" not in node:
        return response, float(node.get("purity", "nan"))
    signal, background = np.float32(node["nS"]), np.float32(node["nB"])
    return response, float(signal / (signal + background)) if signal + background else np.nan
