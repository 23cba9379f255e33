"""The names that are shown. A column's label reaches every term that is made from it."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from leastwise.errors import LeastwiseError, quoted, suggestion
from leastwise.formula.absorbed import Effect
from leastwise.formula.expressions import Expression
from leastwise.formula.shifts import is_shift
from leastwise.formula.terms import Variable
from leastwise.formula.tree import POWER, SIGN, Node, spell
from leastwise.model.model import Model
from leastwise.output.markup import as_text, joined, raised
from leastwise.output.side_by_side import Part, Terms, parts_of

Labels = Mapping[str, str]
LabelOption = bool | Labels | Sequence[bool | Labels] | None
_DONE = {"center": "centred", "scale": "standardised"}


def given_labels(option: object, known: Collection[str], descriptions: Labels) -> dict[str, str]:
    """True stands for the file's own labels. In a list, the later ones win."""
    found: dict[str, str] = {}
    for source in option if isinstance(option, list | tuple) else [option]:
        if source is True:
            found |= descriptions
        elif isinstance(source, Mapping):
            for name in map(str, source):
                if name not in known:
                    advice = suggestion(name, known)
                    raise LeastwiseError(f"labels names {quoted(name)}, which is no term or column here. {advice}")
            found |= {str(name): as_text(label) for name, label in source.items()}
        elif source is not None and source is not False:
            raise LeastwiseError("labels takes new names, as in labels={'str': 'Class size'}, or True for a file's.")
    return found


def absent_labels(option: object, described: bool) -> list[str]:
    """A note for the author who asked for a file's labels in vain."""
    if described or not any(source is True for source in (option if isinstance(option, list | tuple) else [option])):
        return []
    return ["The data have no variable labels. For those of a Stata, SPSS, SAS or R file, give its path as the data."]


def _tree(value: Expression) -> Node:
    return value.written or value.node


def _source(variable: Variable) -> Node:
    """The expression that a variable's columns are made from, with each lag as a call."""
    calls = {
        shift.name: Node(
            "call",
            0,
            "lag" if shift.periods > 0 else "lead",
            (Node("name", 0, shift.column), Node("number", 0, str(abs(shift.periods)))),
        )
        for shift in variable.value.shifts
    }

    def restored(node: Node) -> Node:
        return calls.get(node.word) or replace(node, operands=tuple(map(restored, node.operands)))

    if variable.spline:
        return restored(variable.value.node.operands[0].operands[0])
    return restored(Node("name", 0, variable.bands.column) if variable.bands else _tree(variable.value))


def _names_in(root: Node) -> list[str]:
    """All that a label may be given for: the whole, its columns, and what lies between."""
    return [spell(node) for node in root.walk() if node.kind not in ("number", "text")]


def names_of(variable: Variable) -> list[str]:
    return [variable.spline or variable.name, *_names_in(_source(variable))]


def _bare(node: Node, labels: Labels) -> Node:
    while node.kind == "call" and node.word == "I" and spell(node) not in labels:
        node = node.operands[0]
    return node


def _enclosed(node: Node, labels: Labels, beside: int) -> str:
    """As an operand of an operator of this precedence."""
    node = _bare(node, labels)
    loose = node.precedence <= beside or (beside == POWER and is_shift(node))
    text = _worded(node, labels)
    return joined(["(", text, ")"]) if loose and spell(node) not in labels else text


def _worded(node: Node, labels: Labels) -> str:
    node = _bare(node, labels)
    if (name := spell(node)) in labels or not node.operands:
        return labels.get(name, name)
    first, last = node.operands[0], spell(node.operands[-1])
    if node.kind == "prefix":
        return joined([node.word, _enclosed(first, labels, SIGN)])
    if node.precedence == POWER and last.removeprefix("-").isdecimal() and len(last) < 9:
        return joined([_enclosed(first, labels, POWER), raised(int(last))])
    if node.kind == "chain":
        operands = [_enclosed(operand, labels, node.precedence) for operand in node.operands]
        signs = ({"*": "×", "-": "−", "==": "=", "!=": "≠", "<=": "≤", ">=": "≥"}.get(s, s) for s in node.operators)
        rest = (part for pair in zip(signs, operands[1:], strict=True) for part in pair)
        return joined([operands[0], *rest], "" if node.precedence == POWER else " ")
    if node.word in ("lag", "lead"):
        return joined([_enclosed(first, labels, SIGN), f" (t {'−' if node.word == 'lag' else '+'} {last})"])
    if node.word == "diff" and len(node.operands) == 1:
        return joined(["Δ", _enclosed(first, labels, SIGN)])
    if node.word in _DONE:
        return joined([_enclosed(first, labels, SIGN), f" ({_DONE[node.word]})"])
    return joined([f"{node.word}(", joined((_worded(operand, labels) for operand in node.operands), ", "), ")"])


