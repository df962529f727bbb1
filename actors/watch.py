"""Telling a job that is stuck from one that is slow."""

from dataclasses import dataclass

from actors.jobs import Job

TICK_SECONDS = 1
SILENT_AFTER_TICKS = 15  # A count of ticks. By the clock, every job would look silent after a laptop's sleep.
KILLED_FOR_SILENCE = f"was killed because it gave no sign of life for {SILENT_AFTER_TICKS * TICK_SECONDS:g} s"


@dataclass
class Watch:
    """Counts the ticks for which a job has given no sign of life."""

    job: Job
    last_beat: int = -1
    silent_ticks: int = 0
    killed: bool = False

    def tick(self) -> bool:
        """True when the caller is to kill the job."""
        beat = self.job.last_beat()
        self.silent_ticks = self.silent_ticks + 1 if beat == self.last_beat else 0
        self.killed &= beat == self.last_beat
        self.last_beat = beat
        if self.silent_ticks >= SILENT_AFTER_TICKS and self.job.is_live():  # A dead job is silent too.
            self.silent_ticks, self.killed = 0, True
            return True
        return False
