"""A model with its stored squares and products written out, so that they move with their factors."""

from copy import copy
from dataclasses import replace

from leastwise.design.design import Column, Design
from leastwise.errors import listed, quoted
from leastwise.formula.expressions import expression
from leastwise.formula.parser import parse
from leastwise.formula.terms import Term, Variable
from leastwise.model.model import Model
from leastwise.model.products import Product
from leastwise.notes import note


def _text(name: str, products: dict[str, Product], quote: str = "`") -> str:
    if not (own := products.get(name)):
        return f"{quote}{name}{quote}"
    left, right = (
        f"({text} {'-' if origin > 0 else '+'} {abs(origin):.{15 if quote else 4}g})"
        if origin
        else f"({text})"
        if part in products
        else text
        for part, origin in ((own.left, own.left_origin), (own.right, own.right_origin))
        for text in [_text(part, products, quote)]
    )
    product = f"{left}^2" if own.left == own.right else f"{left} * {right}"
    product = product if own.scale == 1 else f"{own.scale:.{15 if quote else 4}g} * {product}"
    return f"{product} + {own.offset!r}" if own.offset and quote else product


def _rewritten(design: Design, products: dict[str, Product]) -> Design:
    """A plain product becomes an interaction. The columns keep their names."""
    known = {variable.name: variable for variable in design.formula.variables}

    crossed = {v for term in design.formula.terms if len(term.variables) > 1 for v in term.variables}

    def parts(variable: Variable) -> tuple[Variable, ...]:
        if not (own := products.get(variable.name)) or not variable.column or variable.factor:
            return (variable,)
        plain = own == Product(own.left, own.right) and own.left != own.right and not products.keys() & own[:2]
        if own.level is not None or (plain and variable not in crossed):
            return known[own.left], known[own.right]
        text = _text(variable.name, products)
        return (Variable(variable.name, expression(parse(text, "formula"), text)),)

    new = {variable: parts(variable) for variable in known.values()}
    terms = {term: Term(tuple(p for v in term.variables for p in new[v]), term.role) for term in design.formula.terms}

    def written(column: Column, term: Term) -> Column:
        numbers = tuple(p for v in column.numbers for p in new[v] if not design.is_factor(p))
        own = (products[v.name] for v in column.numbers if v.column in products)
        dummies = tuple((product.right, product.level) for product in own if product.level is not None)
        return Column(column.name, term, numbers, (*column.dummies, *dummies))

    twin = copy(design)
    object.__setattr__(twin, "formula", replace(design.formula, terms=tuple(terms.values())))
    for part in ("columns", "regressors"):
        columns = (written(own, terms[own.term]) if own.term else own for own in getattr(design, part))
        object.__setattr__(twin, part, tuple(columns))
    return twin


def expand_stored_products(model: Model, *named: object) -> Model:
    """A column that the user has `named` stays one of its own."""
    taken = {str(name).strip("`").casefold() for name in named}
    if not (products := {name: own for name, own in model.products.items() if name.casefold() not in taken}):
        return model
    estimates = replace(model.estimates, design=_rewritten(model.estimates.design, products))
    levels = estimates.design.levels
    taking = listed(
        f"{quoted(name)} as "
        + (
            _text(name, products, "")
            if own.level is None
            else f"{own.left} * {own.right}[{levels[own.right][own.level]}]"
        )
        for name, own in products.items()
    )
    said = note("stored products", "Took {products}, as the data have it.", products=taking)
    live = model.live and model.live.on(model.live.sample, estimates)
    return replace(model, estimates=estimates, live=live, stored_products={}, readings=(said,))
