"""Writes the log of a plain Legion program, a launch at a time."""

from logwriter import UTILITY, Log

MS = 10**6
FLUX, UPDATE = 1, 2


class Loop:
    """A top-level task on a processor of its own, which launches single tasks."""

    def __init__(self, workers=2):
        self.log = Log()
        self.home, *self.workers = (self.log.processor(index) for index in range(workers + 1))
        self.utility = self.log.processor(workers + 1, UTILITY)
        self.op, self.event, self.waits, self.end = self.log.operation(), self.log.event(), [], 0
        self.log.add("EventTriggerInfo", result=self.log.event(), performed=0)
        self.log.add("OpDesc", kind=1, name="Task")
        for number, name in enumerate(("main", "flux", "update")):
            self.log.add("TaskKind", task_id=number, name=name, overwrite=True)

    def launch(self, task, worker, start, stop, *, create=0, ready=None, after=None, **values):
        """Times are in milliseconds."""
        op = self.log.operation(f"app.cc:{10 * task}", kind=1, parent_id=self.op)
        self.end = max(self.end, stop)
        values = {"creator": self.event, "critical": after["fevent"] if after else 0, **values}
        values |= {"create": create * MS, "ready": (start if ready is None else ready) * MS}
        return self.log.task(
            self.workers[worker], start * MS, stop * MS, op_id=op, task_id=task, **values
        )

    def wait(self, start, task):
        self.waits.append((start * MS, task["stop"], task["stop"], task["fevent"]))

    def finished(self):
        values = {"op_id": self.op, "fevent": self.event, "task_id": 0}
        self.log.task(self.home, 0, self.end * MS, self.waits, **values)
        return self.log
