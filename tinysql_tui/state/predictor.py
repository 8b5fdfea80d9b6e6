"""From a subject to the model's prediction for it, or to the reason there is none yet."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from core.errors import TinySQLError
from core.progress import Progress
from core.startup import import_torch
from tinysql_tui.inference.jobs import PATIENCE, PATIENCE_WHEN_LARGE, Jobs, Pending
from tinysql_tui.inference.request import ModelRef, Request
from tinysql_tui.state.runs import Runs
from tinysql_tui.state.view_state import LOADING, Unavailable

if TYPE_CHECKING:
    from core.language_model import LanguageModel
    from tinysql_tui.inference.prediction import Prediction


class Predictor:
    def __init__(self, jobs: Jobs, runs: Runs) -> None:
        self._jobs, self._runs = jobs, runs
        self.last: Prediction | None = None

    def predict(
        self, request: Request
    ) -> tuple[Prediction | Pending | TinySQLError, Pending | None]:
        """The best there is to show and, if that is behind the request, what is being done."""
        run = self._runs.follow(request.model.checkpoint)
        if run.is_run and not run.snapshots:
            if run.script and (run.history.steps or not run.status.alive):
                return Unavailable(run.script.why_no_model), None
            if run.status.alive:
                return Pending("Waiting for the first weights"), None
            return TinySQLError(run.problem or "This run has no snapshot yet."), None
        pinned = request.pinned and self._runs.follow(request.pinned.checkpoint)
        if pinned and pinned.is_run and not pinned.snapshots:
            request = request._replace(pinned=None)
        try:
            models = self._model(request.model), self._pinned_model(request.pinned)
            large = models[0].config.is_large
            self._jobs.patience = PATIENCE_WHEN_LARGE if large else PATIENCE

            def work(_: Progress) -> Prediction:
                from tinysql_tui.inference.prediction import predict

                return predict(request, *models)

            self.last = self._jobs.ask("prediction", "Running the model", request, models, work)
        except Pending as pending:
            pending.__traceback__ = None  # its frames would keep old readings alive, in a cycle
            shown = (
                pending if pending.done is None else Pending("Downloading the model", pending.done)
            )
            return self.last or shown, pending
        except TinySQLError as error:
            if not (run.problem and self.last):  # a deleted run's model is still in memory
                return error, None
        return self.last, None

    def warm_up(self) -> None:
        """A new trainer takes seconds to start, in which torch can be loading here too."""
        self._jobs.prepare("weights", _loader)

    def _model(self, ref: ModelRef) -> LanguageModel:
        """While newer weights load, keys are answered with those already here."""

        def work(progress: Progress) -> LanguageModel:
            return _loader()(ref, progress)

        run = self._runs.follow(ref.checkpoint)
        revision = run.revision if ref.step is None else None
        return self._jobs.ask("weights", LOADING, (run, run.identity, ref.step), revision, work)

    def _pinned_model(self, ref: ModelRef | None) -> LanguageModel | TinySQLError | None:
        try:
            return ref and self._model(ref)
        except TinySQLError as error:
            return error


def _loader() -> Callable[[ModelRef, Progress], LanguageModel]:
    """The first call loads torch, so it belongs in a job."""
    import_torch()
    from tinysql_tui.inference.prediction import load

    return load
