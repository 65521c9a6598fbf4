"""A value's trip from a producer to a handler, with no Redis between them."""

import msgspec

from gisila.tasks.signature import Parameters


def taking(annotation):
    def handler(value): ...

    handler.__annotations__ = {"value": annotation, "return": annotation}
    return Parameters("t", handler)


def deliver(producer, worker, *args, **kwargs):
    """What the worker's handler gets."""
    return worker.restore(*msgspec.json.decode(msgspec.json.encode(producer.encode(args, kwargs))))


def trip(annotation, value):
    parameters = taking(annotation)
    return deliver(parameters, parameters, value)[0][0]


BY_NAME = Parameters("t")
