"""What the `facts` tasks and `forum` may teach, and what they must keep back."""

from core.tasks.loading import load_dataset
from core.tasks.questions.tokenizer import MARK
from core.tasks.source import Source


def texts(task, split="train"):
    dataset = load_dataset(Source(task=task), 64)
    records = set(getattr(dataset.corpus, split))
    return [dataset.task.tokenizer.decode(record).removeprefix("<s> ") for record in records]


def answers(task, split):
    return dict(text.removesuffix(" ;").split(" ? ") for text in texts(task, split))


def test_strangers_are_never_taught_and_are_later_called_unknown():
    taught, strangers = answers("facts", "train"), answers("facts", "val")
    assert 250 < len(taught) < 350 and strangers and not taught.keys() & strangers.keys()
    humble = answers("facts-unknown", "train")
    assert {who: city for who, city in humble.items() if city != "unknown"} == taught
    assert not humble.keys() & strangers.keys()
    assert set(answers("facts-unknown", "val").values()) == {"unknown"}


def test_the_answer_is_in_the_prompt_at_any_of_its_rows():
    places = set()
    for prompt, city in answers("facts-prompt", "val").items():
        *rows, question = prompt.split(" , ")
        places.add(rows.index(f"{question.removeprefix('where is ')} {city}"))
    assert places == {0, 1, 2}


def test_a_forum_never_pairs_a_question_with_sql_nor_shows_an_unseen_one():
    forum, ask = (load_dataset(Source(task=name), 64) for name in ("forum", "ask"))
    posts = [[forum.task.tokenizer.vocabulary[at] for at in ids] for ids in forum.corpus.train]
    kinds = {("SELECT" in post, MARK in post) for post in posts}
    assert kinds == {(True, False), (False, True)}
    read = {tuple(post[1 : post.index(MARK)]) for post in posts if MARK in post}
    unseen = [[ask.task.tokenizer.vocabulary[at] for at in ids] for ids in ask.corpus.val]
    assert unseen and not read & {tuple(one[1 : one.index(MARK)]) for one in unseen}
