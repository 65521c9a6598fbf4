import requests

PAGES = ("", "workers", "schedules", "tasks", "recent", "dead", "fire")


class Visitor:
    def __init__(self, url):
        self.url = url

    def get(self, path="", **options):
        return requests.get(self.url + path, timeout=30, **options)

    def post(self, action, body, headers=None, **options):
        headers = {"Origin": self.url.rstrip("/")} if headers is None else headers
        return requests.post(f"{self.url}actions/{action}", json=body, headers=headers, timeout=30, **options)
