"""What the observer does at each thing that a script does."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from .calls import Call, aside, loss_in, unwrapped
from .examination import Examination
from .folder import VIEWER_SECONDS, Folder
from .language import Language
from .recording import record, text_of
from .tokens import Decode, Names, find_names
from .updates import Updates, graph_of
from .validation import Validation, script_frames

LOOK_SECONDS, FLUSH_SECONDS, IDLE_SECONDS = 0.02, 0.2, 0.005
LEAVE_SECONDS = 3  # with no sign of a viewer, after which a script that has ended goes
# Snapshots may take this long, and then this share of the time. Each is at a later step by a ratio.
FREE_SECONDS, SHARE, RATIO, FIRST = 0.4, 0.015, 2, 10
LONGEST_PROMPT, MOST_LOGITS = 256, 10_000_000


class Observer:
    def __init__(self, folder: Folder, supervised: bool) -> None:
        """If it is `supervised`, another process keeps the script's output and its exit status."""
        self.folder, self.supervised = folder, supervised
        self.busy = False  # then whatever torch does is the observer's own doing
        self.chosen: nn.Module | None = None
        self._decode: Decode | None = None
        self._updates: Updates | None = None
        self._model: nn.Module | None = None
        self._language: Language | None = None
        self._names: Names | None = None
        self._call: Call | None = None  # the latest with gradients, until its backward pass
        self._unscaled: Tensor | None = None
        self._validation, self._examination = Validation(), Examination()
        self._loss_is_by_hand = True  # until the first step shows otherwise
        self._unlogged: list[dict[str, Any]] = []
        self._problems: dict[str, str] = {}
        self._is_recording, self._state, self._tokens, self._longest = True, "", 0, 0
        self._began = self._looked = self._flushed = time.monotonic()
        self._waited = self._spent = 0.0
        self._snapshot_step = -1

    @property
    def has_begun(self) -> bool:
        return self._updates is not None

    def choose(self, model: nn.Module | None, decode: Decode | None) -> None:
        self.chosen, self._decode = model, decode or self._decode

    def handle(self, event: str, *news: Any) -> None:
        self.busy = True
        try:
            with self._trying("watching it"):
                if self._is_recording:
                    getattr(self, f"_{event}")(*news)
        finally:
            self.busy = False

    @contextmanager
    def _trying(self, what: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if what not in self._problems:
                self._problems[what] = f"{type(error).__name__}: {error}"[:300]
                with suppress(OSError):
                    if self.has_begun:
                        self.folder.describe(problems=self._problems)

    # What the script does.

    def _before_call(self, module: nn.Module) -> None:
        if self._is_the_model(module):
            self._validation.stop_waiting()
            self._settle()

    def _after_call(self, call: Call, output: Any) -> None:
        if not self._is_the_model(call.module):
            return
        ids = call.ids
        if torch.is_grad_enabled():
            if self._call is None or ids is not None:
                self._call = call
            if ids is not None:
                self._tokens += ids.numel()
                self._examination.after_call(call, output)
        elif (loss := loss_in(output)) is not None:
            self._validation.add(loss, 1 if ids is None else ids.numel())
            self._examination.at_validation(call)
        else:
            count = 1 if ids is None else ids.numel()
            measured = lambda: self._examination.at_validation(call)  # noqa: E731
            self._validation.wait_for_loss(count, self._loss_is_by_hand, measured)

    def _is_the_model(self, module: nn.Module) -> bool:
        """Until one is known, any with weights may be."""
        known = self.chosen if self.chosen is not None else self._model
        if known is not None:
            return unwrapped(module) is unwrapped(known)
        return not isinstance(module, nn.Embedding) and any(True for _ in module.parameters())

    def _before_scaling(self, loss: Any) -> None:
        self._unscaled = loss if isinstance(loss, Tensor) else None

    def _before_backward(self, scaled: Tensor) -> None:
        loss, self._unscaled = scaled if self._unscaled is None else self._unscaled, None
        self._validation.stop_waiting()
        if self._updates is None and not self._begin(loss):
            return
        if self._state == "finished":  # a notebook trains on
            self._report("running")
        self._settle()
        self._log_validation()
        assert self._updates
        self._updates.before_backward(loss, scaled)
        with self._trying("examining it"):
            self._examination.before_backward(loss, scaled, self._updates)

    def _after_backward(self) -> None:
        assert self._updates
        call, self._call = self._call, None
        self._updates.after_backward()
        with self._trying("examining it"):
            self._examination.after_backward(call, self._updates)
        if call and call.ids is not None:
            if self._model is None or self._snapshot_step < 0:
                self._meet(call)
            if self._language and not self._language.has_one_length:
                self._longest = max(self._longest, call.ids.shape[self._language.time_axis])

    def _before_update(self, optimizer: Any) -> None:
        if self._updates:
            self._updates.before_update(optimizer)
            self._examination.before_update(self._updates)

    def _at_exit(self) -> None:
        if not self.has_begun:
            return
        self._rest()
        error = getattr(sys, "last_value", None)
        if isinstance(error, KeyboardInterrupt):
            self._report("stopped")
            return
        self._report("failed" if error else "finished", f"{error!r:.300}" if error else "")
        with suppress(KeyboardInterrupt):
            while self._language and self.folder.viewer_silence() < LEAVE_SECONDS:
                self._idle()
        self.folder.describe(answers=False)

    def _end_of_cell(self) -> None:
        if self.has_begun:
            self._rest()
            self._report("finished")

    def _finish(self) -> None:
        self._end_of_cell()
        self.folder.describe(answers=False)

    def _rest(self) -> None:
        """The script has stopped training, for now or for good."""
        if self._updates:
            self._validation.stop_waiting()
            self._log_update()
            self._log_validation()
            self._snapshot()
            self._flush(everything=True)

    def _idle(self) -> None:
        self._answer()
        time.sleep(IDLE_SECONDS)

    # The first step.

    def _begin(self, loss: Tensor) -> bool:
        if not self.folder.claim():
            self._is_recording = False
            return False
        nodes = graph_of(loss)
        weights = {id(node.variable): node.variable for node in nodes if hasattr(node, "variable")}
        if self._call and self._call.ids is not None:
            self._model = unwrapped(self._call.module)
        everything = dict(weights)
        if self._call:
            everything |= {id(one): one for one in self._call.module.parameters()}
        self._updates = Updates([one for one in everything.values() if one.requires_grad])
        self._began = time.monotonic()
        by_library = ("NllLoss", "Compiled")
        self._loss_is_by_hand = not any(type(one).__name__.startswith(by_library) for one in nodes)
        if not self._loss_is_by_hand:
            self._validation.forget_guesses()
        frames = script_frames()
        self._validation.training_stack = {(f.f_code.co_filename, f.f_lineno) for f in frames}
        name = self.folder.read("run.json").get("script", {}).get("name") or Path(sys.argv[0]).name
        self.folder.describe(name=name, parameters=sum(one.numel() for one in everything.values()))
        self._report("running")
        return True

    def _meet(self, call: Call) -> None:
        """Once: what can be asked of this model, and what its tokens are called."""
        self._model, self._snapshot_step = unwrapped(call.module), 0
        with self._trying("reading its guesses"), suppress(LookupError):
            language = Language(call.kept(), self._examination.time_axis)
            with aside(language.device):
                self._names = self._named(language)
            self._language, self._longest, self._snapshot_step = language, language.longest, -1
            self._examination.language = language
            self._snapshot()
            self._snapshot_step = max(0, self._snapshot_step)
            self._examination.experiment()

    def _named(self, language: Language) -> Names | None:
        if given := self.folder.read("tokens.json"):
            return Names(given["names"], given["separator"], given.get("end"))
        names = find_names(language.vocabulary, int(language.ids.max()), self._decode)
        if names:
            self.folder.write("tokens.json", names._asdict() | {"encode": bool(names.encode)})
            self._examination.end = names.end
        return names

    # Between steps.

    def _settle(self) -> None:
        if not self._updates:
            return
        stepped = self._log_update()
        now = time.monotonic()
        allowed = FREE_SECONDS + SHARE * (now - self._began)
        is_due = stepped and self._updates.step >= max(FIRST, RATIO * self._snapshot_step)
        if is_due and self._spent < allowed:
            self._snapshot()
            self._spent += time.monotonic() - now
        if now - self._looked > LOOK_SECONDS or (stepped and self._state == "paused"):
            self._look(stepped)

    def _look(self, may_wait: bool) -> None:
        """At what a viewer asks. One that has gone holds nothing up."""
        assert self._updates
        arrived = time.monotonic()
        self._answer()
        if arrived - self._flushed > FLUSH_SECONDS:
            self._flush()
        while may_wait and self.folder.viewer_silence() < VIEWER_SECONDS:
            control = self.folder.read("control.json")
            if control.get("paused") and self._updates.step >= control.get("until", 0):
                if self._state != "paused" or self._unlogged:
                    self._flush(everything=True)
                    self._report("paused")
            elif control.get("paused"):
                break
            else:
                self._report("running")
                if time.monotonic() >= self._looked + 1 / (control.get("pace") or 1e9):
                    break
                self._flush()
            self._idle()
        else:
            self._report("running" if may_wait else self._state)
        self._waited += time.monotonic() - arrived
        if may_wait:
            self._looked = time.monotonic()

    def _answer(self) -> None:
        for path, question in self.folder.questions() if self.has_begun else ():
            try:
                self.folder.answer(path, self._answer_to(question))
            except Exception as error:
                self.folder.answer(path, {}, f"{type(error).__name__}: {error}"[:300])

    def _answer_to(self, question: dict[str, Any]) -> dict[str, Tensor]:
        assert self._language
        with aside(self._language.device):
            if "text" in question and self._names and self._names.encode:
                ids = self._names.encode(question["text"])
                return {"ids": torch.tensor(getattr(ids, "ids", ids), dtype=torch.int64)}
            ids = question["ids"]
            # On a GPU, an id out of range would end the script.
            if not (
                0 < len(ids) <= self._context
                and 0 <= min(ids) <= max(ids) < self._language.vocabulary
            ):
                raise ValueError("the model cannot read these tokens")
            logits, attention = self._language.read(ids, question["attention"])
            return {"logits": logits[-question["last"] :], "attention": attention}

    @property
    def _context(self) -> int:
        assert self._language
        config = getattr(self._model, "config", None)
        stated = getattr(config, "max_position_embeddings", 0) or 0
        longest = self._longest if self._language.has_one_length else max(self._longest, stated)
        return min(longest, LONGEST_PROMPT, max(16, MOST_LOGITS // self._language.vocabulary))

    def _snapshot(self) -> None:
        assert self._updates
        step, language = self._updates.step, self._language
        if not language or step == self._snapshot_step:
            return
        self._snapshot_step = step
        with self._trying("recording it"):
            recorded = record(language, self._names)
            shape = {name: getattr(language, name) for name in ("vocabulary", "layers", "heads")}
            self.folder.describe(**shape, context=self._context, answers=True)
            self.folder.snapshot(step, recorded)
            text = text_of(recorded["sample.ids"].tolist(), self._names)
            self._log({"kind": "score", "step": step, "samples": [{"text": text}]})

    def _log_update(self) -> bool:
        assert self._updates
        if not (point := self._updates.finished()):
            return False
        self._log(point | {"tokens": self._tokens})
        self._tokens = 0
        with self._trying("examining it"):
            self._examination.after_update(self._updates)
        return True

    def _log_validation(self) -> None:
        assert self._updates
        if losses := self._validation.take():
            self._log({"kind": "score", "step": self._updates.step, **losses})

    def _log(self, point: dict[str, Any]) -> None:
        seconds = round(time.monotonic() - self._began - self._waited, 4)
        self._unlogged.append(point | {"seconds": max(0, seconds)})

    def _flush(self, everything: bool = False) -> None:
        """Not at every step: on a GPU, reading a number waits for all that is queued."""
        assert self._updates
        points, self._unlogged, self._flushed = self._unlogged, [], time.monotonic()
        if points:
            plain = [
                {k: float(v) if isinstance(v, Tensor) else v for k, v in p.items()} for p in points
            ]
            self.folder.log(plain)
        with self._trying("examining it"):
            if facts := self._examination.news(self._updates, everything):
                self.folder.write("facts.json", facts)
                if self._language and (bigram := facts.get("targets", {}).get("bigram")):
                    self.folder.describe(bigram_loss=bigram)

    def _report(self, state: str, message: str = "") -> None:
        if state != self._state:
            self._state = state
            self.folder.write("status.json", {"state": state, "message": message})
