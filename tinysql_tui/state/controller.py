"""The owner of the subject. Keys queue actions here, and each frame begins by making them."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from core.errors import TinySQLError
from core.runs.folder import Control
from core.settings import Settings
from tinysql_tui.inference.jobs import Jobs, Pending
from tinysql_tui.inference.request import ModelRef
from tinysql_tui.state import actions
from tinysql_tui.state.followed_run import FollowedRun
from tinysql_tui.state.intents import Action
from tinysql_tui.state.predictor import Predictor
from tinysql_tui.state.runs import Runs
from tinysql_tui.state.subject import NEXT_TOKEN, TRAINING, Subject
from tinysql_tui.state.view_state import Footer, Guide, Unavailable, ViewState

MOST_WAITING_ACTIONS = 128


class Controller:
    def __init__(self, subject: Subject, jobs: Jobs) -> None:
        self.subject, self.jobs, self.runs = subject, jobs, Runs(polite=jobs.background)
        self.notice = ""  # shown until the next key
        self.playing: Action | None = None  # repeated on a timer, until it changes nothing
        self.guide: Guide | None = None
        self.answers: Path | None = None  # where a student's are saved, if they are
        self.offering_guide = False
        self.term: str | None = None  # explained until the next key
        self.listing_views = False  # for a moment after v
        self.earlier: list[Subject] = []  # as each key found it, for undoing
        self._predictor = Predictor(jobs, self.runs)
        self.warm_up = self._predictor.warm_up
        self._actions: deque[Action] = deque()

    @property
    def run(self) -> FollowedRun:
        return self.runs.follow(self.subject.model.checkpoint)

    @property
    def training(self) -> bool:
        return any(run.status.alive for run in self.shown_runs())

    @property
    def settled(self) -> bool:
        return not self._actions and not self.jobs.busy

    @property
    def moving(self) -> bool:
        """Whether the subject has changed, or is about to, since the model last read it."""
        last = self._predictor.last
        return bool(self._actions or (last and last.request[:3] != self.subject.request[:3]))

    @property
    def tracebacks(self) -> list[str]:
        """Of faults in this program, which cannot be printed while the screen is ours."""
        trainers = [trainer.traceback for trainer in self.runs.trainers]
        return [*self.jobs.tracebacks, *filter(None, trainers)]

    def poll(self) -> bool:
        """Whether there is anything new to draw."""
        try:
            self.runs.advance()
        except TinySQLError as error:
            self.notice = str(error)
        return sum(run.poll() for run in self.shown_runs()) > 0

    def open(self, checkpoint: str, prompt: str | None = None) -> None:
        """The prompt on screen is kept, if the new model has the same vocabulary."""
        last, self._predictor.last = self._predictor.last, None
        carried = {last.lm.vocabulary: self.subject} if last else {}
        pinned = self.subject.pinned
        if pinned and pinned == self.run.base_model:  # it belongs to the run that is being left
            pinned = None
        self.subject = self.subject.on_model(checkpoint)
        self.playing = self.guide = None
        self._actions.clear()
        self.run.poll()
        self.subject = self.subject.but(pinned=self.run.base_model or pinned)
        self._focus_what_there_is()
        self.act(partial(actions.opening_prompt, carried=carried))
        if prompt is not None:
            self.act(partial(actions.set_prompt, text=prompt))

    def new_run(self, settings: Settings, control: Control) -> None:
        guide = self.guide if self.guide and self.guide.wants_a_run else None
        self.open(self.runs.train(settings, control))
        self.guide = guide
        self.subject = self.subject.showing(TRAINING, "loss")
        self.runs.stop_all_but(self.subject.model.checkpoint)

    def compare(self, runs: dict[str, Settings], train: bool = True) -> None:
        self.runs.queue = dict(runs) if train else {}
        self.subject = self.subject.but(compared=tuple(runs)).showing(TRAINING, "compare")
        self.poll()

    def pin(self, checkpoint: str) -> None:
        self.subject = self.subject.but(pinned=ModelRef(checkpoint))

    def show(self, change: Callable[[Subject], Subject]) -> None:
        self.subject = change(self.subject)

    def interrupt(self) -> None:
        """What any key does first."""
        self.jobs.make_way()
        self.notice, self.playing, self.term = "", None, None
        self.offering_guide = self.listing_views = False
        if self._actions:
            self.act(lambda state: self._remember())
        else:
            self._remember()

    def undo(self) -> None:
        self._actions.clear()
        while self.earlier and self.earlier[-1] == self.subject:
            self.earlier.pop()
        if not self.earlier:
            raise TinySQLError("There is nothing more to undo.")
        self.go_back_to(self.earlier.pop())

    def reset(self) -> None:
        """The newest weights, the first example, and nothing altered."""
        if self.guide:
            self.guide.leave()
        model = ModelRef(self.subject.model.checkpoint)
        self.go_back_to(Subject(model, seed=self.subject.seed, pinned=self.run.base_model))

    def go_back_to(self, subject: Subject) -> None:
        self._actions.clear()
        if subject.model.checkpoint != self.subject.model.checkpoint:
            self._predictor.last = None  # its tokens and heads are another model's
        self.subject = subject
        self.run.poll()
        if not subject.tokens:
            self.act(partial(actions.opening_prompt, carried={}))
            self._focus_what_there_is()

    def cancel(self) -> bool:
        """Whether there was any long work to stop."""
        self._actions.clear()
        return self.jobs.cancel("slow")

    def act(self, action: Action) -> None:
        """Make an action once the model has read the subject, in its turn after earlier ones."""
        if len(self._actions) < MOST_WAITING_ACTIONS:
            self._actions.append(action)

    def act_now(self, action: Action) -> None:
        """For one that needs the model's shape, but not its prediction for the latest tokens."""
        if self._predictor.last and self.subject.tokens and not self._actions:
            self._make(action, self._state())
        else:
            self.act(action)

    def play(self) -> None:
        def action(state: ViewState) -> Subject:
            repeated, self.playing = self.playing, None  # one that fails ends the playing too
            subject = repeated(state) if repeated else state.subject
            self.playing = None if subject == state.subject else repeated
            return subject

        if not self._actions:
            self.act(action)

    def update(self) -> ViewState:
        """Make the actions that can be made, and return what there is to draw."""
        state = self._state()
        broken = isinstance(state.latest, TinySQLError)
        broken &= bool(self.subject.tokens or isinstance(state.latest, Unavailable))
        while self._actions and (state.ready or broken) and not state.waiting:
            action = self._actions.popleft()
            if not self._make(action, state):
                self._actions.appendleft(action)
                break
            state = self._state()
        if (
            state.ready
            and state.lm.is_outside
            and not state.waiting
            and self._follow_recording(state)
        ):
            state = self._state()
        if self.guide and self._make(self.guide.follow, state) and self.subject != state.subject:
            state = self._state()
        return state

    @contextmanager
    def frame(self) -> Iterator[ViewState]:
        """Work that nothing asks for within a frame is dropped at its end."""
        self.jobs.begin_frame()
        yield self.update()
        self.jobs.end_frame()

    def close(self) -> None:
        self.jobs.close()
        self.runs.close()

    def shown_runs(self) -> list[FollowedRun]:
        refs = (self.subject.model, self.subject.pinned)
        names = {*(ref.checkpoint for ref in refs if ref), *self.subject.compared}
        return [self.runs.follow(name) for name in names]

    def _follow_recording(self, state: ViewState) -> bool:
        """Whether a recorded text has had to stand in for the subject's."""
        read, tokens = state.prediction.request, self.subject.tokens
        if not tokens or read.tokens == tokens or read.model != self.subject.model:
            return False
        self.subject = self.subject.rewritten(read.tokens).at(read.cursor)
        self.notice = "This is a recording, so it keeps to the texts recorded. E shows the other."
        self.playing = self.playing if len(read.tokens) >= len(tokens) else None
        return True

    def _remember(self) -> Subject:
        if self.subject.tokens and self.earlier[-1:] != [self.subject]:
            self.earlier.append(self.subject)
        return self.subject

    def _focus_what_there_is(self) -> None:
        if not self.run.is_run and self.subject.pane == TRAINING:
            self.subject = self.subject.focused(NEXT_TOKEN)

    def _make(self, action: Action, state: ViewState) -> bool:
        try:
            self.subject = action(state)
        except Pending:
            return False
        except TinySQLError as error:
            self.notice = str(error) if self.subject.tokens or state.ready else self.notice
        return True

    def _state(self) -> ViewState:
        subject = self.subject
        pinned = self.runs.follow(subject.pinned.checkpoint) if subject.pinned else None
        footer = Footer(
            self.notice,
            bool(self.playing),
            self.guide,
            self.offering_guide,
            self.term,
            self.listing_views,
        )
        latest, waiting = self._predictor.predict(subject.request)
        compared = [self.runs.follow(name) for name in subject.compared]
        return ViewState(subject, self.run, pinned, compared, self.jobs, footer, latest, waiting)
