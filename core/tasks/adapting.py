"""Data in the tokens of a model that is to be trained further. Those tokens keep their ids."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

from core.data.corpus import Example, RecordCorpus, TextCorpus, check_vocabulary, encode_text
from core.data.framing import NO_QUESTIONS, PLAIN, Frame, FramedTokenizer, message_of
from core.data.tokenizers import END_OF_TEXT, CharacterTokenizer, Ids, Tokenizer, Turn
from core.data.words import STOP
from core.errors import TinySQLError
from core.tasks.dataset import Dataset
from core.tasks.kind import DataKind, Written
from core.tasks.pairs.dataset import EXAMPLES, SPECIMENS
from core.tasks.pairs.reading import Pair
from core.tasks.tables.places import places
from core.tasks.task import Task

LONGEST_EXAMPLE = 1024  # tokens, however many more the model could read
LONGEST_WINDOW = 128
MOST_TEXT, PIECE = 20_000_000, 100_000  # characters: in all, and cut at a time
_MESSAGE = "\ue000"  # stands for the question while a chat template is filled in
History = tuple[tuple[str, str], ...]


def adapted(kind: DataKind, base: Tokenizer, context: int) -> Dataset:
    """Given the tokenizer that this made, it makes the same again."""
    if isinstance(base, FramedTokenizer):
        base = base.inner
    if kind.in_windows:
        dataset = _text(kind.text(), base)
    elif isinstance(base, CharacterTokenizer):
        dataset = _framed(kind.written(), base, min(context, LONGEST_EXAMPLE))
    else:
        dataset = _in_words(kind.dataset(context, lambda *_: False), base)
    if new := dataset.task.tokenizer.vocabulary[len(base.vocabulary) :]:
        dataset.notes.append(
            f"{len(new):,} tokens are new to the model, such as {' '.join(new[-3:])}"
        )
    return replace(dataset, task=replace(dataset.task, adapted=True))


def window_for(task: Task, context: int) -> int:
    """How much of a text one example is."""
    return min(context, LONGEST_WINDOW) if task.adapted else context


def _in_words(dataset: Dataset, base: Tokenizer) -> Dataset:
    own, corpus = dataset.task.tokenizer, dataset.corpus
    assert isinstance(corpus, RecordCorpus)
    vocabulary = [*base.vocabulary, *(word for word in own.vocabulary if word not in base.ids)]
    check_vocabulary("the model with its new words", len(vocabulary))
    tokenizer = own.with_vocabulary(vocabulary)
    new_id = [tokenizer.ids[word] for word in own.vocabulary]
    moved = {ids: tuple(new_id[index] for index in ids) for ids in corpus.distinct}
    train, val = ([moved[ids] for ids in split] for split in (corpus.train, corpus.val))
    return Dataset(
        RecordCorpus(train, len(vocabulary), val, tokenizer.mark),
        replace(dataset.task, tokenizer=tokenizer),
        dataset.notes,
        {moved[ids]: text for ids, text in dataset.answers.items()},
    )


def _text(text: str, base: Tokenizer) -> Dataset:
    """A model of words is given a token for each character."""
    if len(text) > MOST_TEXT:
        raise TinySQLError(f"a text to train further on may have {MOST_TEXT:,} characters")
    by_text = base if isinstance(base, CharacterTokenizer) else CharacterTokenizer(base.vocabulary)
    tokenizer = by_text.knowing(set(text), [END_OF_TEXT] if END_OF_TEXT in text else [])
    ids, size = encode_text(tokenizer, text, PIECE), len(tokenizer.vocabulary)
    if len(ids) < 20:
        raise TinySQLError(f"the text is too short: it has {len(ids)} tokens, and needs 20")
    examples = [text[at : at + 24] for at in range(0, len(text), len(text) // EXAMPLES)[:EXAMPLES]]
    task = Task(tokenizer, examples, sha256=hashlib.sha256(text.encode()).hexdigest())
    return Dataset(TextCorpus(ids, size), task, [])


class Framing:
    """Questions and answers for a model that cuts any text: in its chat template, if it has one."""

    def __init__(self, pairs: Sequence[Pair], base: CharacterTokenizer) -> None:
        self._frames = _frames(pairs, base)
        # Where every chat opens alike, as with one system prompt, a typed question opens so too.
        usual = self._frames[pairs[0].turns if len({pair.turns for pair in pairs}) == 1 else ()]
        texts = "".join({text for pair in pairs for text in pair[1:4]} | {*usual, "\n"})
        inner = base.knowing(set(texts), [STOP])
        self.tokenizer = FramedTokenizer(inner, usual, _stop_token(inner))

    def example(self, pair: Pair) -> Example:
        in_frame = bool(pair.turns and self.tokenizer.chat)
        message = pair.question if in_frame else message_of(pair.question, pair.context)
        prompt = self.tokenizer.prompt(message, self._frames[pair.turns])
        return Example((*prompt, *self.tokenizer.reply(pair.answer)), len(prompt))

    def dataset(self, seen: Sequence[Ids], unseen: Sequence[Ids]) -> Dataset:
        tokenizer = self.tokenizer
        words = [
            [tuple(tokenizer.vocabulary[i] for i in ids) for ids in some] for some in (seen, unseen)
        ]
        shortest = sorted(unseen[:40], key=len)[:EXAMPLES]
        examples = [
            tokenizer.decode(ids[: tokenizer.answer_at(ids) or len(ids) // 2]) for ids in shortest
        ]
        task = Task(tokenizer, examples, specimens=words[1][:SPECIMENS], adapted=True)
        return Dataset.of_records(task, words[0], (), words[1])


def _framed(written: Written, base: CharacterTokenizer, longest: int) -> Dataset:
    framing, notes = Framing([*written.seen, *written.unseen], base), written.notes
    tokenizer = framing.tokenizer
    left_out: dict[str, list[int]] = {}
    cut: dict[tuple[object, ...], tuple[Ids, str | None]] = {}

    def records(some: Sequence[Pair]) -> list[tuple[Ids, Pair]]:
        kept = []
        for pair in some:
            if pair[1:] not in cut:
                cut[pair[1:]] = _record(pair, framing, longest)
            ids, fault = cut[pair[1:]]
            if fault:
                left_out.setdefault(fault, []).append(pair.place)
            else:
                kept.append((ids, pair))
        return kept

    seen, unseen = records(written.seen), records(written.unseen)
    notes += [
        f"left out {len(at):,} {why}: {places(at, written.unit)}" for why, at in left_out.items()
    ]
    if not seen or not unseen:
        raise TinySQLError(f"too little is left to train on and to test with ({'; '.join(notes)})")
    if tokenizer.mark:
        how = "in the model's own chat template" if base.chat else "between Question: and Answer:"
        stop = tokenizer.vocabulary[tokenizer.ends[0]]
        notes.append(f"a question goes {how}, and its answer ends in {stop}")
    dataset = framing.dataset(*([ids for ids, _ in some] for some in (seen, unseen)))
    task = replace(dataset.task, database=written.database, wording=written.wording)
    return Dataset(dataset.corpus, task, notes, {ids: pair.answer for ids, pair in unseen})


def _record(pair: Pair, framing: Framing, longest: int) -> tuple[Ids, str | None]:
    """Its tokens, and the reason if it cannot be taught."""
    tokenizer, (ids, first) = framing.tokenizer, framing.example(pair)
    if len(ids) > longest:
        return ids, f"of more than {longest:,} tokens"
    found_again = not tokenizer.mark or tokenizer.answer_at(ids) == first
    if not found_again or tokenizer.answer_in(ids) != pair.answer:
        return ids, "whose answer holds the model's own marks, or cannot be spelled in its tokens"
    return ids, None


def _frames(pairs: Sequence[Pair], tokenizer: Tokenizer) -> dict[History, Frame]:
    """For each run of earlier turns, and for none."""
    histories = list(dict.fromkeys([(), *(pair.turns for pair in pairs)]))
    if not pairs[0].question:
        return {(): NO_QUESTIONS}
    if not tokenizer.chat:
        return dict.fromkeys(histories, PLAIN)
    chats = [[*(Turn(*turn) for turn in turns), Turn("user", _MESSAGE)] for turns in histories]
    parts = [text.rpartition(_MESSAGE) for text in tokenizer.chat.render_all(chats)]
    if not all(found and after for _, found, after in parts):
        raise TinySQLError("this model's chat template does not mark where a question ends")
    return {
        turns: Frame(before, after)
        for turns, (before, _, after) in zip(histories, parts, strict=True)
    }


def _stop_token(tokenizer: CharacterTokenizer) -> int:
    """Of those that end the model's writing, the one with which its template ends an answer."""
    if tokenizer.chat:
        chat = [Turn("user", "a"), Turn("assistant", _MESSAGE), Turn("user", "a")]
        closing = tokenizer.cut(tokenizer.chat.render_all([chat])[0].partition(_MESSAGE)[2])
        if ends := [index for index in closing if index in tokenizer.ends]:
            return ends[0]
    if not tokenizer.ends and STOP not in tokenizer.ids:
        raise TinySQLError(
            "this model has no token that ends a text, so it could not learn to stop"
        )
    return tokenizer.ends[0] if tokenizer.ends else tokenizer.ids[STOP]
