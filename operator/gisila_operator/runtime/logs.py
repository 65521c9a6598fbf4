"""kopf's per-object logging, for reconcilers. They run from work queues, where kopf hands them no `logger`."""

import logging

import kopf

from gisila_operator.kinds import Ref

_SETTINGS = kopf.OperatorSettings()  # only kopf's posting of Events reads them, and these records never reach it


def object_logger(log: logging.Logger, ref: Ref, uid: str = "") -> kopf.ObjectLogger:
    """Writes to `log`, with the reference to the object that kopf's formatters show."""
    body = kopf.Body(
        {
            "apiVersion": ref.kind.api_version,
            "kind": ref.kind.name,
            "metadata": {"namespace": ref.namespace, "name": ref.name, "uid": uid},
        }
    )
    logger = kopf.ObjectLogger(body=body, settings=_SETTINGS)
    logger.logger = log  # kopf's own logger has a line for every event, so `gisila operator` turns that one down
    return logger


def name_the_object(record: logging.LogRecord) -> bool:
    """A filter for Gisila's formatters. It starts the message with the object, and sets kopf's JSON field `object`."""
    fields = vars(record)
    if reference := fields.pop("k8s_ref", None):
        for unwanted in ("settings", "k8s_skip"):
            fields.pop(unwanted, None)
        fields["object"] = {key: value for key, value in reference.items() if value}
        record.msg = f"{reference['kind']} {reference['namespace']}/{reference['name']}: {record.getMessage()}"
        record.args = None
    return True
