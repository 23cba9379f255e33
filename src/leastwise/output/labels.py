"""The names that are shown. A column's label reaches every term that is made from it."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from leastwise.design.inputs.combined_keys import key_parts
from leastwise.errors import LeastwiseError, quoted, suggestion
from leastwise.formula.absorbed import Effect
from leastwise.formula.expressions import Expression
from leastwise.formula.shifts import is_shift
from leastwise.formula.terms import Variable
from leastwise.formula.tree import POWER, SIGN, Node, spell
from leastwise.model.model import Model
from leastwise.output.column_parts import ColumnPart, parts_of
from leastwise.output.markup import as_text, joined, superscript
from leastwise.output.side_by_side import Terms

Labels = Mapping[str, str]
LabelOption = bool | Labels | Sequence[bool | Labels] | None

_PARTICIPLES = {"center": "centred", "scale": "standardised"}
_PRINTED_SIGNS = {"*": "×", "-": "−", "==": "=", "!=": "≠", "<=": "≤", ">=": "≥"}
_LONGEST_SUPERSCRIPT = 8  # characters


def _sources(option: object) -> Sequence[object]:
    """Return the option `labels` as a list."""
    return option if isinstance(option, list | tuple) else [option]


def given_labels(option: object, known: Collection[str], descriptions: Labels) -> dict[str, str]:
    """Return the labels that the user gave, each for one of the `known` names.

    True stands for a file's own labels, which are `descriptions`. In a list, the later ones win.
    """
    labels: dict[str, str] = {}
    for source in _sources(option):
        if source is True:
            labels |= descriptions
        elif isinstance(source, Mapping):
            for name in map(str, source):
                if name not in known:
                    advice = suggestion(name, known)
                    raise LeastwiseError(
                        f"labels names {quoted(name)}, which is no term or column here. {advice}", option="labels"
                    )
            labels |= {str(name): as_text(label) for name, label in source.items()}
        elif source is not None and source is not False:
            raise LeastwiseError(
                "labels takes new names, as in labels={'str': 'Class size'}, or True for a file's.", option="labels"
            )
    return labels


def absent_labels_notes(option: object, has_descriptions: bool) -> list[str]:
    """Return a note for the author who asked for a file's labels in vain, and else none."""
    if has_descriptions or not any(source is True for source in _sources(option)):
        return []
    return ["The data have no variable labels. For those of a Stata, SPSS, SAS or R file, give its path as the data."]


def _written_tree(value: Expression) -> Node:
    """Return an expression's tree as the formula has it."""
    return value.written or value.node


def _source_tree(variable: Variable) -> Node:
    """Return the expression that a variable's columns are made from, with each lag as a call."""
    calls = {}
    for shift in variable.value.shifts:
        arguments = (Node("name", 0, shift.column), Node("number", 0, str(abs(shift.periods))))
        calls[shift.name] = Node("call", 0, "lag" if shift.periods > 0 else "lead", arguments)

    def restore_calls(node: Node) -> Node:
        return calls.get(node.word) or replace(node, operands=tuple(map(restore_calls, node.operands)))

    if variable.spline:  # Its tree is basis(spline(column, ...), number).
        spline_call = variable.value.node.operands[0]
        return restore_calls(spline_call.operands[0])
    if variable.bands:
        return restore_calls(Node("name", 0, variable.bands.column))
    return restore_calls(_written_tree(variable.value))


def _names_in(root: Node) -> list[str]:
    """Return all that a label may be given for: the whole expression, its columns, and what lies between."""
    return [spell(node) for node in root.walk() if node.kind not in ("number", "text")]


def names_of(variable: Variable) -> list[str]:
    """Return all the names whose labels would reach a variable."""
    return [variable.spline or variable.name, *_names_in(_source_tree(variable))]


def _is_reached(node: Node, labels: Labels) -> bool:
    """Return whether an expression or any part of it has a label."""
    return not labels.keys().isdisjoint(_names_in(node))


def _without_identity(node: Node, labels: Labels) -> Node:
    """Return what is inside I(), unless the call has a label of its own."""
    while node.kind == "call" and node.word == "I" and spell(node) not in labels:
        node = node.operands[0]
    return node


def _operand_text(node: Node, labels: Labels, precedence: int) -> str:
    """Return an expression as the operand of an operator of this precedence, in parentheses if it needs them."""
    node = _without_identity(node, labels)
    is_loose = node.precedence <= precedence or (precedence == POWER and is_shift(node))
    text = _expression_text(node, labels)
    return joined(["(", text, ")"]) if is_loose and spell(node) not in labels else text


def _chain_text(node: Node, labels: Labels) -> str:
    """Return operands and the signs between them. A whole power becomes a superscript."""
    first, *others = (_operand_text(operand, labels, node.precedence) for operand in node.operands)
    exponent = spell(node.operands[-1])
    is_whole = exponent.removeprefix("-").isdecimal() and len(exponent) <= _LONGEST_SUPERSCRIPT
    if node.precedence == POWER and is_whole:
        return joined([first, superscript(int(exponent))])
    parts = [first]
    for operator, operand in zip(node.operators, others, strict=True):
        parts += [_PRINTED_SIGNS.get(operator, operator), operand]
    return joined(parts, "" if node.precedence == POWER else " ")


