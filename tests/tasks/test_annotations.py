"""Annotations whose names exist only for type checkers."""

import importlib
import sys
import textwrap
import uuid
from datetime import date
from decimal import Decimal

import pytest

from gisila import ArgumentError
from gisila.tasks.signature import Parameters
from tests.tasks.trips import BY_NAME, deliver

HEADERS = {"strings": "from __future__ import annotations\n"}
if sys.version_info >= (3, 14):
    HEADERS["deferred"] = ""


@pytest.fixture(params=HEADERS)
def load(request, tmp_path, monkeypatch):
    """Imports a module with this source, and gives its `registered` or the parameters of its `handler`."""

    def load(source):
        imports = "import dataclasses, typing\nfrom typing import TYPE_CHECKING\n"
        (tmp_path / f"{name}.py").write_text(HEADERS[request.param] + imports + textwrap.dedent(source))
        monkeypatch.syspath_prepend(tmp_path)
        module = importlib.import_module(name)
        return getattr(module, "registered", None) or Parameters("t", module.handler)

    name = f"tasks_{uuid.uuid4().hex}"
    yield load
    sys.modules.pop(name, None)


@pytest.mark.parametrize(
    ("statements", "annotation"),
    [
        ("from decimal import Decimal", "Decimal"),
        ("import decimal as d", "d.Decimal | None"),
        ("from decimal import Decimal; Price = Decimal", "Price"),
        ("from decimal import *", "typing.Annotated[Decimal, 'euros']"),
    ],
)
def test_a_name_is_imported_when_it_is_needed(load, statements, annotation):
    parameters = load(f"""
        if TYPE_CHECKING:
            import nowhere
            {statements}
        def handler(price: {annotation}) -> {annotation}: ...
    """)
    assert deliver(BY_NAME, parameters, "1.10") == ([Decimal("1.10")], {})
    assert deliver(parameters, parameters, price=Decimal("1.10")) == ([], {"price": Decimal("1.10")})
    assert parameters.result.restore("1.10") == Decimal("1.10")


def test_the_fields_of_a_class_are_resolved_too(load):
    parameters = load("""
        if typing.TYPE_CHECKING:
            from datetime import date
            from decimal import Decimal
            from gisila import TaskContext
        class Line(typing.TypedDict):
            price: Decimal
        @dataclasses.dataclass
        class Order:
            due: date
            lines: list[Line]
        def handler(context: TaskContext, orders: list[Order]): ...
    """)
    [[order]], _ = deliver(BY_NAME, parameters, [{"due": "2030-01-02", "lines": [{"price": "1.10"}]}])
    assert (order.due, order.lines) == (date(2030, 1, 2), [{"price": Decimal("1.10")}])


@pytest.mark.skipif(sys.version_info < (3, 15), reason="needs lazy imports")
def test_a_lazy_import_and_a_type_statement(load):
    parameters = load("""
        lazy from datetime import date
        if TYPE_CHECKING:
            from decimal import Decimal
        type Prices = list[Decimal]
        def handler[T: int](prices: Prices, due: date, count: T): ...
    """)
    assert deliver(BY_NAME, parameters, ["1.10"], "2030-01-02", 1)[0] == [[Decimal("1.10")], date(2030, 1, 2), 1]


@pytest.mark.skipif(sys.version_info < (3, 12), reason="needs the type statement")
def test_an_alias_that_refers_to_itself_takes_plain_json(load):
    parameters = load("""
        type Tree = int | list[Tree]
        def handler(tree: Tree): ...
    """)
    assert deliver(parameters, parameters, [1, [2]])[0] == [[1, [2]]]


def test_a_class_that_is_defined_after_the_handler(load):
    parameters = load("""
        from gisila.tasks.signature import Parameters
        def early(order: Order): ...
        registered = Parameters("early", early)
        @dataclasses.dataclass
        class Order:
            id: int
    """)
    assert deliver(BY_NAME, parameters, {"id": 1})[0][0].id == 1


def test_a_name_from_the_enclosing_function(load):
    parameters = load("""
        from gisila.tasks.signature import Parameters
        def make():
            from decimal import Decimal
            def handler(price: Decimal): ...
            return Parameters("t", handler)
        registered = make()
    """)
    assert deliver(BY_NAME, parameters, "1.10")[0] == [Decimal("1.10")]


@pytest.mark.parametrize(
    ("statement", "words"),
    [("from decimal import Money", "from decimal import Money"), ("pass", "'Money' is not defined.*import it")],
)
def test_the_error_names_an_import_that_fails(load, statement, words):
    parameters = load(f"""
        if TYPE_CHECKING:
            {statement}
        def handler(count: int, price: Money = None): ...
    """)
    assert deliver(parameters, parameters, 1) == ([1], {})
    for producer in (BY_NAME, parameters):
        with pytest.raises(ArgumentError, match=f"argument 'price' of t.*{words}"):
            deliver(producer, parameters, 1, "1.10")


def test_a_package_of_stubs_need_not_be_installed(load):
    parameters = load("""
        if TYPE_CHECKING:
            from decimal import Decimal
            from nowhere.type_defs import Event
        def handler(pair: tuple[Event, Decimal]): ...
    """)
    assert deliver(BY_NAME, parameters, [{"a": "b"}, "1.10"])[0] == [({"a": "b"}, Decimal("1.10"))]
    with pytest.raises(ArgumentError, match=r"from nowhere\.type_defs import Event"):
        deliver(parameters, parameters, (date(2030, 1, 2), Decimal(1)))
