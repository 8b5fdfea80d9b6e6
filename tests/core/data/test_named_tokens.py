"""The tokens of somebody else's script."""

from core.data.named_tokens import NamedTokenizer
from core.tasks.task import Task


def test_the_number_of_a_token_with_no_name_does_not_make_it_a_digit():
    unnamed, named = (NamedTokenizer(names, 3, "", None) for names in ([], ["a", "7", "b"]))
    assert Task(unnamed, []).groups == {"unnamed": [0, 1, 2]}
    assert Task(named, []).groups == {"letters": [0, 2], "digits": [1]}