def _reached(node: Node, labels: Labels) -> bool:
    return not labels.keys().isdisjoint(_names_in(node))


def expression_label(value: Expression, labels: Labels) -> str:
    return _worded(_tree(value), labels) if _reached(_tree(value), labels) else value.name


def part_label(part: Part, labels: Labels, alone: bool) -> str | None:
    if part.name in labels:
        return labels[part.name]
    variable, node = part.variable, _source(part.variable)
    if (text := labels.get(variable.spline or variable.name)) is None:
        if not _reached(node, labels):
            return None
        text = _worded(node, labels) if alone else _enclosed(node, labels, SIGN)
    level = f"spline {spell(variable.value.node.operands[1])}" if variable.spline else part.level
    return text if level is None else joined([text, f": {level}"])


def _product(parts: Sequence[Part], labels: Labels) -> str | None:
    """None if no label reaches it."""
    texts = [part_label(part, labels, len(parts) == 1) for part in parts]
    if all(text is None for text in texts):
        return None
    return joined((part.name if text is None else text for part, text in zip(parts, texts, strict=True)), " × ")


def effect_rows(effect: Effect, labels: Labels) -> Iterator[tuple[str | None, str]]:
    """The labels of its intercepts and of each of its slopes, after the name of what the slope is on."""
    own = (labels[name] for name in (effect.name, *effect.names) if name in labels and "[" not in name)
    name = next(own, None) or joined((labels.get(column, column) for column in effect.columns), " × ")
    yield None, joined([name, " effects"])
    for slope in effect.slopes:
        usual = joined([name, " slopes on ", expression_label(slope, labels)])
        yield slope.name, labels.get(f"{effect.name}[{slope.name}]", usual)


def _known(model: Model) -> Iterator[str]:
    design, sampling = model.estimates.design, model.estimates.sampling
    formula = design.formula
    yield from (name for value in (formula.outcome, *formula.effect_slopes) for name in _names_in(_tree(value)))
    yield from (name for variable in formula.variables for name in names_of(variable))
    yield from (part.name for column in design.regressors for part in parts_of(design, column))
    yield from (*model.summary.absorbed, *formula.effect_columns, *model.vcov.cluster, *sampling.weight_columns)


def checked_labels(option: object, models: Sequence[Model]) -> dict[str, str]:
    """The labels that were given, and those that follow from them, under each model's own spellings."""
    if option is None:
        return {}
    terms = Terms.of(models)
    sources = option if isinstance(option, list | tuple) else [option]
    others = dict.fromkeys(name for model in models for name in _known(model))
    sources = [
        {name if name in others else terms.find(str(name)) or name: label for name, label in source.items()}
        if isinstance(source, Mapping)
        else source
        for source in sources
    ]
    descriptions = {name: text for model in reversed(models) for name, text in model.estimates.descriptions.items()}
    given = given_labels(sources, dict.fromkeys(terms.members) | others, descriptions)
    found = {name: given[shown] for name, shown in terms.spelling.items() if shown in given} | given
    for design in (model.estimates.design for model in models):
        found.setdefault(design.formula.outcome.name, expression_label(design.formula.outcome, given))
        products = {column.name: parts_of(design, column) for column in design.regressors}
        products |= {term.name: [Part(v, None) for v in term.variables] for term in design.formula.terms}
        for name, parts in products.items():
            if name not in found and (label := _product(parts, given)) is not None:
                found[name] = label
    return found
