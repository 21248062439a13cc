"""The application as Celery runs it, with a directory for its broker. Run as a program, it queues six tasks."""

import json
import os
from pathlib import Path

from application import work
from celery import Celery

folder = os.environ["QUEUE"]
app = Celery("tasks", broker="filesystem://")
app.conf.broker_transport_options = {
    **dict.fromkeys(("data_folder_in", "data_folder_out"), folder),
    "control_folder": f"{folder}/../control",
    "polling_interval": 0.05,
}
app.conf.worker_enable_remote_control = False


@app.task(name="note")
def note(number):
    Path(folder, "..", f"{number}.result").write_text(json.dumps(work()))


if __name__ == "__main__":
    for number in range(6):
        note.delay(number)
