"""Judging a model: by its answers where it is asked questions, and otherwise by its samples."""

from collections.abc import Mapping, Sequence

from core.data.batches import answers as answers_batch
from core.data.corpus import Corpus, RecordCorpus, encode_records
from core.data.tokenizers import Ids
from core.errors import TinySQLError
from core.evaluation.losses import by_length, model_logits
from core.evaluation.scores import SAMPLES, Sample, Scores, score_samples
from core.language_model import LanguageModel
from core.model.sampling_options import Sampling
from core.share import Share
from core.tasks.rewards import ROWS_COMPARED, SECONDS_AN_ANSWER
from core.tasks.sql.checks import Fetched, rows_match

SHOWN = 6  # answers that are written out, when there are no rows to compare


def score_model(
    lm: LanguageModel,
    count: int = SAMPLES,
    seed: int = 0,
    corpus: Corpus | None = None,
    written: int | None = None,
    answers: Mapping[Ids, str] | None = None,
) -> Scores:
    """At most `written` unseen questions are answered in full, to run against a database.

    `answers` are the right ones as their file wrote them, where there is a file.
    """
    task, records = lm.task, corpus if isinstance(corpus, RecordCorpus) else None
    if task.mark is None:
        return score_samples(
            lm,
            count,
            seed,
            records.distinct if records else None,
            quick=written is not None and written < count,
        )
    unseen = (
        records.val[:count]
        if records
        else encode_records(task.tokenizer, task.unseen_records(count, seed))
    )
    text = task.runnable
    wanted = {record: (answers or {}).get(record, text(record)) for record in unseen}
    same_tokens = _exact(lm, unseen)
    right = {record: same_tokens[record] and text(record) == wanted[record] for record in unseen}
    shares = {"exact": Share.of(right[record] for record in unseen)}
    if records:
        seen = records.train[:: max(1, len(records.train) // count)][:count]
        shares["exact_seen"] = Share.of(map(_exact(lm, seen).get, seen))
    unseen = unseen[: written if task.database else min(SHOWN, written or SHOWN)]
    others = _replies(lm, [record for record in unseen if not same_tokens[record]])
    replies = [others.get(record, record) for record in unseen]
    matches, not_run = _rows_match(lm, [wanted[record] for record in unseen], replies)
    samples = [
        Sample(brief(lm, reply), {"exact": right[record], "rows_match": match})
        for record, reply, match in zip(unseen, replies, matches, strict=True)
    ]
    return Scores(samples, not_run, shares)


def _exact(lm: LanguageModel, records: Sequence[Ids]) -> dict[Ids, bool]:
    """Greedy writing gives the answer just if each token is the likeliest after those before it.

    So one pass tells. Where a grammar leaves a token to chance, any that it allows is right.
    """
    verdicts, logits_of = dict.fromkeys(records, True), model_logits(lm)
    for some in by_length(records, len(lm.vocabulary)) if records else ():
        logits = logits_of(batch := answers_batch(some, lm.task.tokenizer.mark))
        guesses = logits.flatten(0, -2).argmax(-1)[batch.rows_in(logits)]
        wrong = guesses != batch.targets
        for place, guess in zip(batch.places[wrong].tolist(), guesses[wrong].tolist(), strict=True):
            row, at = divmod(place, batch.ids.shape[1])
            if verdicts[some[row]] and not lm.task.may_follow(some[row][: at + 1], guess):
                verdicts[some[row]] = False
    return verdicts


def _replies(lm: LanguageModel, records: Sequence[Ids]) -> dict[Ids, Ids]:
    """Each question, with the model's answer. Those of like length are answered together."""
    tokenizer, replies = lm.task.tokenizer, {}
    for some in by_length(records, len(lm.vocabulary)) if records else ():
        prompts = [record[: tokenizer.answer_at(record)] for record in some]
        # One that is far longer than the right answer has gone astray.
        rooms = [
            (len(r) - len(prompt)) * 3 // 2 + 2 for r, prompt in zip(some, prompts, strict=True)
        ]
        written = lm.continued(prompts, 1, max(rooms), Sampling(temperature=0))
        for record, prompt, room, answer in zip(some, prompts, rooms, written, strict=True):
            replies[record] = tokenizer.one_answer((*prompt, *answer[:room]), len(prompt))
    return replies


def _rows_match(
    lm: LanguageModel, wanted: Sequence[str], replies: Sequence[Ids]
) -> tuple[list[bool | None], str | None]:
    database, text = lm.task.database, lm.task.runnable
    pairs = list(zip(wanted, map(text, replies), strict=True))
    if not database:
        return [None] * len(pairs), None
    try:
        results = database.run_all(
            (sql for pair in pairs for sql in pair), SECONDS_AN_ANSWER, ROWS_COMPARED
        )
    except TinySQLError as error:
        return [None] * len(pairs), str(error)
    fetched = {sql: Fetched.of(result) for sql, result in results.items()}
    return [rows_match(*pair, fetched) for pair in pairs], None


def brief(lm: LanguageModel, reply: Ids) -> str:
    return f"{lm.task.tokenizer.question_in(reply)} {lm.task.tokenizer.answer_in(reply)}"
