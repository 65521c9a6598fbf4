"""Reading /metrics."""

import requests
from prometheus_client.parser import text_string_to_metric_families

from testbed.redis_server import is_listening
from testbed.waiting import eventually_sync


class Scrape:
    def __init__(self, port):
        eventually_sync(lambda: is_listening(port), timeout=60)
        self.text = requests.get(f"http://127.0.0.1:{port}/metrics", timeout=10).text
        self.samples = [each for family in text_string_to_metric_families(self.text) for each in family.samples]

    def value(self, name, **labels):
        """The sum of the series that have those labels, or None if there is none."""
        values = [each.value for each in self.samples if each.name == name and labels.items() <= each.labels.items()]
        return sum(values) if values else None

    def label_values(self, label):
        return {each.labels[label] for each in self.samples if label in each.labels}
