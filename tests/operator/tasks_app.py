from gisila import GisilaQueue

app = GisilaQueue.from_env()


@app.task("health.ping")
async def ping():
    return "pong"


@app.task("reports.broken")
async def broken():
    raise KeyError("region")
