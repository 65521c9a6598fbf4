"""What `gisila beat` loads."""

import json
from datetime import UTC, datetime

from benchmarks.systems.gisila import SLOTS_FILE, app
from gisila import Beat, Schedule

beat = Beat(app)
for number, slot in enumerate(json.loads(SLOTS_FILE.read_text())):
    beat.schedule(f"entry-{number}", "work", Schedule.every(3600), [number], start_at=datetime.fromtimestamp(slot, UTC))
