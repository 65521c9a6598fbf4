"""One task behind a Flask app and a FastAPI app."""

import os

import fastapi
import flask

from gisila import GisilaQueue

app = GisilaQueue.from_env()
wsgi, asgi = flask.Flask(__name__), fastapi.FastAPI()


@app.task("math.add")
async def add(a: int, b: int) -> int:
    return a + b


if os.environ.get("CONNECT_BEFORE_FORK"):
    add.delay_sync(0, 0)


@wsgi.get("/sync/<int:number>")
def flask_sync(number):
    return str(add.delay_sync(number, 1).get_sync(30))


@wsgi.get("/async/<int:number>")
async def flask_async(number):  # Flask gives each request a new event loop
    return str(await (await add.delay(number, 1)).get(30))


@asgi.get("/sync/{number}")
def fastapi_sync(number: int):
    return add.delay_sync(number, 1).get_sync(30)


@asgi.get("/async/{number}")
async def fastapi_async(number: int):
    return await (await add.delay(number, 1)).get(30)
