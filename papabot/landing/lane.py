"""A project's train on a thread of its own, so that a slow remote or signer holds up no other duty."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait

from papabot.landing.train import MergeTrain
from papabot.process.wakeup import Wakeup
from papabot.tasks.entry import Entry

# Most steps are over by then, and the pass that began one also sees what came of it.
_USUAL_SECONDS = 0.25


class Lane:
    def __init__(self, train: MergeTrain, wakeup: Wakeup) -> None:
        self._train = train
        self._wakeup = wakeup
        self._thread = ThreadPoolExecutor(1)
        self._step: Future[bool] | None = None

    @property
    def busy(self) -> bool:
        return self._step is not None or self._train.busy

    def step(self, entries: Sequence[Entry]) -> bool:
        """As Train.step."""
        if self._step and not self._step.done():
            return False
        earlier, self._step = self._step, None
        if earlier:
            earlier.result()
        step = self._thread.submit(self._train.step, entries)
        if wait([step], _USUAL_SECONDS).done:
            return step.result()
        self._step = step
        step.add_done_callback(lambda _: self._wakeup.notify())
        return False

    def stop(self) -> None:
        self._thread.shutdown()
        self._train.stop()