def _call_text(node: Node, labels: Labels) -> str:
    """Return a call as a paper would print it: "x (t − 1)", "Δx", "x (centred)" or "log(x)"."""
    subject = _operand_text(node.operands[0], labels, SIGN)
    if node.word in ("lag", "lead"):
        sign = "−" if node.word == "lag" else "+"
        return joined([subject, f" (t {sign} {spell(node.operands[-1])})"])
    if node.word == "diff" and len(node.operands) == 1:
        return joined(["Δ", subject])
    if node.word in _PARTICIPLES:
        return joined([subject, f" ({_PARTICIPLES[node.word]})"])
    arguments = joined((_expression_text(operand, labels) for operand in node.operands), ", ")
    return joined([f"{node.word}(", arguments, ")"])


def _expression_text(node: Node, labels: Labels) -> str:
    """Return an expression with labels in place of names, and printed signs in place of typed ones."""
    node = _without_identity(node, labels)
    name = spell(node)
    if name in labels or not node.operands:
        return labels.get(name, name)
    if node.kind == "prefix":
        return joined([node.word, _operand_text(node.operands[0], labels, SIGN)])
    if node.kind == "chain":
        return _chain_text(node, labels)
    return _call_text(node, labels)


def expression_label(value: Expression, labels: Labels) -> str:
    """Return an expression's label, or its name if no label reaches it."""
    tree = _written_tree(value)
    return _expression_text(tree, labels) if _is_reached(tree, labels) else value.name


def part_label(part: ColumnPart, labels: Labels, is_alone: bool) -> str | None:
    """Return the label of a column, or of one part of a product. It is None if no label reaches it."""
    if part.name in labels:
        return labels[part.name]
    variable = part.variable
    text = labels.get(variable.spline or variable.name)
    if text is None:
        tree = _source_tree(variable)
        if not _is_reached(tree, labels):
            return None
        text = _expression_text(tree, labels) if is_alone else _operand_text(tree, labels, SIGN)
    level = f"spline {spell(variable.value.node.operands[1])}" if variable.spline else part.level
    if level and variable.has_named_levels:
        if level.endswith("]"):  # A cohort or a period is no event time, and so keeps its own name.
            return None
        level = level.replace("<=", "≤ ").replace(">=", "≥ ")
    return text if level is None else joined([text, f": {level}"])


def _product_label(parts: Sequence[ColumnPart], labels: Labels) -> str | None:
    """Return the label of a product of parts, or None if no label reaches any of them."""
    texts = [part_label(part, labels, is_alone=len(parts) == 1) for part in parts]
    if all(text is None for text in texts):
        return None
    return joined((part.name if text is None else text for part, text in zip(parts, texts, strict=True)), " × ")


def key_label(name: str, labels: Labels) -> str:
    """Return the label of a column of clusters, with a × between any columns that it combines."""
    return labels.get(name) or joined((labels.get(part, part) for part in key_parts(name) or [name]), " × ")


def effect_rows(effect: Effect, labels: Labels) -> Iterator[tuple[str | None, str]]:
    """Yield None and the label of an absorbed effect's intercepts, and then each slope's name and label."""
    # A name with brackets, such as firm[year], is that of a slope.
    whole_labels = (labels[name] for name in (effect.name, *effect.names) if name in labels and "[" not in name)
    name = next(whole_labels, None) or joined((labels.get(column, column) for column in effect.columns), " × ")
    yield None, joined([name, " effects"])
    for slope in effect.slopes:
        usual = joined([name, " slopes on ", expression_label(slope, labels)])
        yield slope.name, labels.get(f"{effect.name}[{slope.name}]", usual)


def _other_names(model: Model) -> Iterator[str]:
    """Yield the names that may have a label, besides those of the model's terms."""
    design = model.estimates.design
    formula = design.formula
    for value in (formula.outcome, *formula.effect_slopes):
        yield from _names_in(_written_tree(value))
    for variable in formula.variables:
        yield from names_of(variable)
    for column in design.regressors:
        yield from (part.name for part in parts_of(design, column))
    for variable in filter(design.is_factor, formula.variables):
        yield variable.dummy_name(design.levels[variable.name][design.base(variable)])
    yield from model.summary.absorbed
    yield from formula.effect_columns
    for name in model.vcov.cluster:
        yield from (name, *key_parts(name))
    yield from model.estimates.sampling.weight_columns


def _derived_labels(model: Model, given: Labels) -> Iterator[tuple[str, str]]:
    """Yield the name and the label of the outcome, and of each column and term that a given label reaches."""
    design = model.estimates.design
    outcome = design.formula.outcome
    yield outcome.name, expression_label(outcome, given)
    products = {column.name: parts_of(design, column) for column in design.regressors}
    for term in design.formula.terms:
        products[term.name] = [ColumnPart(variable, None) for variable in term.variables]
    for name, parts in products.items():
        label = _product_label(parts, given)
        if label is not None:
            yield name, label


def checked_labels(option: object, models: Sequence[Model], terms: Terms | None = None) -> dict[str, str]:
    """Return the labels that were given, and those that follow from them, under each model's own spellings."""
    if option is None:
        return {}
    terms = terms or Terms.of(models)
    others = dict.fromkeys(name for model in models for name in _other_names(model))

    def shown_name(name: object) -> object:
        if name in others:
            return name
        return terms.find(str(name)) or name

    sources = [
        {shown_name(name): label for name, label in source.items()} if isinstance(source, Mapping) else source
        for source in _sources(option)
    ]
    # Where the models' files describe a column differently, the first model's wins.
    descriptions = {name: text for model in reversed(models) for name, text in model.estimates.descriptions.items()}
    given = given_labels(sources, dict.fromkeys(terms.members) | others, descriptions)

    labels = {name: given[shown] for name, shown in terms.spelling.items() if shown in given} | given
    for model in models:
        for name, label in _derived_labels(model, given):
            labels.setdefault(name, label)
    return labels
