"""Playing a lesson: setting up each stop on the real panes, and saying only what is true."""

from contextlib import suppress
from dataclasses import replace

from core.checkpoints.header import HUB_PREFIX
from core.errors import TinySQLError
from core.runs.folder import check_checkpoint
from core.settings import Settings
from tinysql_tui.inference.jobs import Pending
from tinysql_tui.inference.request import ModelRef
from tinysql_tui.lessons import figures, staging
from tinysql_tui.lessons.answers import AnswerFile, Marks, is_right
from tinysql_tui.lessons.code import code_of
from tinysql_tui.lessons.finding import can_show, control_for, fresh_run_for, is_a_lessons, run_for
from tinysql_tui.lessons.lesson import (
    END,
    TWIN,
    Lesson,
    Stop,
    lineage,
    naming,
    read_lesson,
    stop_name,
)
from tinysql_tui.panes import showing
from tinysql_tui.state.controller import Controller
from tinysql_tui.state.followed_run import FollowedRun
from tinysql_tui.state.subject import Subject
from tinysql_tui.state.view_state import Page, Unavailable, ViewState

WAITS = "goes on, once this is ready"


class Player:
    def __init__(self, lesson: Lesson, controller: Controller, may_download: bool = False) -> None:
        self.lesson, self._controller, self._may_download = lesson, controller, may_download
        self.stops, self.index = lesson.stops, 0
        self.staged = self.arrived = self.revealed = self.ended = False
        self._has_practised = False  # whether the lesson's exercise has been opened
        self.problem: str | None = None
        self.verdict = ""  # on the student's answer
        self._done = ""  # what was said when the goal was met. It stays met
        self._task = ""  # what was said last, while the claims still held
        self._before = controller.subject, controller.earlier
        self._found: dict[str, str] = {}  # a run's name in the lesson -> its checkpoint
        self._awaited: FollowedRun | None = None  # a base model that is still in training
        self._unsaved: list[tuple[int, bool, Marks | None]] = []  # tried again with the next

    @property
    def stop(self) -> Stop:
        return self.stops[self.index]

    @property
    def number(self) -> int:
        """Of this stop in the lesson's file, some of whose stops may have been skipped."""
        return next(at for at, stop in enumerate(self.lesson.stops, 1) if stop is self.stop)

    @property
    def downloads(self) -> list[str]:
        """What this stop would fetch, and has yet to be allowed to."""
        origins = [self.lesson.runs[names[-1]] for names in self._lineages()]
        opened = dict.fromkeys(
            (model.settings.start or "") if model.settings else model.checkpoint
            for model in origins
        )
        return [name for name in opened if name.startswith(HUB_PREFIX) and not self._may_download]

    def _lineages(self) -> list[list[str]]:
        stop, runs = self.stop, self.lesson.runs
        names = stop.run, stop.pin, stop.solution.get("run"), *stop.compare
        return [lineage(runs, name) for name in names if name in runs]

    def begin(self, index: int = 0) -> None:
        controller = self._controller
        if controller.guide:
            controller.guide.leave()
        self._before, controller.guide = (controller.subject, controller.earlier), self
        controller.earlier = []
        if self.lesson.runs:
            self.enter(max(0, min(index, len(self.stops) - 1)))
        else:
            controller.act(self._begin_on_this_model)

    def leave(self) -> None:
        """Put back what was there, if anything was."""
        controller, (subject, earlier) = self._controller, self._before
        controller.guide = None
        if subject.model.checkpoint:
            controller.go_back_to(subject)
            controller.earlier = earlier

    def go(self, places: int) -> None:
        """Forward, it first gives the leave, answer or solution that the stop is waiting on."""
        state = self._controller.update()
        if places > 0 and self.downloads:
            self._may_download = True
            self.enter(self.index)
        elif places > 0 and self.page(state).onward == WAITS:
            self._controller.notice = (
                "That was too soon. Press i again once this stop has its text."
            )
        elif places > 0 and self._withheld():
            self.revealed = True
            if self.stop.goal and not self._done:
                self._note(marks={"goal": "shown"})
            if self.stop.takes_an_answer:  # once seen, it cannot be answered for a mark
                self.answer("", state)
            self.solve()
        elif self.index + places < len(self.stops):
            self.enter(max(0, self.index + places))
        else:
            self._end()

    def _end(self) -> None:
        self._note(done=True)
        if (self.lesson.ending or self.lesson.homework) and not self.ended:
            self.ended = True
        elif self.lesson.next:
            Player(read_lesson(self.lesson.next), self._controller).begin()
        else:
            self.leave()
            self._controller.notice = f"That is the end of “{self.lesson.title}”. i has others."

    def take_exercise(self) -> list[str] | None:
        """The command that opens it, once, at the lesson's end."""
        if not self.ended or self._has_practised:
            return None
        self._has_practised = True
        return self.lesson.homework_command

    def asking(self, state: ViewState) -> tuple[str, list[str]] | None:
        """The question and its choices, if one is waiting to be answered."""
        if self.stop.takes_an_answer and self.arrived and not (self.revealed or self.ended):
            with suppress(Pending, TinySQLError):
                question, *choices = (
                    figures.filled(text, state) for text in (self.stop.question, *self.stop.choices)
                )
                return question, choices
        return None

    def answer(self, text: str, state: ViewState) -> None:
        self.verdict = self._verdict(text, state)
        self.revealed = True
        self._note(marks={"answer": text})

    def _verdict(self, given: str, state: ViewState) -> str:
        if not (accept := [figures.filled(one, state) for one in self.stop.accept or ()]):
            return ""
        if not given:
            return f"The answer is “{accept[0]}”."
        if is_right(given, accept, chosen=bool(self.stop.choices)):
            return "✓ Right."
        return f"✗ You said “{given[:60]}”, and the answer is “{accept[0]}”."

    def _note(self, done: bool = False, marks: Marks | None = None) -> None:
        if (file := self._controller.answers) and self.lesson.is_marked:
            self._unsaved.append((self.number, done, marks))
            try:
                while self._unsaved:
                    AnswerFile(file).note(self.lesson.key, *self._unsaved[0])
                    del self._unsaved[0]
            except TinySQLError as error:
                self._controller.notice = str(error)

    @property
    def wants_a_run(self) -> bool:
        return "run" in self.stop.solution and not self.ended

    def solve(self) -> None:
        if name := self.stop.solution.get("run"):
            self._open(self._checkpoint(name, None))
        self._controller.act(lambda now: staging.staged(now, now.subject, self.stop.solution))

    def enter(self, index: int) -> None:
        controller, stop = self._controller, self.stops[index]
        self.index, self.problem, self._awaited = index, None, None
        self.staged = self.arrived = self.revealed = self.ended = False
        self.verdict = self._done = self._task = ""
        self._has_practised = False
        self._note()
        if self.downloads:
            return
        try:
            self._awaited = self._unfinished_first()
            if self._awaited:
                self._open(self._awaited.checkpoint)
                controller.show(lambda subject: showing(subject.at_snapshot(None), "loss"))
                return
            if stop.run:
                self._open(self._checkpoint(stop.run, _number(stop.step)))
        except TinySQLError as error:
            self.problem = str(error)
            return
        controller.show(lambda subject: showing(subject, stop.state.get("view", "loss")))
        controller.act(lambda state: self._stage(stop, state))

    def _open(self, checkpoint: str) -> None:
        if checkpoint != self._controller.subject.model.checkpoint:
            self._controller.open(checkpoint)
            self._controller.guide = self

    def _unfinished_first(self) -> FollowedRun | None:
        """The earliest unfinished run that this stop's runs start from. It is set going."""
        runs = self._controller.runs
        for name in (name for names in self._lineages() for name in reversed(names[1:])):
            if self.lesson.runs[name].settings:
                run = runs.follow(self._checkpoint(name, None))
                run.poll()
                if run.status.state != "finished":
                    runs.ask(run, control_for(None))
                    return run
        return None

    def follow(self, state: ViewState) -> Subject:
        """Once the model is the one that the stop is about, pick out what it points at."""
        if self._awaited and self._awaited.status.state == "finished":
            self.enter(self.index)
            return self._controller.subject
        if self.arrived and self.stop.goal and state.ready and not state.waiting:
            self._watch_the_goal(state)
        if self.arrived or not self.staged or not state.ready or state.waiting:
            return state.subject
        stop, run = self.stop, state.run
        step = run.record.steps if stop.step == END and run.record else _number(stop.step)
        if step is not None and (
            state.lm.step != step
            or (
                run.record
                and not any(p["step"] == step for p in run.history.scores)
                and run.status.state == "running"
            )
        ):
            return state.subject
        subject = state.subject
        try:
            if stop.pin_step is not None and not self._pin_has_arrived(stop.pin_step, state):
                return self._with_pin_at(stop.pin_step, state)
            subject = staging.PICKS[stop.pick](state) if stop.pick else subject
        except TinySQLError as error:
            self.problem = str(error)
        self.arrived = True
        return subject

    def page(self, state: ViewState) -> Page:
        heading = f"{self.lesson.title} {self.index + 1}/{len(self.stops)}"
        if self.stop.title:
            heading += f": {self.stop.title}"
        if self.ended:
            return self._last_page()
        if self.downloads:
            names = " and ".join(self.downloads)
            text = f"This stop opens {names}, which is a download unless you have it already."
            return Page(heading, text, "allows it")
        try:
            code = code_of(self.stop.code, self.stop.line) if self.stop.code else None
            return Page(heading, self.text(state), self._withheld() or "next", code)
        except Pending as reason:
            return Page(heading, str(reason), WAITS)
        except TinySQLError as reason:
            return Page(heading, f"{stop_name(self.index + 1, '').capitalize()}: {reason}", "next")

    def _last_page(self) -> Page:
        lesson, heading = self.lesson, f"{self.lesson.title}: what you saw"
        if lesson.homework and not self._has_practised:
            text = f"{lesson.ending} {lesson.homework} q there brings you back."
            return Page(heading, text.strip(), "takes you there")
        return Page(heading, lesson.ending, f"on to {lesson.next}" if lesson.next else "ends it")

    def _withheld(self) -> str | None:
        """What the next key will give before it moves on."""
        if not self.arrived or self.revealed:
            return None
        if self.stop.goal and not self._done:
            return "does it for you"
        if self.stop.takes_an_answer:
            return "to answer"
        return "answers" if self.stop.question else None

    def _watch_the_goal(self, state: ViewState) -> None:
        with suppress(Pending, TinySQLError):
            if figures.holds(self.stop.goal, state):
                if not self._done:
                    self._note(marks={"goal": "met"})  # unless it has been shown
                self._done = f"✓ {figures.filled(self.stop.done, state)}"

    def false_claims(self, state: ViewState) -> list[str]:
        return [
            figures.as_it_stands(c, state) for c in self.stop.claims if not figures.holds(c, state)
        ]

    def text(self, state: ViewState, on_screen: bool = True) -> str:
        """What the stop says just now. It raises if that cannot be said."""
        stop = self.stop
        if self.problem:
            raise TinySQLError(self.problem)
        if self._awaited and self._awaited.status.state == "failed":
            raise TinySQLError(f"the model to start from failed: {self._awaited.status.message}")
        if self._awaited:
            raise Pending("Training the base model to the end, to start from it")
        state.require_model()
        if not self.arrived:
            goal = "the end" if stop.step == END else f"step {stop.step}"
            behind = self.staged and stop.step is not None and state.run.status.alive
            raise Pending(f"Training to {goal}: watch it go" if behind else "Setting this up")
        if self._done and not stop.question:
            return self._done
        if (false := self.false_claims(state)) and stop.goal and self._task:
            return self._task  # the learner is part of the way there
        if false:
            training = any(
                run and run.status.state == "running" for run in (state.run, state.pinned)
            )
            if training:
                raise Pending(f"Waiting for training to make this true: {false[0]}")
            return f"This stop needs {false[0]}. If you changed something, U undoes it."
        said = [stop.text]
        for claim, text in stop.also.items():
            with suppress(Unavailable):
                if figures.holds(claim, state):
                    said.append(text)
        if on_screen and stop.question and self.revealed:
            said = [stop.answer] if self.verdict else [stop.question, stop.answer]
        elif on_screen:
            said += [stop.keys, stop.question]
        self._task = figures.filled(" ".join(said), state)
        return " ".join(filter(None, [self._done, self.verdict, self._task]))

    def _begin_on_this_model(self, state: ViewState) -> Subject:
        with naming(self.lesson.name):
            self.stops = [
                s for s in self.lesson.stops if all(figures.holds(c, state) for c in s.needs)
            ] or self.stops
        self.enter(0)
        return self._controller.subject

    def _stage(self, stop: Stop, state: ViewState) -> Subject:
        if stop is not self.stop or self._controller.guide is not self:  # it has been passed over
            return state.subject
        try:
            old = state.subject
            model = old.model._replace(step=self._steer(stop, state))
            compared = tuple(self._checkpoint(name, None) for name in stop.compare)
            blank = Subject(
                model, seed=old.seed, pinned=self._pinned(stop, state), compared=compared
            )
            subject = staging.staged(state, blank, {"example": 0} | stop.state)
        except TinySQLError as error:
            self.problem = str(error)
            return state.subject
        self.staged, self._controller.earlier = True, []
        return subject

    def _steer(self, stop: Stop, state: ViewState) -> int | None:
        """Have training go as far as the stop wants.

        Returns the snapshot to show, if it is past.
        """
        run, step = state.run, _number(stop.step)
        run.poll()
        if step in run.snapshots and (run.history.step > 0 or not self._trains(stop.run, run)):
            return None if run.record and step == run.record.steps else step
        if run.status.state == "finished" and step is None:
            return None
        if self._trains(stop.run, run) and can_show(run, step):  # at step 0, S should still step it
            self._controller.runs.ask(run, control_for(step, stop.pace))
        elif step is not None and step != state.lm.step:
            raise TinySQLError(f"this run kept no snapshot at step {step:,}")
        elif stop.step == END and run.status.state != "running":
            raise TinySQLError("this run has not finished, and a lesson trains only its own runs")
        return None

    def _trains(self, name: str | None, run: FollowedRun) -> bool:
        """Whether the lesson describes this run, rather than names it or finds it on screen."""
        return bool(name and self.lesson.runs[name].settings) and is_a_lessons(run)

    def _pinned(self, stop: Stop, state: ViewState) -> ModelRef | None:
        if stop.pin == TWIN and TWIN not in self.lesson.runs:
            settings = state.run.record.settings if state.run.record else Settings()
            twin = replace(settings, copy_head=not state.lm.config.copy_head)
            return ModelRef(run_for(self._controller.runs, twin, stop.pin_step))
        if not stop.pin:
            return state.run.base_model if stop.run and stop.pin is None else None
        if stop.pin == stop.run:
            return ModelRef(state.run.checkpoint)
        return ModelRef(self._checkpoint(stop.pin, stop.pin_step))

    def _pin_has_arrived(self, step: int, state: ViewState) -> bool:
        pinned = state.prediction.pinned
        return bool(pinned and pinned.step == step)

    def _with_pin_at(self, step: int, state: ViewState) -> Subject:
        """Its snapshot, once training has made it. The newest weights are no stand-in."""
        run, subject = state.pinned, state.subject
        if run and step in run.snapshots:
            return subject.but(pinned=ModelRef(run.checkpoint, step))
        if run and (run.history.step == step > 0 or _is_on_its_way(run, step)):
            return subject
        raise TinySQLError(f"the pinned run kept no snapshot at step {step:,}")

    def _checkpoint(self, name: str, step: int | None) -> str:
        model, runs = self.lesson.runs[name], self._controller.runs
        if not model.settings:
            check_checkpoint(model.checkpoint)
            return model.checkpoint
        if name in self._found and can_show(run := runs.follow(self._found[name]), step):
            behind = step not in run.snapshots and run.status.state != "finished"
            if behind and name != self.stop.run:  # the stop's own run is steered with its pace
                runs.ask(run, control_for(step))
        elif model.fresh and name not in self._found:
            settings = self._started(model.settings, model.first)
            in_use = {self._before[0].model.checkpoint, *self._found.values()}
            self._found[name] = fresh_run_for(runs, settings, step, in_use)
        else:
            self._found[name] = run_for(runs, self._started(model.settings, model.first), step)
        return self._found[name]

    def _started(self, settings: Settings, first: str) -> Settings:
        """With the place of the model that it starts from, which is only ever read."""
        if first:
            return replace(settings, start=self._checkpoint(first, None)).absolute()
        if settings.start:
            check_checkpoint(settings.start)
        return settings


def _is_on_its_way(run: FollowedRun, step: int) -> bool:
    going = run.status.state == "running" or (run.status.alive and run.control.until >= step)
    return going and run.history.step <= step


def _number(step: int | str | None) -> int | None:
    return step if isinstance(step, int) else None
