import html
import http.client
import json
import re
import shlex
from contextlib import contextmanager
from typing import NamedTuple
from urllib.parse import urlencode, urlsplit

import numpy as np

from tests.helpers import cli

ANIMALS = ("cat", "dog", "fox")


def truth_and_scores():
    real = np.array(ANIMALS * 50)
    return real, {label: np.where(real == label, 0.9, 0.05) for label in ANIMALS}


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def html(self):
        return re.sub(r"<(style|script).*?</\1>|<wbr>", "", self.body.decode(), flags=re.DOTALL)

    @property
    def text(self):
        return " ".join(html.unescape(re.sub("<[^>]*>", " ", self.html)).split())

    def find(self, pattern):
        return [html.unescape(found) for found in re.findall(pattern, self.html, re.DOTALL)]

    def from_command(self):
        """What the page's first command prints."""
        _, name, *rest = shlex.split(self.find("<footer class=.commands.*?<code>(.*?)</code>")[0])
        return json.loads(cli(name, "--format", "json", *rest).stdout)


class Client:
    def __init__(self, url):
        self.url, self.host = url, urlsplit(url).netloc
        self.cookie = ""
        self.cookie = self.send("GET", "/test-sets?" + urlsplit(url).query).headers["set-cookie"].partition(";")[0]

    def send(self, method, target, body=None, **headers):
        connection = http.client.HTTPConnection(self.host)
        headers = {"Host": self.host, "Cookie": self.cookie} | {it.replace("_", "-"): headers[it] for it in headers}
        connection.request(method, target, body, headers)
        answer = connection.getresponse()
        try:
            return Answer(answer.status, answer.headers, answer.read())
        finally:
            connection.close()

    def _followed(self, answer):
        return self.get(answer.headers["location"]) if answer.status == 303 else answer

    def get(self, path, /, **query):
        return self._followed(self.send("GET", f"{path}?{urlencode(query, doseq=True)}" if query else path))

    def post(self, target, **form):
        return self._followed(self.send("POST", target, urlencode(form, doseq=True), Origin=f"http://{self.host}"))


@contextmanager
def tab(browser, url, path="/", **settings):
    """A page of the app, which must log nothing, and ask nothing of any other site."""
    base = url.partition("/?")[0]
    context, events = browser.new_context(base_url=base, **settings), []
    page = context.new_page()
    page.on("pageerror", lambda error: events.append(error))
    page.on("console", lambda it: "status of 400" in it.text or events.append(it.text))
    page.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or events.append(request.url))
    page.goto(url.replace("/?", "/test-sets?"))
    yield go(page, path)
    assert events == []
    context.close()


def settled(page):
    page.wait_for_selector("main:not(:has(#progress))")
    page.wait_for_load_state()
    return page


def go(page, path):
    page.goto(path)
    return settled(page)


def press(page, *keys):
    """Each key leads to another page."""
    for key in keys:
        with page.expect_navigation():
            page.keyboard.press(key)
        settled(page)


def click(page, selector):
    with page.expect_navigation():
        page.locator(selector).first.click()
    return settled(page)
