"""Short ways to build metric families."""

from collections.abc import Iterable, Sequence
from itertools import accumulate

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.utils import floatToGoString

Values = Iterable[tuple[Sequence[str], float]]  # label values, and the number


def gauge(name: str, meaning: str, labels: Sequence[str], values: Values) -> Metric:
    return _filled(GaugeMetricFamily(f"gisila_{name}", meaning, labels=labels), values)


def counter(name: str, meaning: str, labels: Sequence[str], values: Values) -> Metric:
    return _filled(CounterMetricFamily(f"gisila_{name}", meaning, labels=labels), values)


def single(name: str, meaning: str, value: float) -> Metric:
    return gauge(name, meaning, (), [((), value)])


def histogram(
    name: str,
    meaning: str,
    labels: Sequence[str],
    bounds: Sequence[float],
    values: Iterable[tuple[Sequence[str], Sequence[int], float]],
) -> Metric:
    """Each value has a count for every bound and one for beyond the last, and then the sum."""
    family = HistogramMetricFamily(f"gisila_{name}", meaning, labels=labels)
    limits = [floatToGoString(bound) for bound in (*bounds, float("inf"))]  # type: ignore[no-untyped-call]
    for label_values, counts, total in values:
        family.add_metric(label_values, list(zip(limits, accumulate(list(counts)), strict=True)), total)
    return family


def _filled(family: GaugeMetricFamily | CounterMetricFamily, values: Values) -> Metric:
    for label_values, value in values:
        family.add_metric(label_values, value)
    return family
