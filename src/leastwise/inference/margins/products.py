"""A model with its stored squares and products written out, so that they move with their factors.

A dataset may hold expersq beside exper. The slope in exper is then wrong unless expersq is read as exper^2.
"""

from collections.abc import Mapping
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

_DIGITS_TO_PARSE = 15
_DIGITS_TO_READ = 4


def expand_stored_products(model: Model, *named: object) -> Model:
    """Return the model with its stored products written out. A column that the user has `named` is left as it is."""
    kept_as_is = {str(name).strip("`").casefold() for name in named}
    products = {name: product for name, product in model.products.items() if name.casefold() not in kept_as_is}
    if not products:
        return model
    design = _rewrite_design(model.estimates.design, products)
    estimates = replace(model.estimates, design=design)
    readings = listed(_reading(name, products, design) for name in products)
    explanation = note(
        "stored products",
        ("Took {products}, since that holds in every row. So these columns move together here."),
        products=readings,
    )
    live = model.live.on(model.live.sample, estimates) if model.live else None
    return replace(model, estimates=estimates, live=live, stored_products={}, readings=(explanation,))


def _reading(name: str, products: Mapping[str, Product], design: Design) -> str:
    """Return the words that say what a stored column was taken to be."""
    product = products[name]
    if product.level is None:
        meaning = _spell(name, products, to_parse=False)
    else:
        meaning = f"{product.left} * {product.right}[{design.levels[product.right][product.level]}]"
    return f"{quoted(name)} as {meaning}"


def _spell(name: str, products: Mapping[str, Product], to_parse: bool) -> str:
    """Return a column as arithmetic on columns that are not products: exactly for the parser, or briefly for a note."""
    if name not in products:
        return f"`{name}`" if to_parse else name
    product = products[name]
    digits = _DIGITS_TO_PARSE if to_parse else _DIGITS_TO_READ

    def spell_factor(factor: str, origin: float) -> str:
        text = _spell(factor, products, to_parse)
        if origin:
            sign = "-" if origin > 0 else "+"
            return f"({text} {sign} {abs(origin):.{digits}g})"
        return f"({text})" if factor in products else text

    left = spell_factor(product.left, product.left_origin)
    right = spell_factor(product.right, product.right_origin)
    text = f"{left}^2" if product.left == product.right else f"{left} * {right}"
    if product.scale != 1:
        text = f"{product.scale:.{digits}g} * {text}"
    if product.offset and to_parse:
        text = f"{text} + {product.offset!r}"
    return text


def _replacements(design: Design, products: Mapping[str, Product]) -> dict[Variable, tuple[Variable, ...]]:
    """Return the variables that take the place of each of the formula's.

    A plain product of two columns becomes their interaction, as does that of a column and a dummy. Any other product
    becomes one expression.
    """
    by_name = {variable.name: variable for variable in design.formula.variables}
    interacted = {variable for term in design.formula.terms if len(term.variables) > 1 for variable in term.variables}

    def replace_variable(variable: Variable) -> tuple[Variable, ...]:
        if variable.name not in products or not variable.column or variable.factor:
            return (variable,)
        product = products[variable.name]
        is_plain = (
            product == Product(product.left, product.right)
            and product.left != product.right
            and product.left not in products
            and product.right not in products
        )
        if product.level is not None or (is_plain and variable not in interacted):
            return by_name[product.left], by_name[product.right]
        text = _spell(variable.name, products, to_parse=True)
        return (Variable(variable.name, expression(parse(text, "formula"), text)),)

    return {variable: replace_variable(variable) for variable in by_name.values()}


def _rewrite_design(design: Design, products: Mapping[str, Product]) -> Design:
    """Return the design with the same columns, under the same names, but made from the products' factors."""
    replacements = _replacements(design, products)
    new_terms = {}
    for term in design.formula.terms:
        variables = tuple(part for variable in term.variables for part in replacements[variable])
        new_terms[term] = Term(variables, term.role)

    def rewrite_column(column: Column) -> Column:
        if not column.term:
            return column
        numbers: list[Variable] = []
        dummies = list(column.dummies)
        for variable in column.numbers:
            numbers += [part for part in replacements[variable] if not design.is_factor(part)]
            if variable.column in products:
                product = products[variable.name]
                if product.level is not None:
                    dummies.append((product.right, product.level))
        return Column(column.name, new_terms[column.term], tuple(numbers), tuple(dummies))

    # A design that was built afresh would code and name its columns afresh, so the fields of a copy are set instead.
    rewritten = copy(design)
    object.__setattr__(rewritten, "formula", replace(design.formula, terms=tuple(new_terms.values())))
    object.__setattr__(rewritten, "columns", tuple(map(rewrite_column, design.columns)))
    object.__setattr__(rewritten, "regressors", tuple(map(rewrite_column, design.regressors)))
    return rewritten
